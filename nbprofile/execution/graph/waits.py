"""The stretches in which a host's loop may be waiting for work that it handed over."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...frameworks import NAMES, python, pytorch
from ...frameworks.hardware import collectives, gpu_runtime
from ...trace.arrays import Array, appended, is_among, joined, max_by, union
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US
from ..threads import Threads
from ..work import Kind, Work
from .queues import PAUSE_PS

# The host's clock and the device's differ by up to this.
SKEW_PS = 20 * PS_PER_US
# A call that returns sooner than this had nothing to wait for.
BLOCKED_PS = 20 * PS_PER_US
# A runtime is never silent for this long inside a call unless it is waiting.
_LONG_WAIT_PS = 20_000 * PS_PER_US
# A launch is held up by a full queue if it is this slow, and its kernel then waits this long.
_SLOW_LAUNCH_PS, _DEEP_QUEUE_PS = 50 * PS_PER_US, 1000 * PS_PER_US


def wake_ps(waited_ps: Array) -> Array:
    """How long after its work has ended a thread may wake. One that slept long wakes slowly."""
    return np.clip(waited_ps // 10, 300 * PS_PER_US, 20_000 * PS_PER_US)


@dataclass(eq=False)
class Waits:
    start_ps: Array
    end_ps: Array
    event: Array
    """The call that waits, or -1 where the loop is only seen to do nothing."""
    done_ps: Array
    """What it waits for has ended by then. A copy may go on a little after its call returns."""


class WaitFinder:
    def __init__(self, work: Work, threads: Threads) -> None:
        self._trace, self._work, self._threads = work.trace, work, threads
        self._quiet: dict[int, Intervals] = {}

    @cached_property
    def syncs(self) -> Array:
        """The calls that ask for a result or for the device to finish, and copies that block."""
        trace = self._trace
        named = trace.on_threads(trace.named(gpu_runtime.SYNC + NAMES.value_wait))
        return trace.outermost(union(named, self._work.launch[self._blocking_copies]))

    def readers(self, syncs: Array) -> Array:
        """For each sync, the op such as `aten::item` that it is part of, or else itself."""
        op = self._trace.ancestor(syncs, self._reading_ops)
        return np.where(op >= 0, op, syncs)

    @cached_property
    def _reading_ops(self) -> Array:
        return self._trace.outermost(self._trace.named(pytorch.READS_VALUE))

    @cached_property
    def _blocking_copies(self) -> Array:
        trace, work = self._trace, self._work
        copies = work.on_devices[work.kind[work.on_devices] == Kind.copy]
        copies = copies[work.launch[copies] >= 0]
        call = work.launch[copies]
        blocks = (trace.duration_ps[call] > BLOCKED_PS) & (
            trace.start_ps[copies] < trace.end_ps(call)
        )
        result: Array = copies[blocks & trace.is_named(call, gpu_runtime.COPY)]
        return result

    @cached_property
    def _held_launches(self) -> Array:
        trace, launches = self._trace, self._work.launches
        is_slow = trace.duration_ps[launches.source] > _SLOW_LAUNCH_PS
        call, queued = launches.source[is_slow], launches.target[is_slow]
        call, at = np.unique(call, return_inverse=True)
        first_ps = -max_by(at, -trace.start_ps[queued], len(call), -trace.span_ps)
        return call[first_ps - trace.end_ps(call) > _DEEP_QUEUE_PS]

    def dispatches(self, host: int) -> Intervals:
        return Intervals.of(self._trace, self._threads.calls(NAMES.dispatch, host))

    def find(self, host: int, finishes_ps: Array, busy: Intervals) -> Waits:
        """`busy` is when any queue runs, and `finishes_ps` when one runs empty, ascending."""
        trace, work = self._trace, self._work
        event = union(self.syncs, self._held_launches, work.thread_collectives)
        event = trace.in_time_order(self._threads.on_driving(event, host))
        copies = self._blocking_copies
        copied_ps = np.zeros(len(trace), np.int64)
        copied_ps[work.launch[copies]] = trace.end_ps(copies)
        quiet = self._unmarked(host, finishes_ps) - Intervals.of(trace, event)
        if work.has_device(host):
            # A pause in which the device has nothing to do is the host's own.
            quiet = quiet[busy.within(quiet.start_ps, quiet.end_ps) > 0]
        start_ps = appended(trace.start_ps[event], quiet.start_ps)
        end_ps = appended(trace.end_ps(event), quiet.end_ps)
        done_ps = np.maximum(end_ps, appended(copied_ps[event], quiet.end_ps))

        # While no queue runs, or another thread is launching, it is the host that takes the time.
        busy -= self._launching(host)
        pieces = Intervals.union(start_ps, end_ps) & busy
        within = Intervals(trace.start_ps[event], trace.end_ps(event)).at(pieces.start_ps)
        last_piece_ps = appended(busy.start_ps, trace.span_ps)[busy.at(end_ps - 1)]
        return Waits(
            appended(pieces.start_ps, np.clip(last_piece_ps, start_ps, end_ps)),
            appended(pieces.end_ps, end_ps),
            joined([appended(event, -1)[within], event, np.full(len(quiet), -1)]),
            appended(pieces.end_ps, done_ps),
        )

    def _launching(self, host: int) -> Intervals:
        trace, work = self._trace, self._work
        kernels = trace.on_host(work.on_devices, host)
        launch = work.launch[kernels[work.kind[kernels] == Kind.compute]]
        start_ps = trace.start_ps[launch[(launch >= 0) & ~is_among(launch, self._held_launches)]]
        bursts = Intervals.union(start_ps, start_ps, PAUSE_PS)
        held = Intervals.of(trace, self._threads.on_driving(self._held_launches, host))
        return bursts[bursts.length_ps >= PAUSE_PS] - held

    def quiet(self, host: int) -> Intervals:
        """The pauses in which no event begins or ends on the loop's threads."""
        if host not in self._quiet:
            trace = self._trace
            ids = trace.events_of(self._threads.driving(host))
            edges_ps = np.sort(appended(trace.start_ps[ids], trace.end_ps(ids)), kind="stable")
            long = np.flatnonzero(np.diff(edges_ps) >= PAUSE_PS)
            self._quiet[host] = Intervals(edges_ps[long], edges_ps[long + 1])
        return self._quiet[host]

    def for_collectives(self, host: int) -> Intervals:
        """The pauses that end with a thread's collective, inside an op that seems to compute."""
        trace, threads = self._trace, self._threads
        ends_ps = np.sort(trace.end_ps(trace.on_host(self._work.thread_collectives, host)))
        if not len(ends_ps):
            return Intervals()
        quiet = self.quiet(host)
        # The loop can go on before the worker thread has closed its record.
        near_ps = wake_ps(quiet.length_ps)
        from_ps = np.maximum(quiet.end_ps - near_ps, quiet.start_ps)
        quiet = quiet[
            np.searchsorted(ends_ps, from_ps) < np.searchsorted(ends_ps, quiet.end_ps + near_ps)
        ]
        may_wait, is_busy = np.zeros((2, len(quiet)), bool)
        for track in threads.driving(host).tolist():
            running = trace.innermost_at(track, quiet.middle_ps)
            computes = (running >= 0) & (self._work.kind[running] == Kind.compute)
            is_call = (running >= 0) & trace.is_named(running, collectives.WAIT_CALL)
            may_wait |= is_call | (computes & trace.is_named(running, collectives.MAY_WAIT))
            is_busy |= computes & ~trace.is_named(running, collectives.MAY_WAIT)
        return quiet[may_wait & ~is_busy]

    def blocking(self, host: int) -> Intervals:
        """When the loop is inside a call that waits, for the device or for other ranks."""
        calls = self._threads.on_driving(union(self.syncs, self._held_launches), host)
        return Intervals.of(self._trace, calls) | self.for_collectives(host)

    def _unmarked(self, host: int, finishes_ps: Array) -> Intervals:
        """Most waits have no event. The loop records nothing, and goes on when the work is done."""
        trace, threads, quiet = self._trace, self._threads, self.quiet(host)
        if not len(quiet) or not len(finishes_ps):
            return Intervals()
        finish_ps = appended(finishes_ps, -1)[
            np.searchsorted(finishes_ps, quiet.end_ps + SKEW_PS) - 1
        ]
        wakes = (finish_ps > quiet.start_ps + SKEW_PS) & (
            finish_ps > quiet.end_ps - wake_ps(quiet.length_ps)
        )
        middle_ps = quiet.middle_ps
        dispatches = self.dispatches(host).at(middle_ps) >= 0
        compiling = Intervals.of(trace, trace.on_host(self._work.compilations, host))
        is_busy = compiling.at(middle_ps) >= 0
        for track in threads.driving(host).tolist():
            running = trace.innermost_at(track, middle_ps)
            is_busy |= (running >= 0) & (self._work.kind[running] == Kind.compute)
            is_busy |= (running >= 0) & trace.is_named(running, python.SLEEP)
        # A runtime's threads stir now and then, which does not end the loop's long wait in a call.
        long = quiet[dispatches & ~is_busy & (quiet.length_ps > _LONG_WAIT_PS)]
        joined_up = Intervals.union(long.start_ps, long.end_ps, _LONG_WAIT_PS) & self.dispatches(
            host
        )
        found = quiet[(wakes | dispatches) & ~is_busy] | self.for_collectives(host)
        return found | (joined_up if self._work.has_device(host) else long)
