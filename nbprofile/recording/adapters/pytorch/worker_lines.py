"""The lines of a DataLoader's worker, which are sampled for as long as they are wanted."""

from __future__ import annotations

import os
from typing import NamedTuple

from ...boundary import Boundary
from ...watch.line_events import Named
from ...watch.sampler import Sampler


class Lines(NamedTuple):
    """Those of one fetch."""

    threads: dict[tuple[int, str], list[Named]]
    """By each one's native id and name."""
    source: dict[str, dict[str, str]]


class WorkerLines:
    """One sampler serves all of a window's fetches, since many are shorter than its start."""

    def __init__(self, boundary: Boundary, folder: str) -> None:
        self.folder, self._pid = folder, os.getpid()
        self._sampler = Sampler(boundary, self._tick)
        self._sampler.start(is_exact=False)
        self._is_over = False

    def serves(self, folder: str) -> bool:
        return not self._is_over and (folder, os.getpid()) == (self.folder, self._pid)

    def _tick(self) -> None:
        self._sampler.take_pauses()
        if not os.path.isdir(self.folder):
            self.stop()

    def stop(self) -> None:
        self._is_over = True
        self._sampler.stop()

    def take(self, start_ns: int, end_ns: int) -> Lines:
        sampler, threads = self._sampler, dict[tuple[int, str], list[Named]]()
        taken = sampler.take().within(start_ns, end_ns)
        for thread, *times_ns, stack in zip(*(each.tolist() for each in taken), strict=True):
            own = threads.setdefault((thread, sampler.thread_names[thread]), [])
            own.append((times_ns[0], times_ns[1], sampler.stacks.named(stack)))
        return Lines(threads, sampler.stacks.source(taken.stack.tolist()))
