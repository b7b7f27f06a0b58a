"""What a recording saw for itself, beside the framework's profiler, as Trace Event JSON."""

from __future__ import annotations

import io
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...export.trace_event import Event
from ...frameworks import recorders as names
from ...trace.notices import Notices
from ..step_window import Step
from .span_values import ENCODER, UNENCODABLE, as_text, described

_PROCESS = "Spans"
# No real thread has so low an id.
_STEPS_TID, BATCHES_TID = 1, 2


class Clock:
    """Ties the steady clock, which all processes share, to the time of day of the frameworks."""

    def __init__(self) -> None:
        now, steady = time.time_ns, time.perf_counter_ns
        readings = [(steady(), now(), steady()) for _ in range(9)]
        before, self.epoch_ns, after = min(readings, key=lambda reading: reading[2] - reading[0])
        self.began_ns = (before + after) // 2

    def us(self, steady_ns: int) -> float:
        return (steady_ns - self.began_ns) / 1000

    def time_of_day_ns(self, steady_ns: int) -> int:
        return self.epoch_ns + steady_ns - self.began_ns

    def event(
        self, name: str, category: str, pid: int, tid: int, start_ns: int, end_ns: int, **args: Any
    ) -> Event:
        duration_us = (end_ns - start_ns) / 1000
        return Event(
            "X", name, category, pid, tid, self.us(start_ns), duration_us, args=args or None
        )


def naming(kind: str, name: str, pid: int, tid: int = 0) -> Event:
    return Event("M", f"{kind}_name", "", pid, tid, 0, args={"name": name})


def loop_events(
    clock: Clock, steps: list[Step], batch_times_ns: Sequence[int], traced: range
) -> Iterator[Event]:
    pid = os.getpid()
    yield naming("process", _PROCESS, pid)
    yield naming("thread", "Loop steps", pid, _STEPS_TID)
    yield naming("thread", "Batches", pid, BATCHES_TID)
    for number, start_ns, end_ns, unfinished in (each for each in steps if each.is_within(traced)):
        args = {"step_num": number} | ({names.UNFINISHED_KEY: True} if unfinished else {})
        yield clock.event(f"Step {number}", names.STEP, pid, _STEPS_TID, start_ns, end_ns, **args)
    for start_ns, end_ns in zip(batch_times_ns[::2], batch_times_ns[1::2], strict=True):
        if start_ns in traced:
            yield clock.event("next batch", names.NEXT_BATCH, pid, BATCHES_TID, start_ns, end_ns)


def _encoded(event: Event | bytes) -> bytes:
    if isinstance(event, bytes):
        return event
    try:
        return ENCODER.encode(event)
    except UNENCODABLE:
        event.name, event.args = described(event.name), as_text(event.args or {})
        return ENCODER.encode(event)


def encoded_all(events: Iterable[Event | bytes]) -> bytes:
    """Any of them may be encoded already. A list of the parts would take twice their room."""
    whole = io.BytesIO()
    for part in map(_encoded, events):
        whole.write(b",\n%b" % part if whole.tell() else part)
    return whole.getvalue()


def document(
    clock: Clock, events: Iterable[Event | bytes], notices: Notices, **facts: object
) -> bytes:
    """Going through the events may add to `notices`. `facts` come first, to be read cheaply."""
    listed = encoded_all(events)
    other = ENCODER.encode({**facts, "notices": list(notices)})
    head = b'{"baseTimeNanoseconds":%d,"otherData":%b,"traceEvents":[\n' % (clock.epoch_ns, other)
    return b"".join([head, listed, b"\n]}"])
