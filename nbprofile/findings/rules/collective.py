"""Communication that no computing hides."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis import exposure
from ...analysis.analyses import Analyses
from ...execution import changes
from ...execution.work import Kind
from ...units import counted
from .. import phrases
from ..finding import Finding


def find(analyses: Analyses, host: int) -> Iterator[Finding]:
    execution = analyses.execution
    ids = execution.work.of_kind(Kind.collective, host)
    if (share := exposure.share(execution, host, ids)) <= exposure.NOTABLE_SHARE:
        return
    advice = phrases.advice(
        analyses,
        "Communication is not overlapped, or this host is waiting for a slower one: compare the "
        "hosts' steps. Accumulate gradients over several batches, or send them in 16 bits.",
        "with model.no_sync(): loss.backward()  # on all but the last of several batches",
        "optimizer = optax.MultiSteps(optimizer, every_k_schedule=4)",
        "keras.optimizers.Adam(gradient_accumulation_steps=4)",
    )
    title = (
        "Collectives run with no compute beside them for "
        f"{phrases.of_time(analyses, host, share)} ({counted(len(ids), 'call')})."
    )
    event = phrases.longest(analyses, host, ids)
    yield Finding(
        "collective",
        host,
        title,
        advice,
        share,
        event,
        ids,
        changes.of_events(execution.graph, execution.fetches, ids),
        # So large a share is worth knowing even where the host would keep a cure from paying.
        least_speedup=0 if share > 0.2 else 1.1,
        gain="if they took no time",
        source=analyses.source(event),
    )
