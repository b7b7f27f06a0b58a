"""The waiting for a host's tf.data pipelines, gathered by stage."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...attribution.code.ownership import Ownership
from ...attribution.ledger import Ledger
from ...execution.graph.replay import Change
from ...execution.input.fetches import Fetches
from ...execution.model import Execution
from ...frameworks import tensorflow
from ...trace.arrays import Array, groups, ints
from ...trace.intervals import Intervals
from .causes import NEGLIGIBLE_SHARE, Cause, HostInput, guilty_function
from .forecast import Forecast
from .waits import Waits


def analyse(execution: Execution, owners: Ownership, ledger: Ledger, fetches: Fetches) -> HostInput:
    found, stages, trace = HostInput.measured(fetches, ledger), fetches.stages, execution.trace
    assert stages is not None
    iterators, timing = stages.iterators, found.timing
    waits, is_steady = Waits(stages, timing), ~timing.is_startup
    forecast, labels, shown = Forecast(waits), stages.labels(), _shown(waits)
    event = iterators.event[stages.calls]
    pipeline = iterators.pipeline[iterators.iterator[stages.calls]]
    settings = trace.args.dicts(event[ints([each.call for each in shown])])
    for (number, by_step_ps, pattern, call), recorded in zip(shown, settings, strict=True):
        stage = stages.all[number]
        holders = (pipeline[c] for c in [call, *(each.calls[0] for each in stage.ancestors())])
        share = found.share * by_step_ps[is_steady].sum() / max(timing.wait_ps[is_steady].sum(), 1)
        saved = forecast.saved_share(number, by_step_ps) if share > NEGLIGIBLE_SHARE else 0
        cause = Cause(
            pipeline=iterators.pipelines[next((each for each in holders if each >= 0), 0)].name,
            stage=stage.long_name,
            short_name=labels[number],
            by_step_ps=by_step_ps,
            pattern=pattern,
            event=int(event[call]),
            events=event[stage.calls],
            cure=Change({fetches.host: fetches.waiting.trimmed(saved)} if saved else {}),
            share=float(share),
            settings=recorded,
            number=number,
        )
        found.causes.append(cause)
    found.causes.sort(key=lambda each: -each.by_step_ps.sum())
    if found.is_bound:
        lasting = max(found.causes, key=lambda each: each.share)
        found.causes.sort(key=lambda each: each is not lasting)
        # A stage that runs Python is that Python, which the trace may or may not name.
        lasting.blame = guilty_function(execution, owners, fetches)
        in_python = Intervals.of(
            trace, trace.on_host(trace.named(tensorflow.PYTHON_OP), found.host)
        )
        lasting.python_share = (in_python & fetches.waiting).total_ps / fetches.waiting.total_ps
    return found


class _Shown(NamedTuple):
    stage: int
    by_step_ps: Array
    pattern: str
    call: int


def _shown(waits: Waits) -> list[_Shown]:
    """Each stage that made the loop wait, with the call that shows it best."""
    timing, found = waits.timing, []
    # A thread that reads ahead waits for longer than the loop does.
    whole_ps = np.bincount(waits.piece_step, waits.caused_ps, len(timing.wait_ps))
    own_ps = (
        waits.caused_ps * np.minimum(timing.wait_ps / np.maximum(whole_ps, 1), 1)[waits.piece_step]
    )
    for number, pieces in groups(waits.piece_stage):
        caused_ps = own_ps[pieces]
        if caused_ps.sum() < 1:
            continue
        by_step_ps = np.bincount(waits.piece_step[pieces], caused_ps, len(timing.wait_ps))
        pattern = timing.pattern(by_step_ps)
        # Lead to a call that shows the lasting cost, rather than to the slow first one.
        shows = timing.is_startup[waits.piece_step[pieces]] == (pattern == "start-up")
        is_own = waits.stages.stage[waits.piece_call[pieces]] == number
        call = waits.piece_call[pieces[np.lexsort((caused_ps, shows, is_own))[-1]]]
        found.append(_Shown(number, by_step_ps, pattern, call))
    return found
