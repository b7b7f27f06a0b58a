"""How long steps take with the tracer and without, where some of them ran outside the trace."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ...trace.arrays import Array, appended
from ..history import History
from .bounds import HostSteps

# Each side of the trace's edge has the steps of about this long, and this few and this many.
_SIDE_PS, _FEWEST_WANTED, _MOST_STEPS = 10**12 // 2, 12, 500
_FEWEST_STEPS = 2
# The job drifts if the halves of a side differ by this share of a step, and of the tracer's cost.
_DRIFT_OF_STEP, _DRIFT_OF_COST = 0.1, 0.35


class TrueSpeed(NamedTuple):
    traced_ps: float
    untraced_ps: float
    doubt_ps: float
    """Chance alone could make their difference this much larger or smaller."""

    @property
    def cost_ps(self) -> float:
        return self.traced_ps - self.untraced_ps


def are_usual(took_ps: Array, stall_ps: float = 0) -> Array:
    """Those that are no stalls: within `stall_ps`, or a half, of the lower quartile."""
    quick_ps = np.quantile(took_ps, 0.25, method="lower")
    return took_ps <= quick_ps + (stall_ps or quick_ps / 2)


def usual_ps(took_ps: Array, stall_ps: float = 0) -> float:
    return float(took_ps[are_usual(took_ps, stall_ps)].mean())


def measure(history: History | None, steps: HostSteps) -> TrueSpeed | None:
    """From the steps on either side of where the trace begins or ends. None if they drift."""
    if history is None or history.is_by_time:
        return None
    rows = np.flatnonzero(history.is_traced)
    if not len(rows) or history.is_traced.all():
        return None
    later = appended(rows[1:][np.diff(rows) > 1], len(history))
    rows, took_ps = rows[rows < later[0]], history.duration_ps
    # The first step warms up the job, and the first that is traced warms up the tracer.
    before, after = took_ps[1 : rows[0]][::-1], took_ps[rows[-1] + 1 : later[0]]
    rows = rows[len(rows) > _FEWEST_STEPS :]
    inside = took_ps[rows[np.isin(history.number[rows], steps.marks.number[steps.is_counted])]]
    found = (_at_edge(inside, before), _at_edge(inside[::-1], after))
    # Warm-up and whatever else goes wrong make a side slower, and never quicker.
    return min(filter(None, found), key=lambda each: each.untraced_ps, default=None)


def _at_edge(inside_ps: Array, outside_ps: Array) -> TrueSpeed | None:
    """Both begin at the edge."""
    if min(len(inside_ps), len(outside_ps)) < _FEWEST_STEPS:
        return None
    count = int(
        np.clip(
            _SIDE_PS // max(usual_ps(outside_ps[:_FEWEST_WANTED]), 1), _FEWEST_WANTED, _MOST_STEPS
        )
    )
    sides = inside_ps[:count], outside_ps[:count]
    # What is a stall on one side has to be one on the other.
    usual = partial(usual_ps, stall_ps=usual_ps(sides[0]) / 2)
    traced_ps, untraced_ps = map(usual, sides)
    inward_ps, outward_ps = (np.diff([*map(usual, np.array_split(e, 2))])[0] for e in sides)
    cost_ps, slack_ps = traced_ps - untraced_ps, _DRIFT_OF_STEP * untraced_ps
    # A job that grows does so on both sides. On one alone, it is more likely chance.
    shared_ps = min(abs(inward_ps), abs(outward_ps)) * (inward_ps * outward_ps < 0)
    is_drifting = shared_ps > max(slack_ps, _DRIFT_OF_COST * cost_ps)
    if is_drifting or max(abs(inward_ps), abs(outward_ps), -cost_ps) > max(slack_ps, cost_ps):
        return None
    errors_ps = (3 * np.median(np.abs(e - np.median(e))) / np.sqrt(len(e)) for e in sides)
    return TrueSpeed(traced_ps, untraced_ps, float(np.hypot(*errors_ps)))
