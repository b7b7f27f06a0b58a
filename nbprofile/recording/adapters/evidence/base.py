"""What the inspectors of all frameworks share."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import get_ident
from time import perf_counter_ns

import psutil

from ....execution.evidence import Evidence
from ...boundary import Around
from ...watch.settings import Readers, Settings
from ..base import Job

# A model, or a compiled function, is looked at in this many of its calls.
LOOKS = 4
# A job whose model has not shown by then has none that can be looked at.
_MOST_CALLS = 300


class Inspector:
    """Of one framework that the job has imported. It reads, and changes nothing."""

    TASK = "note the job's settings and look at its first steps"

    def __init__(self, job: Job, settings: Settings) -> None:
        self.job, self.settings = job, settings
        self.times_ns: list[tuple[int, int]] = []
        """The stretches of the loop's time that were spent on looking."""
        self.early = ExitStack()
        """Takes away the hooks that look at the first steps."""
        self._calls = Counter[int]()

    def hook(self, undo: ExitStack) -> None:
        raise NotImplementedError

    def report(self, evidence: Evidence) -> None:
        """What takes time is worked out only here, once the profiler has stopped."""

    def patch(self, undo: ExitStack, target: str, hook: Callable[..., Around]) -> None:
        undo.callback(self.job.boundary.patch(self.TASK, target, hook))

    def follow(self, undo: ExitStack, readers: Readers, *setters: str) -> None:
        """Some settings, and the functions through which a job changes them."""

        def setting(*_: object, **__: object) -> Around:
            yield
            self.settings.changed(readers)

        self.settings.follow(readers)
        for target in setters:
            self.patch(undo, target, setting)

    @property
    def is_due(self) -> bool:
        return self.job.window.is_open and get_ident() == self.job.window.thread

    def is_early_call(self, function: object) -> bool:
        if not self.is_due:
            return False
        self._calls[id(function)] += 1
        if self._calls.total() >= _MOST_CALLS:
            self.early.close()
        return self._calls[id(function)] <= LOOKS

    @contextmanager
    def looking(self) -> Iterator[None]:
        start_ns = perf_counter_ns()
        try:
            yield
        finally:
            self.times_ns.append((start_ns, perf_counter_ns()))


def free_host_bytes() -> int:
    """Within the limits of the process and of its container."""
    free = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):
        most, used = (
            int(Path(f"/sys/fs/cgroup/memory.{e}").read_text()) for e in ("max", "current")
        )
        free.append(most - used)
    if sys.platform == "linux":
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return max(min(free), 0)
