"""How many events a running profiler holds. None of them tells, so its memory has to."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable
from functools import cache
from time import perf_counter_ns, process_time_ns, sleep, thread_time_ns
from typing import NamedTuple

import psutil

from ..adapters.base import EventCost

# No profiler takes memory faster than this, so a steeper rise is the job's. It may take a block.
_MOST_BYTES_PER_NS, _BLOCK_BYTES = 1, 2**19
# A reading walks the heap's free lists, and is to take no more than about this share of the time.
_READING_SHARE, _LEAST_PAUSE_NS = 0.01, 10_000_000
# Close readings go on for this much of the process's time, unless there have been this many.
_CLOSE_CPU_NS, _CLOSE_READINGS, _CLOSE_PAUSE_S = 20_000_000, 40, 0.0002
_USUAL_BYTES_PER_NS, _STEADY_SHARE = 0.3, 0.25
# A heap that falls below all earlier readings this much more often than not hides any growth.
_BLINDING_FALLS = 3
_MALLINFO = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in _MALLINFO.split())


@cache
def _heap_reader() -> Callable[[], int]:
    """Resident memory does not grow while freed memory is used again, so glibc is asked first."""
    if sys.platform == "linux" and (ask := getattr(ctypes.PyDLL(None), "mallinfo2", None)):
        ask.restype = _MallocInfo
        # It has next to nothing where another allocator has been loaded in its place.
        if ask().uordblks > 2**22:
            return lambda: (said := ask()).uordblks + said.hblkhd
    return lambda: psutil.Process().memory_info().rss


class _Level(NamedTuple):
    cpu_ns: int
    heap_bytes: int
    grown_bytes: int
    """How much of the heap's growth by then may be the profiler's."""


class Meter:
    """A profiler frees nothing, so only growth that has lasted can be its own.

    A job that leaks looks the same. So this errs upwards, and the events are then counted.
    A job that frees what it had before hides growth, so the older half of that is kept.
    """

    def __init__(self, cost: EventCost) -> None:
        self._cost, self._heap_bytes, self._lock = cost, _heap_reader(), threading.Lock()
        self._began_cpu_ns, self._began_ns = process_time_ns(), perf_counter_ns()
        # Readings that no later one has been below, so they rise.
        self._levels = [_Level(self._began_cpu_ns, self._heap_bytes(), 0)]
        self._due_ns = self._falls = self.events = self.grown_bytes = 0

    @property
    def is_due(self) -> bool:
        return perf_counter_ns() >= self._due_ns

    def read(self, wanted: int) -> None:
        """The nearer it is to the `wanted` number of events, the sooner the next is due."""
        # Where two threads come at once, one reading does for both.
        if self._lock.acquire(blocking=False):
            try:
                self._read(wanted)
            finally:
                self._lock.release()

    def _read(self, wanted: int) -> None:
        began_ns, levels = thread_time_ns(), self._levels
        heap_bytes, cpu_ns = self._heap_bytes(), process_time_ns()
        # A wait for a core is no cost of the reading's, and must not put off the next.
        took_ns, grown_bytes = (
            thread_time_ns() - began_ns,
            levels[(len(levels) - 1) // 2].grown_bytes,
        )
        has_fallen = heap_bytes < levels[0].heap_bytes
        self._falls = max(self._falls + (1 if has_fallen else -1), 0)
        while levels and levels[-1].heap_bytes > heap_bytes:
            levels.pop()
        if levels:
            last = levels[-1]
            rise_bytes = heap_bytes - last.heap_bytes
            most_bytes = _BLOCK_BYTES + _MOST_BYTES_PER_NS * (cpu_ns - last.cpu_ns)
            grown_bytes = last.grown_bytes + rise_bytes * (rise_bytes <= most_bytes)
        levels.append(_Level(cpu_ns, heap_bytes, grown_bytes))
        most = (cpu_ns - self._began_cpu_ns) // self._cost.least_ns
        self.grown_bytes = grown_bytes
        self.events = min(grown_bytes // self._cost.held_bytes, most)
        if self._falls >= _BLINDING_FALLS:
            self.events = most
        now_ns, left = perf_counter_ns(), max(wanted - self.events, 0)
        each_ns = (now_ns - self._began_ns) / self.events if self.events and not self._falls else 0
        pause_ns = max(took_ns / _READING_SHARE, _LEAST_PAUSE_NS)
        soon_ns = max(left * max(each_ns, self._cost.least_ns) / 4, took_ns * 4)
        self._due_ns = now_ns + int(min(pause_ns, soon_ns) if left else pause_ns)

    def is_growing_steadily(self) -> bool:
        """Close readings tell a profiler's small blocks from the job's arrays. It takes a while."""
        if self._falls >= _BLINDING_FALLS:
            return True
        began_cpu_ns, steady_bytes = process_time_ns(), 0
        before_ns, before_bytes = perf_counter_ns(), self._heap_bytes()
        for _ in range(_CLOSE_READINGS):
            sleep(_CLOSE_PAUSE_S)
            now_ns, heap_bytes = perf_counter_ns(), self._heap_bytes()
            most_bytes = _BLOCK_BYTES + _USUAL_BYTES_PER_NS * (now_ns - before_ns)
            if abs(heap_bytes - before_bytes) <= most_bytes:
                steady_bytes += heap_bytes - before_bytes
            before_ns, before_bytes = now_ns, heap_bytes
            if steady_bytes > 0 and process_time_ns() - began_cpu_ns > _CLOSE_CPU_NS:
                break
        cpu_ns = process_time_ns()
        at_that_rate = steady_bytes * (cpu_ns - self._began_cpu_ns) / max(cpu_ns - began_cpu_ns, 1)
        return at_that_rate >= _STEADY_SHARE * self.grown_bytes
