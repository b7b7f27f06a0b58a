"""Steps that get slower and slower."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....attribution.activities import Activities
from ....attribution.ledger import Ledger
from ....attribution.loop import GLUE_PS, Loop
from ....attribution.over_time.block import Block, in_line
from ....execution.graph import changes
from ....execution.graph.replay import Change
from ....frameworks import libraries
from ....trace.arrays import Array, appended, codes, ints
from ....trace.intervals import Intervals
from ... import thresholds
from ...claim import Claim, Outside, Sight

_PARTS = 4


class Growth(NamedTuple):
    first_ps: float
    last_ps: float
    steps: int
    are_visits: bool
    """Whether the steps are only rounds of a loop, from one visit to a line to the next."""
    callee: str
    is_backward: bool
    ops_each_step: float
    """How many more ops each step runs than the one before, or 0."""
    added_bytes: float
    """To the process's memory. NaN where that is not known."""


class _PilingUp(NamedTuple):
    """The ops that the steps would not run if nothing had been kept from one to the next."""

    ops: Array
    stretches: Intervals
    each_step: float


def find(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Growth]]:
    loop, pauses = activities.loop, activities.pauses
    block = activities.block or Block.of_visits(
        loop, [pauses.collecting, pauses.for_core, pauses.for_gil]
    )
    # Each token of a text attends to one more than the last.
    if block is None or loop.execution.host_steps[loop.host].passes:
        return
    found = block.history
    # Traced steps are slower by the tracer's cost, so the two kinds cannot be compared.
    rows = block.rows[found.is_traced[block.rows] != block.outlasts_trace]
    if len(rows) < thresholds.GROWTH_STEPS:
        return
    piling, ends_ps = _piling_up(loop), _trend(block.own_ps[rows])
    if not (piling or ends_ps):
        return
    part = len(rows) // _PARTS
    early, late = block.inclusive(rows[:part]), block.inclusive(rows[-part:])
    source, callee = block.culprit(late - early)
    added_bytes = float(np.diff(found.rss_bytes[rows[[0, -1]]])[0])
    sight, cure, outside, is_backward = _last_step(loop), Change(), None, False
    if piling:
        cure = changes.of_loop(loop.execution.graph, loop.host, piling.stretches)
        sight, is_backward = Sight(loop.longest(piling.ops), piling.ops), _is_backward(loop, piling)
        frames = loop.owners.frames(loop.host)
        if not block.outlasts_trace and (culprit := loop.owners.culprit(frames, piling.stretches)):
            of_ops = loop.owners.source(culprit.longest)
            source, callee = of_ops, callee if of_ops.place == source.place else ""
    if ends_ps and (block.outlasts_trace or not piling):
        own = Intervals.of(loop.trace, block.runs_of(source)) & loop.steps
        share = _added_share(block, rows, ends_ps[0])
        kept = share * loop.steps.total_ps / max(own.total_ps, 1)
        # A line on the side that doubles had begun to grow before, and the model has no need of it.
        on_side = reduce(or_, (each.stretches for each in activities.side_tasks), Intervals())
        early_ps, late_ps = (in_line(each, source) for each in (early, late))
        if 2 * (own & on_side).total_ps > own.total_ps and late_ps > 2 * early_ps:
            mean_ps = in_line(block.inclusive(rows), source)
            share, kept = max(share, 0.9 * mean_ps / found.duration_ps[rows].mean()), 1
        outside = Outside.saving(share)
        cure = cure or Change({loop.host: own.trimmed(kept)})
        is_backward |= bool(libraries.GOES_BACKWARD(callee))
        if outside.speedup < thresholds.WORTH_CURING:
            return
    elif piling and block.outlasts_trace:
        # The later steps show that it went no further.
        return
    elif piling and not ends_ps:
        added_ps = loop.recurrence(piling.stretches).by_step_ps
        rest_ps = np.median(loop.steps.length_ps - added_ps)
        ends_ps = _fitted(rest_ps + added_ps)
    assert ends_ps is not None
    each_step = piling.each_step if piling else 0
    evidence = Growth(
        *ends_ps, len(rows), found.is_by_time, callee, is_backward, each_step, added_bytes
    )
    yield Claim(evidence, sight, source, cure, outside=outside, is_wait=block.waits_at(source))


def _levels(by_step: Array, count: int) -> Array:
    return np.array([np.median(each) for each in np.array_split(by_step, count)])


def _fitted(by_step_ps: Array) -> tuple[float, float]:
    """The first step's time and the last one's, without their noise."""
    levels = _levels(by_step_ps, min(max(len(by_step_ps) // 3, 2), 20))
    first_ps = max(1.5 * levels[0] - levels[1] / 2, min(by_step_ps.min(), levels[0]))
    return float(min(first_ps, levels[0])), float(levels[-1])


def _trend(by_step_ps: Array) -> tuple[float, float] | None:
    """None unless they rise throughout. A machine that changes its pace does so at one stroke."""
    levels = _levels(by_step_ps, _PARTS)
    is_gradual = (np.diff(levels) > thresholds.GRADUAL_SHARE * (levels[-1] - levels[0])).all()
    finer = pd.Series(_levels(by_step_ps, min(len(by_step_ps), 40)))
    is_steady = is_gradual and finer.rank().corr(pd.Series(finer.index)) > thresholds.STEADY_RANK
    return _fitted(by_step_ps) if is_steady and levels[-1] > thresholds.GROWN * levels[0] else None


def _piling_up(loop: Loop) -> _PilingUp | None:
    """Counts of ops have none of the noise of times, and tell how long it has been going on."""
    trace, steps = loop.trace, loop.steps
    ops = trace.in_time_order(loop.ops[steps.at(trace.start_ps[loop.ops]) >= 0])
    if len(steps) < thresholds.GROWTH_STEPS or not len(ops):
        return None
    step, name = steps.at(trace.start_ps[ops]), codes(trace.name[ops])
    # A recording may end within its last step.
    counts = np.bincount(name * len(steps) + step, minlength=(name.max() + 1) * len(steps))
    counts = counts.reshape(-1, len(steps))
    rises = np.diff(counts, axis=1)
    rate = np.median(rises, axis=1)
    grows = (rate > 0) & ((rises > 0).mean(axis=1) > thresholds.STEADY_RANK)
    if not grows.any():
        return None
    # An op that only the growing part runs began as one step's worth.
    age = max((counts[grows, 0] / rate[grows]).min() - 1, 0)
    if age > len(steps):
        age = 0
    added = grows[:, None] * rate[:, None] * (np.arange(len(steps)) + age)
    from_last = pd.Series(step).groupby([name, step]).cumcount(ascending=False).to_numpy()
    is_added = from_last < added[name, step]
    # Python's time on the way to the next op goes with each.
    end_ps = trace.end_ps(ops)
    end_ps += np.clip(appended(trace.start_ps[ops[1:]], 0) - end_ps, 0, GLUE_PS)
    stretches = Intervals.union(trace.start_ps[ops[is_added]], end_ps[is_added]) & steps
    return _PilingUp(np.sort(ops[is_added]), stretches, float(rate[grows].sum()))


def _is_backward(loop: Loop, piling: _PilingUp) -> bool:
    in_training = Intervals.of(loop.trace, loop.training) & piling.stretches
    return 2 * in_training.total_ps > Intervals.of(loop.trace, piling.ops).total_ps


def _added_share(block: Block, rows: Array, cured_ps: float) -> float:
    levels = _levels(block.own_ps[rows], min(len(rows) // 2, 100))
    added_ps = np.maximum(levels - cured_ps, 0).mean()
    return float(added_ps / max(block.history.duration_ps[rows].mean(), levels.mean(), 1))


def _last_step(loop: Loop) -> Sight:
    marks = loop.execution.host_steps[loop.host].marks.event
    return Sight(int(marks[-1]), marks[marks >= 0] if marks[-1] >= 0 else ints())
