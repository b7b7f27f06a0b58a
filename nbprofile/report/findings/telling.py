"""The title and the advice of any finding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, get_args, get_type_hints

import numpy as np
import pandas as pd

from ...findings.claim import Finding
from ...findings.rules.straggler import Straggler
from ...profile import Profile
from ...trace.frames import from_rows
from ...units import percent, times
from ..input import verdict
from . import host, inference, kernels, launch, memory, over_time, ranks, tasks, waste
from .phrases import Phrases, Told, how_often

# From this share of the steps on, the user is told of the profiler's own cost.
NOTABLE_OVERHEAD = 0.1
# The kinds that this cost can cause.
_INFLATED = ("launch", "host", "synchronisation", "idle")

_TELLERS: list[Callable[[Phrases, Finding[Any]], Told]] = [
    *(verdict.tell, tasks.tell, host.first_use, host.compiling, host.allocating, host.waiting),
    *(launch.launching, launch.tiny_ops, host.leading_line, host.owner, host.gaps, host.unused_gpu),
    *(kernels.precision, kernels.attention, kernels.no_cache, kernels.alignment, kernels.layout),
    *(kernels.fusion, kernels.optimizer, kernels.leading_op, kernels.copies),
    *(waste.switch, waste.unused, waste.unused_graph, waste.dense_update, waste.recomputed),
    *(waste.padding, waste.float64, waste.subnormals),
    *(over_time.collections, over_time.held_gil, over_time.no_core, over_time.too_many_threads),
    *(over_time.growth, over_time.stall),
    *(ranks.straggler, ranks.hang, ranks.transfers),
    *(memory.out_of_memory, memory.fragmentation, memory.leaking, memory.nearly_full),
]
_BY_EVIDENCE = {get_args(get_type_hints(each)["finding"])[0]: each for each in _TELLERS}


def tell(profile: Profile, finding: Finding[object]) -> Told:
    words = Phrases(profile.execution)
    told = _BY_EVIDENCE[type(finding.claim.evidence)](words, finding)
    advice = inference.adapted(words, finding) or told.advice
    if (recurrence := finding.claim.recurrence) and finding.kind != "host":
        advice = advice.before(f"The figures are of the whole block, in {how_often(recurrence)}.")
    overhead = profile.attribution.ledgers[finding.host].profiler_share
    if finding.kind in _INFLATED and not finding.is_one_off and overhead > NOTABLE_OVERHEAD:
        advice = advice.before(
            f"The profiler may be part of the cause: tracing takes about {percent(overhead)} of "
            "these steps, which the figures leave out."
        )
    if finding.later_speedup:
        advice = advice.before(
            "The host, as recorded, would not keep up with the faster kernels. Once it does, this "
            f"gains {times(finding.later_speedup)}."
        )
    return told._replace(advice=advice)


def with_gain(told: Told, finding: Finding[object]) -> str:
    if not told.gain or finding.speedup < 1.05:
        return told.title
    return f"{told.title} {times(finding.speedup)} faster {told.gain}."


def frame(profile: Profile) -> pd.DataFrame:
    rows = []
    for each in profile.findings:
        (title, advice, _), claim = tell(profile, each), each.claim
        # Where ranks take turns, any may be next.
        blames_none = isinstance(claim.evidence, Straggler) and claim.evidence.paces.take_turns
        where = str(claim.source), "" if blames_none else profile.trace.hosts[each.host]
        figures = each.share, claim.sight.event, each.kind, each.speedup
        rows.append((title, advice.as_text(), *figures, *where, claim.source.text))
    columns = {"title": str, "advice": str, "saving_share": float, "event": np.int64, "kind": str}
    return from_rows(
        rows, columns | {"speedup": float, "source": str, "host": str, "source_text": str}
    )
