"""The library functions in which some of the user's code spends its time."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ...frameworks.names import Patterns
from ...trace.arrays import Array, groups, ints
from ...trace.intervals import Intervals
from ...trace.model import Trace

# A call with less than this share of the time is not what that time is spent in.
_MAIN_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class LibraryCalls:
    event: Array = field(default_factory=ints)
    """The watch's callees, or the calls that a tracer recorded. They may nest."""
    share: Array = field(default_factory=ints)
    """Each one's, of the time to be explained."""

    @classmethod
    def during(cls, trace: Trace, ids: Array, stretches: Intervals, whole_ps: int) -> LibraryCalls:
        spent_ps = stretches.within(trace.start_ps[ids], trace.end_ps(ids))
        return cls(ids[spent_ps > 0], spent_ps[spent_ps > 0] / max(whole_ps, 1))

    def _outermost(self, trace: Trace, which: Array) -> Array:
        found = which.copy()
        found[which] = trace.ancestor(self.event[which], self.event[which]) < 0
        return found

    def are_mostly(self, trace: Trace, names: Patterns) -> bool:
        is_named = self._outermost(trace, trace.is_named(self.event, names))
        return bool(self.share[is_named].sum() > _MAIN_SHARE)

    def main(self, trace: Trace) -> int:
        """A call of the outermost function that has most of the time, or -1 if none has much."""
        is_outer = self._outermost(trace, np.ones(len(self.event), bool))
        ids, share = self.event[is_outer], self.share[is_outer]
        totals = np.bincount(trace.name[ids], share, 1)
        if totals.max() <= _MAIN_SHARE:
            return -1
        return int(ids[(share * (trace.name[ids] == totals.argmax())).argmax()])

    def package(self, trace: Trace) -> str:
        """Of the watch's callees, the one package that has most of the time, or ""."""
        is_outer = self._outermost(trace, np.ones(len(self.event), bool))
        shares = Counter[str]()
        for name, at in groups(trace.name[self.event[is_outer]]):
            shares[trace.names[name].partition(":")[0]] += self.share[is_outer][at].sum()
        return next((package for package, share in shares.items() if share > 0.5), "")
