"""The half of a recording that runs in a DataLoader's worker.

The loop sends each task's indices wrapped in a `Task`. Unpickling it calls `arrive` in the worker,
however and whenever that was started, and the fetch that follows is timed. So a worker keeps
nothing of ours from one task to the next but the sampler, which ends itself with the window.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from time import perf_counter_ns, process_time_ns
from typing import Any, NamedTuple

from ....trace.notices import Notice, Notices
from ... import spans
from ...boundary import Around, Boundary, Undo
from .call_tracer import Call, CallTracer
from .worker_lines import Lines, WorkerLines

TASK = "follow the DataLoader's workers"
_FETCHERS = (
    "torch.utils.data._utils.fetch:_MapDatasetFetcher.fetch",
    "torch.utils.data._utils.fetch:_IterableDatasetFetcher.fetch",
)
_armed: list[Undo] = []
_boundary = Boundary()
_sampling: list[WorkerLines] = []


class Order(NamedTuple):
    batch: int
    """A number that no other batch of the recording has."""
    folder: str
    stacks: bool
    is_first: bool
    """Whether it is the first of an epoch that its worker gets."""


class Thread(NamedTuple):
    name: str
    native_id: int


class Fetch(NamedTuple):
    batch: int
    pid: int
    worker: int
    is_first: bool
    start_ns: int
    end_ns: int
    cpu_ns: int
    queued_ns: int
    """Ready to run, but with no core free."""
    tracer_ns: int
    calls: list[Call]
    dropped_calls: int
    marks: list[Any]
    """Those of spans, as `spans` logs them."""
    lines: Lines | None


class Task:
    def __init__(self, indices: object, order: Order) -> None:
        self._parts = indices, order

    def __reduce__(self) -> tuple[Any, ...]:
        return arrive, self._parts


def arrive(indices: object, order: Order) -> object:
    with _boundary.guard(TASK):
        _arm(order)
    with _boundary.guard(TASK):
        # Those of this task so far, and of the fetch before it.
        failures, _boundary.notices = _boundary.notices, Notices()
        for notice in failures:
            _send(order, notice)
    return indices


def _arm(order: Order) -> None:
    _disarm()
    # Tasks that were queued when the recording ended are no longer wanted.
    if os.path.isdir(order.folder):
        hook = partial(_fetching, order)
        _armed.extend(_boundary.patch(TASK, target, hook) for target in _FETCHERS)


def _disarm() -> None:
    while _armed:
        _armed.pop()()


def _fetching(order: Order, *_: object) -> Around:
    _disarm()
    tracer, marks = CallTracer(), list[Any]()
    with _boundary.guard(TASK):
        _sample(order.folder)
    queued_ns, cpu_ns, start_ns = _queued_ns(), process_time_ns(), perf_counter_ns()
    spans.log_to(marks)
    try:
        with tracer if order.stacks else nullcontext():
            yield
    finally:
        spans.log_to(None)
        calls, tracer_ns = tracer.calls(), tracer.overhead_ns
        end_ns, lines = perf_counter_ns(), None
        cpu_ns, queued_ns = process_time_ns() - cpu_ns, _queued_ns() - queued_ns
        with _boundary.guard(TASK):
            lines = _sampling[0].take(start_ns, end_ns) if _sampling else None
        fetch = Fetch(
            order.batch,
            os.getpid(),
            sys.modules["torch.utils.data"].get_worker_info().id,
            order.is_first,
            start_ns,
            end_ns,
            cpu_ns,
            queued_ns,
            tracer_ns,
            calls,
            tracer.dropped,
            _portable(marks),
            lines,
        )
        # Before the batch is handed over, so that it is there for any batch that the loop has had.
        _send(order, fetch)


def _sample(folder: str) -> None:
    if _sampling and not _sampling[0].serves(folder):
        _sampling.pop().stop()
    if not _sampling:
        _sampling.append(WorkerLines(_boundary, folder))


def _send(order: Order, record: Fetch | Notice) -> None:
    with suppress(OSError), open(os.path.join(order.folder, str(os.getpid())), "ab") as file:
        pickle.dump(record, file)


def _queued_ns() -> int:
    """Only Linux tells."""
    try:
        with open("/proc/thread-self/schedstat") as file:
            return int(file.read().split()[1])
    except OSError:
        return 0


def _portable(marks: list[Any]) -> list[Any]:
    """Without the user's own objects, which another process may be unable to rebuild."""
    if not marks:
        return marks
    from ...output.span_values import plain

    found: list[Any] = []
    for serial, kind, time_ns, thread, name, args in spans.each_mark(marks):
        name, args = plain(name, args or {})
        found += serial, kind, time_ns, Thread(thread.name, thread.native_id), name, args
    return found


def read_fetches(folder: Path, notices: Notices) -> Iterator[Fetch]:
    for path in sorted(folder.iterdir()):
        # A worker may have been in the middle of its last one.
        with path.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
            while True:
                if isinstance(record := pickle.load(file), Fetch):
                    yield record
                else:
                    notices.add(*record)
