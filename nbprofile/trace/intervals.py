"""Sets of moments, as sorted intervals that do not touch. Overlapping work is counted once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .arrays import Array
from .model import Trace


@dataclass(frozen=True)
class Intervals:
    start_ps: Array
    end_ps: Array

    @classmethod
    def union(cls, start_ps: Array, end_ps: Array) -> Intervals:
        order = np.argsort(start_ps, kind="stable")
        start_ps, reach_ps = start_ps[order], np.maximum.accumulate(end_ps[order])
        opens = np.ones(len(order), bool)
        opens[1:] = start_ps[1:] > reach_ps[:-1]
        return cls(start_ps[opens], reach_ps[np.roll(opens, -1)])

    @classmethod
    def of(cls, trace: Trace, ids: Array) -> Intervals:
        return cls.union(trace.start_ps[ids], trace.end_ps(ids))

    def __or__(self, other: Intervals) -> Intervals:
        if not len(other.start_ps):
            return self
        starts, ends = (self.start_ps, other.start_ps), (self.end_ps, other.end_ps)
        return Intervals.union(np.concatenate(starts), np.concatenate(ends))

    @property
    def total_ps(self) -> int:
        return int((self.end_ps - self.start_ps).sum())

    def before(self, time_ps: Array) -> Array:
        """How much of the set lies before each time."""
        so_far_ps = np.append(0, np.cumsum(self.end_ps - self.start_ps))
        begun = np.searchsorted(self.start_ps, time_ps)
        return so_far_ps[begun] - np.maximum(np.append(0, self.end_ps)[begun] - time_ps, 0) * (
            begun > 0
        )

    def within(self, from_ps: Array, to_ps: Array) -> Array:
        """How much of the set lies in each range."""
        return self.before(to_ps) - self.before(from_ps)
