"""What the system says of the job's turns on the cores. Only Linux says anything."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

_TASKS = "/proc/self/task"
# The C library has no function for this system call. Its argument has a size, a policy, flags, the
# nice value, a priority, the length of a turn, a deadline and a period.
_SCHED_SETATTR, _SCHED_ATTR = {"x86_64": 314, "aarch64": 274}, struct.Struct("IIQiIQQQ")
_TURN_NS = 100_000

own_usage: Callable[[], Any] = tuple
if sys.platform == "linux":
    import resource

    own_usage = partial(resource.getrusage, resource.RUSAGE_THREAD)


def slept_again(before: Any, after: Any) -> bool:
    """From `own_usage` on either side of one sleep. True unless the system rules it out."""
    return not before or not 0 < after.ru_nvcsw <= before.ru_nvcsw + 1


@cache
def has_clocks() -> bool:
    """Whether any thread's CPU time can be read by its native id."""
    with suppress(AttributeError, OSError):
        own = time.pthread_getcpuclockid(threading.get_ident())
        return sys.platform == "linux" and own == _clock(threading.get_native_id())
    return False


def _clock(native_id: int) -> int:
    """As the kernel numbers them. Asking by a thread's handle would crash if it has just ended."""
    return ~native_id << 3 | 6


def thread_of(clock: int) -> int:
    return ~(clock >> 3)


def cpu_ns(native_id: int) -> int:
    try:
        return time.clock_gettime_ns(_clock(native_id)) if has_clocks() else 0
    except OSError:
        return 0


def wake_on_time() -> None:
    """For the thread that calls it. Linux otherwise lets each of its waits run over by 50 µs.

    Where it shares the loop's core, it would also wait until the loop sleeps, and so find it asleep
    too often. A thread that asks for short turns gets them at once.
    """
    with suppress(OSError):
        if has_clocks():
            Path(f"/proc/{threading.get_native_id()}/timerslack_ns").write_bytes(b"1000")
            number = _SCHED_SETATTR.get(os.uname().machine) if sys.maxsize > 2**32 else None
            if number and os.sched_getscheduler(0) == os.SCHED_OTHER:
                nice = os.getpriority(os.PRIO_PROCESS, 0)
                wanted = _SCHED_ATTR.pack(
                    _SCHED_ATTR.size, os.SCHED_OTHER, 0, nice, 0, _TURN_NS, 0, 0
                )
                ctypes.CDLL(None).syscall(number, 0, wanted, 0)


class RunQueue:
    """One thread's waits for a core, which include those of a container that is throttled."""

    def __init__(self, native_id: int) -> None:
        self._file, self._text = -1, ctypes.create_string_buffer(96)
        with suppress(AttributeError, OSError):
            if has_clocks():
                # `os.pread` would let go of the GIL, and then have to wait for it again.
                self._read: Any = ctypes.PyDLL(None).pread
                self._read.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_long
                self._file = os.open(f"{_TASKS}/{native_id}/schedstat", os.O_RDONLY)

    def read(self) -> tuple[int, int]:
        """How long it has waited in all, and how many turns it has had. Zeros if unknown."""
        size = self._read(self._file, self._text, len(self._text), 0) if self._file >= 0 else 0
        words = self._text.raw[: max(size, 0)].split()
        return (int(words[1]), int(words[2])) if len(words) == 3 else (0, 0)

    def close(self) -> None:
        file, self._file = self._file, -1
        if file >= 0:
            with suppress(OSError):
                os.close(file)


class Load(NamedTuple):
    """What the whole process has had of the cores, up to some moment."""

    at_ns: int
    user_s: float
    system_s: float
    throttled_us: int
    threads: dict[int, tuple[int, int]]
    """For each, how long it has run, and how long it has waited for a core."""

    @classmethod
    def now(cls) -> Load:
        at_ns, times, threads = time.perf_counter_ns(), os.times(), {}
        for task in os.listdir(_TASKS) if has_clocks() and os.path.isdir(_TASKS) else ():
            with suppress(OSError, ValueError):
                ran_ns, waited_ns, _ = Path(_TASKS, task, "schedstat").read_bytes().split()
                threads[int(task)] = int(ran_ns), int(waited_ns)
        return cls(at_ns, times.user, times.system, _throttled_us(), threads)

    def since(self, before: Load) -> dict[str, float]:
        """As a recording stores it. A thread counts if it wanted a core for 1% of the time."""
        wall_ns = self.at_ns - before.at_ns
        spent = [
            [now - then for now, then in zip(own, before.threads.get(task, (0, 0)), strict=True)]
            for task, own in self.threads.items()
        ]
        return {
            "wall_us": wall_ns // 1000,
            "user_us": round((self.user_s - before.user_s) * 1e6),
            "system_us": round((self.system_s - before.system_s) * 1e6),
            "core_wait_us": sum(max(waited_ns, 0) for _, waited_ns in spent) // 1000,
            "throttled_us": self.throttled_us - before.throttled_us,
            "threads": sum(100 * sum(each) > wall_ns for each in spent),
        }


def _throttled_us() -> int:
    """Of the process's own control group, or else of the container's, in either version."""
    groups = [""]
    with suppress(OSError):
        listed = Path("/proc/self/cgroup").read_text().splitlines()
        groups[:0] = (line[len("0::/") :] for line in listed if line.startswith("0::/"))
    for group in (*groups, "cpu"):
        with suppress(OSError, ValueError):
            words = Path("/sys/fs/cgroup", group, "cpu.stat").read_text().split()
            stated = dict(zip(words[::2], map(int, words[1::2]), strict=True))
            if found := stated.get("throttled_usec") or stated.get("throttled_time", 0) // 1000:
                return found
    return 0
