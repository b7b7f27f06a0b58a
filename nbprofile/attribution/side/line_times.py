"""Which line a loop is on at each moment, with the samples' edges set right by the trace.

A sample stands for some milliseconds around it, so a line seems to reach into what its neighbours
do. The trace knows exactly when the loop trains, evaluates, waits for input, or does none of it.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...frameworks import NAMES, recorders
from ...trace.arrays import (
    Array,
    appended,
    best_by,
    codes,
    groups,
    max_by,
    position,
    run_starts,
    sum_by,
    union,
)
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US
from ..loop import GLUE_PS, Loop

# What a step that was followed exactly says of a line outweighs this many that were sampled.
_EXACT_WEIGHT = 20


class LineTimes:
    def __init__(self, loop: Loop, doings: list[Intervals]) -> None:
        """`doings` do not overlap, and the rest of the time is one more."""
        self._loop, trace, lines = loop, loop.trace, loop.execution.lines
        self.event = ids = lines.on_loop(union(lines.event, lines.callees), loop.host)
        """The loop's lines and callees."""
        told, line = lines.told(loop.host)
        # Between PyTorch's many ops, the samples' edges are as good as any.
        is_dispatch = trace.is_named(told, NAMES.dispatch)
        told, line = told[is_dispatch], line[is_dispatch]
        calls = Intervals(trace.start_ps[told], trace.end_ps(told))
        sides = (ps for each in (*doings, calls) for ps in (each.start_ps, each.end_ps))
        edges_ps = union(trace.start_ps[ids], trace.end_ps(ids), *sides)
        innermost = lines.innermost(loop.host, edges_ps[:-1])
        call = calls.at(edges_ps[:-1])
        innermost = np.where(call >= 0, appended(line, -1)[call], innermost)
        self.pieces = Intervals(edges_ps[:-1], edges_ps[1:])[innermost >= 0]
        self._innermost = innermost[innermost >= 0]
        doing = np.zeros(len(self.pieces), np.int64)
        for number, each in enumerate(doings, 1):
            doing[each.at(self.pieces.start_ps) >= 0] = number
        if len(doing):
            self._move_strays(doing)

    def _move_strays(self, doing: Array) -> None:
        """A piece that is beside what its line usually does, and not in it, gets another line.

        Where no sample and no other step tells which, it gets none.
        """
        trace, pieces = self._loop.trace, self.pieces
        line = trace.at_or_above(self._innermost, self._loop.execution.lines.event)
        is_exact = trace.is_in(line, [recorders.EXACT_LINE])
        stretch, place = np.cumsum(run_starts(doing)) - 1, np.arange(len(doing))
        # What the loop does is only told within its steps.
        steps = self._loop.execution.host_steps[self._loop.host].loop
        weight = steps.within(pieces.start_ps, pieces.end_ps) * np.where(is_exact, _EXACT_WEIGHT, 1)
        is_stray = self._are_strays(line, is_exact, doing, stretch, weight)
        before = np.maximum.accumulate(np.where(is_stray, 0, place))
        after = np.minimum.accumulate(np.where(is_stray, place[-1], place)[::-1])[::-1]
        donor = np.where(is_stray, self._of_other_steps(stretch, doing, weight * ~is_stray), place)
        for nearest in (after, before):
            # An exact line is known to end where it seems to.
            fits = (stretch[nearest] == stretch) & ~(is_stray | is_exact)[nearest]
            donor = np.where(is_stray & fits, nearest, donor)
        self.pieces, self._innermost = pieces[donor >= 0], self._innermost[donor[donor >= 0]]

    def _are_strays(
        self, line: Array, is_exact: Array, doing: Array, stretch: Array, weight: Array
    ) -> Array:
        trace, pieces, count = self._loop.trace, self.pieces, doing.max() + 1
        reach_ps = 2 * self._loop.execution.lines.sample_ps(self._loop.host)
        site, own = codes(trace.name[line], trace.name[self._innermost]), codes(trace.name[line])
        seen = np.where(is_exact, doing, self._when_sampled(doing))
        votes = np.bincount(site * count + seen, weight, (site.max() + 1) * count)
        usual = votes.reshape(-1, count).argmax(axis=1)[site]
        is_stray = usual != doing
        for each, at in groups(np.where(is_stray, usual, -1)):
            around_ps = pieces.start_ps[at] - reach_ps, pieces.end_ps[at] + reach_ps
            is_stray[at] &= pieces[doing == each].within(*around_ps) > 0
        # One sample of a quick line outweighs its exact times, which show that it is never here
        # for long. That takes a stretch that was followed to its end.
        visit = codes(own, stretch)
        visit_ps = sum_by(visit, pieces.length_ps, len(visit))[visit]
        is_followed = (np.bincount(stretch, ~is_exact)[stretch] == 0) & (weight > 0)
        exact_ps = max_by(own * count + doing, visit_ps * is_followed, (own.max() + 1) * count, 0)
        exact_ps = exact_ps.reshape(-1, count)
        is_stray |= exact_ps[own].any(axis=1) & (4 * exact_ps[own, doing] < visit_ps)
        result: Array = is_stray & ~is_exact & (pieces.length_ps < reach_ps) & (weight > 0)
        return result

    def _when_sampled(self, doing: Array) -> Array:
        """For each piece: what the loop was doing at its sample, where it has only one or two."""
        trace, (ids, own) = self._loop.trace, np.unique(self._innermost, return_inverse=True)
        after_us = trace.arg(ids, recorders.SAMPLED_AT_KEY).ints(-1)[0]
        at = np.where(after_us >= 0, self.pieces.at(trace.start_ps[ids] + after_us * PS_PER_US), -1)
        return np.where(at[own] >= 0, doing[at[own]], doing)

    def _of_other_steps(self, stretch: Array, doing: Array, weight: Array) -> Array:
        """For each piece, the weightiest one of a stretch between the same two calls, or -1.

        Pauses cut the model's time at other calls in each step, so there any stretch will do.
        """
        trace, pieces, first = self._loop.trace, self.pieces, run_starts(stretch)
        calls = self._loop.execution.lines.calls(self._loop.host)
        name, start_ps = appended(trace.name[calls], -1), trace.start_ps[calls]
        before = name[start_ps.searchsorted(pieces.start_ps[first]) - 1]
        after = name[start_ps.searchsorted(pieces.end_ps[np.roll(first, -1)])]
        alike, took_ps = codes(doing[first], before, after), np.bincount(stretch, pieces.length_ps)
        # A stall runs other code than the steps that pass the same place quickly.
        slow_ps = recorders.SLOW_RATIO * took_ps + GLUE_PS
        is_stall = took_ps > pd.Series(slow_ps).groupby(alike).transform("median").to_numpy()
        alike = codes(alike, is_stall)[stretch]
        best = best_by(alike, weight, alike.max() + 1)[alike]
        best = np.where((weight[best] > 0) | (doing > 0), best, np.argmax(weight * (doing == 0)))
        # With few others to go by, a stall shows only against the one that is chosen.
        fits = (took_ps[stretch] <= slow_ps[stretch[best]]) | (doing == 0)
        return np.where(fits & (weight[best] > 0) & (doing[best] == doing), best, -1)

    def line_at(self, time_ps: Array) -> Array:
        """The event of the innermost line, or -1."""
        line = self._loop.trace.at_or_above(self._innermost, self._loop.execution.lines.event)
        return appended(line, -1)[self.pieces.at(time_ps)]

    def total_ps(self, during: Intervals) -> Array:
        """For each of `event`, how much of `during` is spent in it or in what it calls."""
        trace, spent_ps = self._loop.trace, during.within(self.pieces.start_ps, self.pieces.end_ps)
        found_ps = sum_by(position(self.event, self._innermost), spent_ps, len(self.event))
        for _, at in reversed(list(groups(trace.depth[self.event]))[1:]):
            np.add.at(found_ps, position(self.event, trace.parent[self.event[at]]), found_ps[at])
        return found_ps

    def within(self, ids: Array) -> Intervals:
        """When the loop is in any of some lines or callees."""
        own = self.pieces[self._loop.trace.at_or_above(self._innermost, ids) >= 0]
        return Intervals.union(own.start_ps, own.end_ps)
