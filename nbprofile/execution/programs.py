"""When each compiled program that was handed to the CPU's threads was done."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..trace.arrays import Array, appended, groups
from ..trace.model import Trace

UNFINISHED = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Programs:
    """One host's, in the order of their launches.

    Not every release of XLA gives a launch the id of its run. But programs are taken up in turn,
    so those launched by some moment are done once as many have ended.
    """

    launched_ps: Array
    done_ps: Array
    """`UNFINISHED` where the recording stopped first."""
    backlog_done_ps: Array
    """When those ended that were launched before the recording began."""

    @classmethod
    def matched(cls, trace: Trace, launches: Array, ends: Array) -> Programs:
        launches = trace.in_time_order(launches)
        launched_ps, done_ps = trace.start_ps[launches], np.full(len(launches), UNFINISHED)
        backlog_ps, window_of_end = [launched_ps[:0]], trace.window_of(ends)
        for window, at in groups(trace.window_of(launches)):
            ended_ps = np.sort(trace.end_ps(ends[window_of_end == window]))
            # No program ends before its launch, so any that seem to are from before the recording.
            launched = launched_ps[at].searchsorted(ended_ps, "right")
            backlog = (np.arange(1, len(ended_ps) + 1) - launched).max(initial=0)
            backlog_ps.append(ended_ps[:backlog])
            done_ps[at[: len(ended_ps) - backlog]] = ended_ps[backlog:]
        return cls(launched_ps, done_ps, np.concatenate(backlog_ps))

    @property
    def unfinished(self) -> int:
        return int((self.done_ps == UNFINISHED).sum())

    def all_done_ps(self, from_ps: Array, to_ps: Array) -> Array:
        """When all that each range launched was done, or 0 where it launched nothing."""
        first, stop = self.launched_ps.searchsorted(from_ps), self.launched_ps.searchsorted(to_ps)
        return np.where(stop > first, appended(0, self.done_ps)[stop], 0)

    def launch_behind(self, time_ps: Array) -> Array:
        """The latest moment at which what runs at each of these can have been launched."""
        running = np.minimum.accumulate(self.done_ps[::-1])[::-1].searchsorted(time_ps, "right")
        return np.minimum(appended(self.launched_ps, UNFINISHED)[running], time_ps)
