"""The steps of a bounded recording that do not stand for its job, and so count in no share."""

from __future__ import annotations

import numpy as np

from ...frameworks import recorders
from ...trace.arrays import Array, joined
from ...trace.intervals import Intervals
from ...trace.model import Trace
from .marks import Marks

# An optimizer that takes another's place skips one number.
_MOST_SKIPPED = 1


def pauses(trace: Trace, host: int) -> Intervals:
    """When a recording had stopped its profiler, between two of its windows."""
    name = trace.hosts[host]
    if (windows := trace.windows.get(name)) is None or (
        name,
        recorders.RECORDING,
    ) not in trace.properties:
        return Intervals()
    return Intervals(windows[:-1, 1], windows[1:, 0])


def steps(trace: Trace, hosts: list[Marks]) -> list[Array]:
    """For each host, those that were traced for being slow, or that a pause of ours held up.

    A rank that stops its profiler keeps all the others waiting.
    """
    own = [pauses(trace, host) for host in range(len(hosts))]
    paused = Intervals.union(joined([e.start_ps for e in own]), joined([e.end_ps for e in own]))
    last = min(marks.number[-1] for marks in hosts) if recorders.is_cut(trace) and hosts else np.inf
    found = []
    for marks, its_pauses in zip(hosts, own, strict=True):
        skipped = np.diff(marks.number, prepend=marks.number[0]) - 1
        is_later = np.logical_or.accumulate(skipped > _MOST_SKIPPED) & bool(len(its_pauses))
        # Clocks put the edge of a pause a little within the step beside it.
        is_held_up = 2 * paused.within(marks.start_ps, marks.end_ps) > marks.end_ps - marks.start_ps
        is_aside = is_later | is_held_up | (marks.number > last)
        found.append(is_aside & ~is_aside.all())
    return found
