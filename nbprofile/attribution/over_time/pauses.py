"""When a loop stood still: for Python's collector, for a core, or for another thread's GIL."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from ...frameworks import recorders
from ...trace.arrays import Array, codes, first_rows, ints
from ...trace.intervals import Intervals
from ..loop import Loop
from .load import Load

# On any machine a job waits for a core now and then, and the cure may be another machine.
SLIGHT_SHARE = 0.25


class Pauses:
    """Only `record()` notes them. No moment is in two."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._trace = loop, loop.trace

    def events(self, category: str) -> Array:
        ids = self._trace.on_host(self._trace.in_category([category]), self._loop.host)
        return ids[self._trace.is_on(ids, lambda track: track.kind == "watch")]

    @cached_property
    def collections(self) -> tuple[Array, Array]:
        """The automatic ones, and those that were asked for."""
        ids = self.events(recorders.GARBAGE_COLLECTION)
        is_explicit = self._trace.arg(ids, "explicit").ints()[0] == 1
        return ids[~is_explicit], ids[is_explicit]

    @cached_property
    def collecting(self) -> Intervals:
        return Intervals.of(self._trace, self.events(recorders.GARBAGE_COLLECTION))

    @cached_property
    def for_core(self) -> Intervals:
        return Intervals.of(self._trace, self.events(recorders.CORE_WAIT))

    @cached_property
    def load(self) -> Load:
        return Load.of(self._trace, self._loop.host)

    @cached_property
    def for_others(self) -> Intervals:
        """The waits for a core, unless the job's own threads cause them.

        Every cure takes its part of them with it, so they are left out of all other shares.
        """
        steps = self._loop.steps
        is_slight = (self.for_core & steps).total_ps < SLIGHT_SHARE * steps.total_ps
        return self.for_core if is_slight or not self.load.is_crowded else Intervals()

    @cached_property
    def for_gil(self) -> Intervals:
        """The watch knows how long each wait is better than when, and none is within an op."""
        waits = Intervals.of(self._trace, self.events(recorders.GIL_WAIT))
        if not len(waits):
            return waits
        loop, work = self._loop, self._loop.execution.work
        trace = self._trace
        ops = loop.driving(work.on_cpu if work.computes_on_cpu(loop.host) else ints())
        computing = Intervals.of(trace, ops[2 * trace.self_ps[ops] > trace.duration_ps[ops]])
        free = (loop.execution.host_steps[loop.host].loop | waits) - computing
        return _settled(waits, free - self.for_core - self.collecting)

    @property
    def every(self) -> Intervals:
        return self.for_core | self.for_gil | self.collecting

    def answering(self, time_ps: Array, line: Array) -> Array:
        """The loop's `line` at some moments, but the GIL's holder's, and none without a core."""
        trace, lines = self._trace, self._loop.execution.lines
        found, ids = (
            np.where(self.for_core.at(time_ps) >= 0, -1, line),
            self.events(recorders.GIL_WAIT),
        )
        if len(ids):
            own = trace.on_host(lines.event, self._loop.host)
            own = own[first_rows(codes(trace.name[own]))].tolist()
            by_name = pd.Series(own, [trace.names[trace.name[each]] for each in own])
            holder = by_name.reindex(trace.arg(ids, "source").texts(), fill_value=-1).to_numpy()
            wait = np.minimum(trace.end_ps(ids).searchsorted(time_ps), len(ids) - 1)
            found = np.where(self.for_gil.at(time_ps) >= 0, holder[wait], found)
        return found


def _settled(waits: Intervals, free: Intervals) -> Intervals:
    """Each moved back into as much `free` time, from its end on, and clear of the next."""
    so_far_ps = np.cumsum(waits.length_ps)
    # These are counted in free time only.
    slack_ps = np.minimum.accumulate((free.before(waits.end_ps) - so_far_ps)[::-1])[::-1]
    end_ps = np.maximum(slack_ps, 0) + so_far_ps
    passed_ps = np.cumsum(free.length_ps)

    def on_clock(time_ps: Array) -> Array:
        at = np.minimum(np.searchsorted(passed_ps, time_ps), len(free) - 1)
        return free.end_ps[at] - (passed_ps[at] - time_ps)

    if not len(free):
        return free
    return Intervals.union(on_clock(end_ps - waits.length_ps), on_clock(end_ps)) & free
