"""A training loop as its input sees it: wait for a batch, work on it, and again."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...trace.arrays import Array, appended, groups, sum_by
from ...trace.intervals import Intervals

# A wait of less than this share of a step's work is no sign of a slow start.
_NEGLIGIBLE_WAIT = 0.1


@dataclass
class BatchTiming:
    """Step i works for `work_ps[i]`, then waits `wait_ps[i]` for input, until `edges_ps[i + 1]`."""

    edges_ps: Array
    wait_ps: Array
    work_ps: Array
    last_work_ps: float
    """The work on the last batch, which no later call bounds."""
    is_startup: Array
    first_call: Array

    @property
    def total_ps(self) -> float:
        return max(float(self.edges_ps[-1] - self.edges_ps[0]) + self.last_work_ps, 1)

    @property
    def wait_share(self) -> float:
        return float(self.wait_ps.sum()) / self.total_ps

    @property
    def startup(self) -> Intervals:
        return Intervals(self.edges_ps[:-1], self.edges_ps[1:])[self.is_startup]

    def warm_from(self, time_ps: int) -> BatchTiming:
        """With the batches that were fetched during the steps' warm-up as start-up too."""
        is_startup = self.is_startup | (self.edges_ps[1:] < time_ps)
        return self if is_startup.all() else replace(self, is_startup=is_startup)

    def step_at(self, time_ps: Array) -> Array:
        """The step that each moment belongs to: -1 before the first, `len` after the last."""
        return np.searchsorted(self.edges_ps, time_ps, "right") - 1

    def longest_calls(self, duration_ps: Array) -> Array:
        """The position of each step's longest call."""
        step = np.searchsorted(self.first_call, np.arange(len(duration_ps)), "right")
        return np.lexsort((-duration_ps, step))[self.first_call]

    def pattern(self, caused_ps: Array) -> str:
        """How a cause's waiting, given for each step, is spread over time."""
        later_ps = np.sort(caused_ps[~self.is_startup])[::-1]
        if later_ps.sum() < 0.2 * caused_ps.sum():
            return "start-up"
        steps_with_most = np.searchsorted(np.cumsum(later_ps), 0.8 * later_ps.sum()) + 1
        return "recurring" if steps_with_most < 0.3 * len(later_ps) else "steady"


def find(
    calls: Intervals, source: Array, dataset: Array, lineage: Array, span_ps: int
) -> BatchTiming:
    """From the calls, in time order, in which one host's loop waits for input.

    Each call has a `source` (an iterator), which reads a `dataset`; those that are built alike,
    one after another, share a `lineage`.
    """
    start_ps, end_ps = calls.start_ps, calls.end_ps
    step = _steps(source)
    count = int(step[-1]) + 1
    reach_ps = np.maximum.accumulate(end_ps)
    waited_ps = reach_ps - np.maximum(start_ps, appended(start_ps[0], reach_ps[:-1]))
    first_call = np.searchsorted(step, np.arange(count))
    edges_ps = appended(start_ps[0], reach_ps[appended(first_call[1:], len(step)) - 1])
    wait_ps = sum_by(step, waited_ps, count)
    work_ps = np.diff(edges_ps) - wait_ps
    typical_ps = float(np.median(work_ps[1:])) if count > 1 else float(span_ps - edges_ps[-1])

    is_startup = np.zeros(count, bool)
    started: set[int] = set()
    for _, at in groups(dataset):
        steps, own = np.unique(step[at], return_inverse=True)
        slow = _slow_start(sum_by(own, waited_ps[at], len(steps)), typical_ps)
        # A dataset that is built afresh for each epoch pays its start each time.
        if slow and lineage[at[0]] not in started:
            started.add(lineage[at[0]])
            is_startup[steps[:slow]] = True
    is_startup &= not is_startup.all()
    return BatchTiming(edges_ps, wait_ps, work_ps, typical_ps, is_startup, first_call)


def _steps(source: Array) -> Array:
    """A step may read several iterators; the next one begins when any of them is read again."""
    if (source == source[0]).all():
        return np.arange(len(source))
    read: set[int] = set()
    step, number = [], 0
    for each in source.tolist():
        if each in read:
            number += 1
            read.clear()
        read.add(each)
        step.append(number)
    return np.array(step)


def _slow_start(wait_ps: Array, work_ps: float) -> int:
    """How many leading steps wait far longer than those at the end do."""
    tail = max(2, len(wait_ps) // 7)
    if len(wait_ps) <= tail:
        return 0
    is_slow = wait_ps[:-tail] > 2 * np.median(wait_ps[-tail:]) + _NEGLIGIBLE_WAIT * work_ps
    # The longest stretch from the start that is mostly slow; a warm buffer may serve a few first.
    score = np.cumsum(np.where(is_slow, 1, -1))
    best = len(score) - 1 - int(np.argmax(np.where(is_slow, score, -len(score))[::-1]))
    if not is_slow[best] or score[best] < -1:
        return 0
    # Short epochs that each start slowly also make such a stretch, but they go on to the end.
    peaks = np.flatnonzero(2 * wait_ps > wait_ps[min(best, 1) : best + 1].max())
    come_again = np.count_nonzero(np.diff(peaks[peaks >= best]) > 1) > 1
    period = np.diff(peaks if come_again else peaks[peaks <= best]).max(initial=1)
    return 0 if period > 1 and len(wait_ps) - peaks[-1] <= period else best + 1
