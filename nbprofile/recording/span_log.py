"""The marks that spans left during one recording, as Trace Event JSON."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from ..trace.notices import Notices
from . import spans
from .spans import END, MARK_SIZE, START

_PROCESS, _CATEGORY = "Spans", "span"


class _Record(msgspec.Struct, gc=False):
    ph: str
    name: str
    cat: str
    id: int
    pid: int
    tid: int
    ts: float
    args: dict[str, Any]


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.bool_ | np.number) else _described(value)


def _described(value: object) -> str:
    try:
        return str(value).encode(errors="replace").decode()
    # The user's own `__str__` must not cost them the recording.
    except Exception:
        return f"<{type(value).__name__}>"


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def _encoded(record: _Record) -> bytes:
    try:
        return _ENCODER.encode(record)
    except (TypeError, ValueError, OverflowError, RecursionError):
        record.name = _described(record.name)
        record.args = {
            _described(key): value if isinstance(value, int | float) else _described(value)
            for key, value in record.args.items()
        }
        return _ENCODER.encode(record)


def _clocks() -> tuple[int, int]:
    """One moment by the spans' steady clock and by the time of day, which the frameworks use."""
    readings = [(time.perf_counter_ns(), time.time_ns(), time.perf_counter_ns()) for _ in range(9)]
    before, epoch_ns, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return (before + after) // 2, epoch_ns


class SpanLog:
    def __init__(self) -> None:
        self._marks: list[Any] = []
        self._began_ns, self._epoch_ns = _clocks()
        self._stopped_ns = self._began_ns

    def start(self) -> None:
        spans.log_to(self._marks)

    def stop(self) -> None:
        spans.log_to(None)
        # A copy, since a thread that is in the middle of a mark may yet add it.
        self._marks = self._marks.copy()
        self._stopped_ns = time.perf_counter_ns()

    def __bool__(self) -> bool:
        return bool(self._marks)

    def to_json(self, notices: Notices) -> bytes:
        """Nestable async events, the one kind that may begin and end on different threads."""
        process = {"ph": "M", "name": "process_name", "pid": os.getpid(), "tid": 0}
        events = [_ENCODER.encode(process | {"args": {"name": _PROCESS}})]
        events += map(_encoded, self._records(notices))
        document = {
            "baseTimeNanoseconds": self._epoch_ns,
            "traceEvents": msgspec.Raw(b"[\n%b\n]" % b",\n".join(events)),
            "otherData": {"notices": list(notices)},
        }
        return _ENCODER.encode(document)

    def _records(self, notices: Notices) -> Iterator[_Record]:
        pid = os.getpid()

        def record(phase: str, name: str, serial: int, ns: int, thread: Any, args: Any) -> _Record:
            time_us = (ns - self._began_ns) / 1000
            return _Record(phase, name, _CATEGORY, serial, pid, thread.native_id, time_us, args)

        # For each open span, the thread that last marked it, and its own name and its step's.
        open_: dict[int, tuple[Any, list[str]]] = {}
        ignored = 0
        marks = zip(*[iter(self._marks)] * MARK_SIZE, strict=True)
        # Threads that race can log in another order than they read the clock.
        for serial, kind, ns, thread, name, args in sorted(marks, key=lambda mark: mark[2]):
            if (serial in open_) == (kind == START):
                ignored += 1
                continue
            names = open_.pop(serial)[1] if kind != START else []
            while len(names) > (0 if kind == END else 1):
                yield record("e", names.pop(), serial, ns, thread, {"end_thread": thread.name})
            if kind != END:
                names.append(name if type(name) is str else _described(name))
                open_[serial] = thread, names
                args = {"thread": thread.name, **(args or {})}
                yield record("b", names[-1], serial, ns, thread, args)
        for serial, (thread, names) in open_.items():
            for name in reversed(names):
                yield record("e", name, serial, self._stopped_ns, thread, {"unfinished": True})
        notices.add(
            "unfinished_spans",
            len(open_),
            "Spans had not ended when the recording did. They run to its end, and have the "
            "argument `unfinished`.",
        )
        notices.add(
            "ignored_span_calls",
            ignored,
            "Calls were ignored because they started a span that was open, stepped one that was "
            "not, or belong to one that began before the recording.",
        )
