"""What a DataLoader's workers did, and the loop's waits for them, as events."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....export.trace_event import Event
from ....frameworks import pytorch
from ....frameworks import recorders as names
from ....trace.notices import Notices
from ...output.own_events import BATCHES_TID, Clock, naming
from ...output.span_log import span_events
from ...watch import line_events
from .call_tracer import MAX_CALLS
from .in_worker import Fetch
from .loaders import Wait

# Each process numbers its spans by itself, and a file's ids have to be distinct.
_IDS_FOR_EACH = 2**32


def wait_events(clock: Clock, waits: list[Wait]) -> Iterator[Event]:
    pid, cores = os.getpid(), usable_cores()
    for wait in waits:
        yield clock.event(
            "wait for worker",
            names.WORKER_WAIT,
            pid,
            BATCHES_TID,
            wait.start_ns,
            wait.end_ns,
            batch=wait.batch,
            loader=wait.loader,
            num_workers=wait.workers,
            cores=cores,
            loop_cpu_us=wait.loop_cpu_ns / 1000,
        )


def start_events(clock: Clock, starts_ns: list[tuple[int, int]]) -> Iterator[Event]:
    for each in starts_ns:
        yield clock.event("start workers", names.WORKERS_START, os.getpid(), BATCHES_TID, *each)


def fetch_events(clock: Clock, fetches: list[Fetch], notices: Notices) -> Iterator[Event]:
    by_process: dict[tuple[int, int], list[Fetch]] = {}
    for fetch in fetches:
        by_process.setdefault((fetch.worker, fetch.pid), []).append(fetch)
    for number, ((worker, pid), own) in enumerate(sorted(by_process.items()), 1):
        yield naming("process", f"DataLoader worker {worker}", pid)
        yield naming("thread", "Fetches", pid, pid)
        marks: list[Any] = []
        for fetch in own:
            yield from _of_fetch(clock, fetch)
            marks += fetch.marks
        yield from _lines(clock, pid, own)
        yield from span_events(marks, pid, number * _IDS_FOR_EACH, clock, own[-1].end_ns, notices)
    notices.add(
        "short_worker_calls",
        sum(fetch.dropped_calls for fetch in fetches),
        f"A worker keeps the {MAX_CALLS:,} longest Python calls of each batch. Shorter ones count "
        "as their callers' own time.",
    )


def _lines(clock: Clock, pid: int, fetches: list[Fetch]) -> Iterator[Event]:
    threads: dict[tuple[int, str], list[line_events.Named]] = {}
    for lines in filter(None, (each.lines for each in fetches)):
        for thread, named in lines.threads.items():
            threads.setdefault(thread, []).extend(named)
    for thread, named in threads.items():
        yield from line_events.of_thread(clock, pid, *thread, named)


def _of_fetch(clock: Clock, fetch: Fetch) -> Iterator[Event]:
    pid, (category,) = fetch.pid, pytorch.NAMES.python_calls
    yield clock.event(
        "fetch batch",
        names.WORKER_FETCH,
        pid,
        pid,
        fetch.start_ns,
        fetch.end_ns,
        batch=fetch.batch,
        is_first=int(fetch.is_first),
        cpu_us=fetch.cpu_ns / 1000,
        queued_us=fetch.queued_ns / 1000,
        tracer_us=fetch.tracer_ns / 1000,
    )
    for start_ns, took_ns, tracer_ns, name in fetch.calls:
        args = {"tracer_us": tracer_ns / 1000} if tracer_ns else {}
        yield clock.event(name, category, pid, pid, start_ns, start_ns + took_ns, **args)


def usable_cores() -> float:
    """This process's share of the machine, which a container's quota and other ranks limit."""
    machine = os.cpu_count() or 1
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    shared, ranks = float(machine), os.environ.get("LOCAL_WORLD_SIZE", "")
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        # With no quota, the file is absent or says "max" or -1.
        with suppress(OSError, ValueError):
            words = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split()
            quota_us, period_us = map(int, words)
            shared = min(shared, quota_us / period_us) if quota_us > 0 else shared
    return min(own, shared / max(int(ranks) if ranks.isdecimal() else 1, 1))
