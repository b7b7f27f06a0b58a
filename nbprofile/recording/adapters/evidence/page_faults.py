"""The time that a thread spends on getting fresh memory from the system, which only Linux tells."""

from __future__ import annotations

import mmap
import sys
from time import perf_counter_ns

if sys.platform == "linux":
    import resource

_PROBE_PAGES, _TRIALS = 128, 3


def count() -> int:
    """Of this thread, so far."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt if sys.platform == "linux" else 0


def cost_ns() -> float:
    """Of one, with giving its page back."""

    def probe() -> float:
        start_ns = perf_counter_ns()
        with mmap.mmap(-1, _PROBE_PAGES * mmap.PAGESIZE, access=mmap.ACCESS_COPY) as memory:
            memory[:: mmap.PAGESIZE] = bytes(_PROBE_PAGES)
        return (perf_counter_ns() - start_ns) / _PROBE_PAGES

    return min(probe() for _ in range(_TRIALS))
