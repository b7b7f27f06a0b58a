"""Sets of moments, as sorted intervals that do not overlap. Overlapping work is counted once."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .arrays import Array, appended, ints, ranges
from .model import Trace

_FAR_PS = 2**62


@dataclass(frozen=True, eq=False)
class Intervals:
    start_ps: Array = field(default_factory=ints)
    end_ps: Array = field(default_factory=ints)

    @classmethod
    def union(cls, start_ps: Array, end_ps: Array, bridge_ps: int = 0) -> Intervals:
        """Gaps of up to `bridge_ps` are closed."""
        if (start_ps[1:] < start_ps[:-1]).any():
            order = np.argsort(start_ps, kind="stable")
            start_ps, end_ps = start_ps.take(order), end_ps.take(order)
        reach_ps, opens = np.maximum.accumulate(end_ps), np.ones(len(start_ps), bool)
        opens[1:] = start_ps[1:] > reach_ps[:-1] + bridge_ps
        first = np.flatnonzero(opens)
        return cls(start_ps.take(first), reach_ps.take(np.roll(first - 1, -1)))

    @classmethod
    def of(cls, trace: Trace, ids: Array) -> Intervals:
        start_ps = trace.start_ps[ids]
        return cls.union(start_ps, start_ps + trace.duration_ps[ids])

    def __len__(self) -> int:
        return len(self.start_ps)

    def __getitem__(self, which: Array) -> Intervals:
        return Intervals(self.start_ps[which], self.end_ps[which])

    def __or__(self, other: Intervals) -> Intervals:
        if not len(other) or not len(self):
            return self if len(self) else other
        starts, ends = (self.start_ps, other.start_ps), (self.end_ps, other.end_ps)
        return Intervals.union(np.concatenate(starts), np.concatenate(ends))

    def __and__(self, other: Intervals) -> Intervals:
        if len(self) > len(other):
            return other & self
        first = np.searchsorted(other.end_ps, self.start_ps, "right")
        counts = np.maximum(np.searchsorted(other.start_ps, self.end_ps) - first, 0)
        own, theirs = np.repeat(np.arange(len(self)), counts), ranges(first, counts)
        both = Intervals(
            np.maximum(self.start_ps[own], other.start_ps[theirs]),
            np.minimum(self.end_ps[own], other.end_ps[theirs]),
        )
        return both[both.length_ps > 0]

    def __sub__(self, other: Intervals) -> Intervals:
        other = other[other.length_ps > 0]
        if not len(other):
            return self[self.length_ps > 0]
        return self & Intervals(appended(-_FAR_PS, other.end_ps), appended(other.start_ps, _FAR_PS))

    @property
    def length_ps(self) -> Array:
        return self.end_ps - self.start_ps

    @property
    def middle_ps(self) -> Array:
        result: Array = self.start_ps + self.length_ps // 2
        return result

    @property
    def total_ps(self) -> int:
        return int(self.length_ps.sum())

    @property
    def widest(self) -> tuple[int, int]:
        at = self.length_ps.argmax()
        return int(self.start_ps[at]), int(self.end_ps[at])

    def trimmed(self, share: Array | float) -> Intervals:
        """The first part of each, given as a share of its length."""
        kept_ps = ints(self.length_ps * np.clip(share, 0, 1))
        return Intervals(self.start_ps, self.start_ps + kept_ps)[kept_ps > 0]

    def at(self, time_ps: Array) -> Array:
        """The interval that each moment is in, or -1. An interval does not hold its end."""
        found = np.searchsorted(self.start_ps, time_ps, "right") - 1
        return np.where(time_ps < appended(self.end_ps, -_FAR_PS)[found], found, -1)

    def count(self, time_ps: Array) -> Array:
        """How many of the moments each interval holds."""
        return np.bincount(self.at(time_ps) + 1, minlength=len(self) + 1)[1:]

    def before(self, time_ps: Array) -> Array:
        """How much of the set lies before each time."""
        so_far_ps = appended(0, np.cumsum(self.length_ps))
        begun = np.searchsorted(self.start_ps, time_ps)
        to_come_ps = np.maximum(appended(0, self.end_ps)[begun] - time_ps, 0) * (begun > 0)
        return so_far_ps[begun] - to_come_ps

    def within(self, from_ps: Array, to_ps: Array) -> Array:
        """How much of the set lies in each range."""
        return self.before(to_ps) - self.before(from_ps)
