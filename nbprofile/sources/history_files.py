"""The history of a whole block, which a recording keeps beside the files of its traced steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from ..errors import ProfileError, opening
from ..formats import trace_event
from ..frameworks import recorders
from ..trace.arrays import Array, Interner, ints
from ..trace.model import MAX_TIME_PS, Trace
from ..trace.notices import Notices
from .files import File

ENDING = ".history.json"
# Where `otherData` holds `Facts`.
FACTS_KEY = "history"
_MAX_NS = 4 * (MAX_TIME_PS // 1000) - 1
_Count = Annotated[int, msgspec.Meta(ge=0, le=_MAX_NS)]
_Time = Annotated[float, msgspec.Meta(ge=0, le=_MAX_NS // 1000)]


class Rows(msgspec.Struct):
    """The arguments of a run of steps. Times count from the file's `baseTimeNanoseconds`."""

    step: list[_Count] = []
    start_ns: list[_Count] = []
    duration_ns: list[_Count] = []
    gc_ns: list[_Count] = []
    core_wait_ns: list[_Count] = []
    gil_wait_ns: list[_Count] = []
    rss_bytes: list[_Count] = []


class Facts(msgspec.Struct):
    is_by_time: bool
    """No steps were counted, and the rows are slices of time."""
    thread: int
    source: dict[str, dict[str, str]]
    has_framework: bool = False


class _Event(msgspec.Struct, gc=False):
    ph: str
    name: str
    cat: str = ""
    pid: int = 0
    tid: int = 0
    ts: _Time = 0
    dur: _Time = 0
    args: msgspec.Raw = msgspec.Raw(b"{}")


class _OtherData(msgspec.Struct):
    is_final: bool
    history: Facts
    notices: list[tuple[str, int, str]]


class _Document(msgspec.Struct, rename="camel"):
    base_time_nanoseconds: int
    other_data: _OtherData
    trace_events: list[_Event]


class Stretches(NamedTuple):
    start_ns: Array
    end_ns: Array


@dataclass(eq=False)
class Stored:
    """Times count from `epoch_ns`, so it holds wherever its host's trace is made to begin."""

    epoch_ns: int
    facts: Facts
    rows: dict[str, Array]
    """By the names of `Rows`."""
    traced: Stretches
    folds: Stretches
    lines: Stretches
    """The lines and callees of all folds, in order and outermost first."""
    entry: Array
    """For each of those, its position in `entries`."""
    entries: list[tuple[str, str]]
    """Categories and names."""


def is_history(file: File) -> bool:
    return file.name.removesuffix(".gz").endswith(ENDING)


def attach(trace: Trace, file: File, host: str) -> None:
    """To the trace's first host or, where it has none, to one of this name."""
    _attach(trace, *_decode(file), [*trace.hosts, host][0])


def read_alone(file: File, host: str) -> Trace:
    """Where the trace is missing, the folds' lines stand for it."""
    document, stored, notices = _decode(file)
    shown: tuple[str, ...] = (*recorders.LINES, recorders.CALLEE)
    if not any(event.cat in shown for event in document.trace_events):
        shown = (recorders.STEP_ROWS,)
    events = [
        event if event.ph == "M" else msgspec.structs.replace(event, args=msgspec.Raw(b"{}"))
        for event in document.trace_events
        if event.ph == "M" or event.cat in shown
    ]
    content = {"baseTimeNanoseconds": document.base_time_nanoseconds, "traceEvents": events}
    with opening(file.path):
        trace = trace_event.read(msgspec.json.encode(content), host)
        if not len(trace):
            raise ProfileError("it holds no events. The job ended as soon as it had begun.")
    facts = document.other_data.history
    trace.properties[host, recorders.RECORDING] = {"thread": facts.thread, "source": facts.source}
    trace.notices.add(
        recorders.ONLY_HISTORY_NOTICE,
        1,
        "The run has its history and lines, but no trace, and so no ops. The timeline shows how "
        "long each line took in each stretch, and not their order.",
    )
    _attach(trace, document, stored, notices, host)
    return trace


def _decode(file: File) -> tuple[_Document, Stored, Notices]:
    notices = Notices()
    with opening(file.path):
        try:
            document = msgspec.json.decode(file.read(notices), type=_Document)
            return document, _stored(document), notices
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise ProfileError("it is empty, cut short or overwritten. Copy it again.") from None


def _attach(trace: Trace, document: _Document, stored: Stored, notices: Notices, host: str) -> None:
    trace.properties[host, recorders.HISTORY] = {"stored": stored}
    # The files of spans have those that were known when they were written.
    known = {notice.kind for notice in trace.notices}
    for notice in document.other_data.notices:
        if notice[0] not in known:
            notices.add(*notice)
    if not document.other_data.is_final:
        notices.add(
            "job_unfinished",
            1,
            "The recording has not ended: the job was killed, as for lack of memory, or is still "
            "running. Its last seconds are missing, and so is any trace that was under way.",
        )
    trace.notices.extend(notices)


def _stored(document: _Document) -> Stored:
    def of(*categories: str) -> list[_Event]:
        return [event for event in document.trace_events if event.cat in categories]

    lines, entries = of(*recorders.LINES, recorders.CALLEE), Interner[tuple[str, str]]()
    entry = ints([entries[event.cat, event.name] for event in lines])
    return Stored(
        document.base_time_nanoseconds,
        document.other_data.history,
        _rows(of(recorders.STEP_ROWS)),
        _stretches(of(recorders.TRACED)),
        _stretches(of(recorders.FOLD)),
        _stretches(lines),
        entry,
        list(entries),
    )


def _rows(events: list[_Event]) -> dict[str, Array]:
    names, table = Rows.__struct_fields__, bytearray()
    for event in events:
        table += ints(
            msgspec.structs.astuple(msgspec.json.decode(event.args, type=Rows))
        ).T.tobytes()
    return dict(zip(names, np.frombuffer(table, np.int64).reshape(-1, len(names)).T, strict=True))


def _stretches(events: list[_Event]) -> Stretches:
    start_ns = ints([round(event.ts * 1000) for event in events])
    return Stretches(start_ns, start_ns + ints([round(event.dur * 1000) for event in events]))
