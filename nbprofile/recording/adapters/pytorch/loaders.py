"""The half of a recording that follows a DataLoader's workers from the loop's process."""

from __future__ import annotations

import itertools
import multiprocessing.queues
import shutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from threading import get_ident
from time import perf_counter_ns, thread_time_ns
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ...boundary import Around
from ..base import Job
from .in_worker import TASK, Fetch, Order, Task, read_fetches

# By module: the iterators that hand tasks to workers. The second began as a copy of the first.
_ITERATORS = {
    "torch.utils.data.dataloader": "_MultiProcessingDataLoaderIter",
    "torchdata.stateful_dataloader.stateful_dataloader": "_StatefulMultiProcessingDataLoaderIter",
}
_FOLDER = "workers"
_MOST_UNWEIGHED, _BYTES_FOR_EVENT = 8, 40


class Wait(NamedTuple):
    batch: int
    """-1 for one that was ordered before the recording began."""
    loader: int
    workers: int
    start_ns: int
    end_ns: int
    loop_cpu_ns: int
    """What the loop's thread had used by then."""


@dataclass
class _Pass:
    """One of a loader's iterators."""

    batches: dict[int, int] = field(default_factory=dict)
    """By the iterator's own number for a task."""
    received: object = None


class WorkerLog:
    TASK = TASK

    def __init__(self, job: Job) -> None:
        self._job, self._window = job, job.window
        self._passes = WeakKeyDictionary[Any, _Pass]()
        self._next_batch = itertools.count().__next__
        self._loaders: dict[int, int] = {}
        self._waits: list[Wait] = []
        self._starts: list[tuple[int, int]] = []
        self._noted = self._unweighed = 0
        self._followed = set[str]()

    def hook(self, undo: ExitStack) -> None:
        self._undo = undo.enter_context(ExitStack())
        self._follow_imported()
        self._patch("torch.utils.data.dataloader:_BaseDataLoaderIter.__init__", self._beginning)
        self._patch("torch.utils.data.dataloader:DataLoader._get_iterator", self._starting)

    def _patch(self, target: str, hook: Any) -> None:
        self._undo.callback(self._job.boundary.patch(TASK, target, hook))

    def _follow_imported(self) -> None:
        hooks = {
            "_next_index": self._ordering,
            "_get_data": self._receiving,
            "_next_data": self._waiting,
        }
        for module in set(filter(sys.modules.get, _ITERATORS)) - self._followed:
            self._followed.add(module)
            for name, hook in hooks.items():
                self._patch(f"{module}:{_ITERATORS[module]}.{name}", hook)

    def _beginning(self, *_: object, **__: object) -> Around:
        self._follow_imported()
        yield

    def _starting(self, loader: Any) -> Around:
        start_ns = perf_counter_ns()
        yield
        if loader.num_workers and self._window.is_open and get_ident() == self._window.thread:
            self._starts.append((start_ns, perf_counter_ns()))

    def _pass(self, iterator: Any) -> _Pass:
        return self._passes.setdefault(iterator, _Pass())

    def _ordering(self, iterator: Any) -> Around:
        indices, window = (yield), self._window
        # The window's first batches are ordered this many batches before it opens.
        ahead = iterator._prefetch_factor * iterator._num_workers
        if not window.is_open and (window.has_passed or window.number + ahead < window.skip):
            return None
        # Only pickling turns a task back into its indices. So no subclass may get to see it, and
        # no worker that is a thread.
        caller = sys._getframe(2)
        if caller.f_globals.get("__name__") not in _ITERATORS or not _has_processes(iterator):
            return None
        folder, stacks = str(self._job.scratch.folder(_FOLDER)), self._job.options.stacks
        self._unweighed += 1
        is_first = iterator._send_idx < iterator._num_workers
        batch = self._pass(iterator).batches[iterator._send_idx] = self._next_batch()
        return Task(indices, Order(batch, folder, stacks, is_first))

    def _receiving(self, iterator: Any) -> Around:
        self._pass(iterator).received = (yield)[0]

    def _waiting(self, iterator: Any) -> Around:
        start_ns = perf_counter_ns()
        yield
        own, is_in_order = self._pass(iterator), getattr(iterator, "_in_order", True)
        batch = own.batches.pop(iterator._rcvd_idx - 1 if is_in_order else own.received, -1)  # type: ignore[arg-type]
        if self._window.is_open and get_ident() == self._window.thread:
            loader = self._loaders.setdefault(id(iterator._dataset), len(self._loaders))
            times_ns = start_ns, perf_counter_ns(), thread_time_ns()
            self._waits.append(Wait(batch, loader, iterator._num_workers, *times_ns))

    def held_events(self) -> int:
        """With Python's calls or its lines, a fetch may be thousands, so its files are weighed."""
        if self._unweighed >= _MOST_UNWEIGHED:
            files = self._job.scratch.folder(_FOLDER).iterdir()
            self._noted = sum(each.stat().st_size for each in files) // _BYTES_FOR_EVENT
            self._unweighed = 0
        return len(self._waits) + self._noted

    def waits_within(self, times_ns: range) -> list[Wait]:
        return [wait for wait in self._waits if wait.start_ns in times_ns]

    def starts_within(self, times_ns: range) -> list[tuple[int, int]]:
        return [each for each in self._starts if each[0] in times_ns]

    def fetches(self, since_ns: int) -> list[Fetch]:
        """Those that ran since then or were waited for. Workers record no more of the window."""
        awaited, notices = {wait.batch for wait in self._waits} - {-1}, self._job.boundary.notices
        folder = self._job.scratch.folder(_FOLDER)
        made = read_fetches(closed := folder.rename(folder.with_suffix(".closed")), notices)
        found = [each for each in made if each.end_ns > since_ns or each.batch in awaited]
        self._waits, self._starts, self._noted, self._unweighed = [], [], 0, 0
        shutil.rmtree(closed)
        notices.add(
            "lost_worker_batches",
            len(awaited - {each.batch for each in found}),
            "Workers could not note how they made some batches. Check that the temporary folder "
            "has room, and that nothing empties it.",
        )
        return found


def _has_processes(iterator: Any) -> bool:
    return all(isinstance(each, BaseProcess) for each in iterator._workers) and all(
        isinstance(each, multiprocessing.queues.Queue) for each in iterator._index_queues
    )
