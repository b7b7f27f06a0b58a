"""The queues to which a host hands its work: streams, a pool of threads, and communication."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...frameworks import NAMES
from ...frameworks.hardware import gpu_runtime
from ...trace.arrays import Array, appended, excluding, groups, joined
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US
from ..programs import Programs
from ..threads import Threads
from ..work import Work

# Work that pauses for less than this has not stopped to wait for the host.
PAUSE_PS = 200 * PS_PER_US
NOT_LAUNCHED = -1


@dataclass(eq=False)
class Queue:
    """Items that run one after another."""

    start_ps: Array
    end_ps: Array
    event: Array
    """-1 for a stretch in which a pool of threads runs many ops."""
    launched_ps: Array
    """When the host handed each over, or `NOT_LAUNCHED` if it only follows the item before."""

    @cached_property
    def queued_ps(self) -> Array:
        """The moment by which each was in the queue. It never falls."""
        is_known = self.launched_ps != NOT_LAUNCHED
        known_ps = np.where(is_known, self.launched_ps, self.start_ps)
        queued_ps = np.minimum.accumulate(known_ps[::-1])[::-1]
        # What runs ahead of the first known launch was queued before the recording.
        return np.where(np.logical_or.accumulate(is_known) | ~is_known.any(), queued_ps, -1)

    @property
    def emptied_ps(self) -> Array:
        """The moments at which an item ends and the next has not been launched."""
        return self.end_ps[:-1][self.launched_ps[1:] > self.end_ps[:-1]]


def streams(work: Work, threads: Threads, host: int) -> list[Queue]:
    trace, found = work.trace, []
    ids = trace.on_host(work.on_devices, host)
    for _, at in groups(trace.track[ids]):
        own, launch = ids[at], work.launch[ids[at]]
        start_ps, end_ps = trace.start_ps[own], np.maximum.accumulate(trace.end_ps(own))
        # A kernel may begin before the last has ended. That overlap is no time of the queue's.
        start_ps[1:] = np.maximum(start_ps[1:], end_ps[:-1])
        launched_ps = np.where(launch >= 0, trace.start_ps[launch], NOT_LAUNCHED)
        # A slow launch to an idle stream, as one that loads its kernel is, hands over at its end.
        slow = np.flatnonzero((launch >= 0) & (trace.duration_ps[launch] > PAUSE_PS))
        slow = slow[trace.is_named(launch[slow], gpu_runtime.KERNEL_LAUNCH)]
        handed_ps = np.minimum(trace.end_ps(launch[slow]), start_ps[slow])
        was_idle = appended(0, end_ps)[slow] + PAUSE_PS < handed_ps
        launched_ps[slow[was_idle]] = handed_ps[was_idle]
        if threads.loop[host] >= 0:
            # With no launch on record, work that ends a pause is taken to be launched just then.
            resumes = appended(False, start_ps[1:] - end_ps[:-1] > PAUSE_PS) & (launch < 0)
            launched_ps = np.where(resumes, start_ps, launched_ps)
        found.append(Queue(start_ps, end_ps, own, launched_ps))
    return found


def communication(work: Work, threads: Threads, host: int, quiet: Intervals) -> list[Queue]:
    """One for each thread that runs collectives, as Gloo's do."""
    trace, found = work.trace, []
    ids = trace.outermost(trace.on_host(work.thread_collectives, host))
    calls = threads.calls(NAMES.collective_op, host) if len(ids) else ids
    called_ps = np.sort(trace.start_ps[calls])
    for _, at in groups(trace.track[ids]):
        start_ps, end_ps = trace.start_ps[ids[at]], np.maximum.accumulate(trace.end_ps(ids[at]))
        # The loop can go on before the worker thread has closed its record.
        pause = quiet.at(end_ps - (end_ps - start_ps) // 4)
        resumed_ps = appended(quiet.end_ps, trace.span_ps)[pause]
        end_ps = np.maximum.accumulate(np.minimum(end_ps, resumed_ps))
        last = np.searchsorted(called_ps, start_ps, "right") - 1
        launched_ps = np.where(last >= 0, appended(called_ps, 0)[last], start_ps)
        found.append(Queue(start_ps, end_ps, ids[at], launched_ps))
    return found


def pool_ops(work: Work, threads: Threads, host: int) -> Array:
    """The ops that other threads run for the loop, as XLA's and TensorFlow's do on a CPU."""
    trace = work.trace
    ids = trace.on_host(work.on_cpu, host)
    if not work.computes_on_cpu(host):
        return ids[:0]
    ids = ids[~np.isin(trace.track[ids], threads.driving(host))]
    ids = excluding(ids, work.thread_collectives)
    return ids[~trace.is_named(ids, NAMES.input_op)]


def pool(bursts: Intervals, dispatches: Intervals, cuts_ps: Array, programs: Programs) -> Queue:
    """The pool's busy time, cut wherever the loop hands over more work or stops waiting for it.

    Its ops run side by side in an order that is not recorded, so only their stretches are known.
    """
    cuts_ps = np.unique(joined([cuts_ps, dispatches.end_ps, programs.done_ps]))
    cuts_ps = cuts_ps[bursts.at(cuts_ps) >= 0]
    start_ps, end_ps = np.union1d(bursts.start_ps, cuts_ps), bursts.end_ps
    end_ps = np.minimum(end_ps[bursts.at(start_ps)], appended(start_ps[1:], end_ps[-1]))
    last = np.searchsorted(dispatches.start_ps, programs.launch_behind(start_ps), "right") - 1
    launched_ps = np.minimum(appended(dispatches.end_ps, end_ps[-1])[last], start_ps)
    return Queue(start_ps, end_ps, np.full(len(start_ps), -1), launched_ps)


def busy(queues: list[Queue]) -> Intervals:
    """When any of them runs, or only pauses."""
    start_ps, end_ps = joined([e.start_ps for e in queues]), joined([e.end_ps for e in queues])
    return Intervals.union(start_ps, end_ps, PAUSE_PS)
