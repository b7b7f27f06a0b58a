"""Decoding every JSON event, of any phase, into columns."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from ...trace.arrays import Array, Interner, joined
from ...trace.notices import Notices
from . import times
from .args import ArgTexts

_BATCH_EVENTS = 4096
_Label = str | int | float | None
# The phases that carry an id.
_KEYED_PHASES = frozenset("bneSTpFstfC")
_LABELS = attrgetter("ph", "name", "cat", "pid", "tid")
_BIND_ID = attrgetter("bind_id")
_PART_TYPES = (np.int32, np.int64, np.int32, np.float64, np.int32, bool)


class _Id2(msgspec.Struct, gc=False):
    local: _Label = None
    global_: _Label = msgspec.field(default=None, name="global")


class Event(msgspec.Struct, gc=False):
    ph: str = ""
    name: _Label = ""
    cat: _Label = ""
    pid: _Label = 0
    tid: _Label = 0
    ts: msgspec.Raw = msgspec.Raw(times.ABSENT)
    dur: float | None = math.nan
    tdur: float | None = None
    args: msgspec.Raw = msgspec.Raw(b"{}")
    id: _Label = None
    id2: _Id2 | None = None
    scope: _Label = None
    bp: _Label = None
    bind_id: _Label = None
    flow_in: bool | None = None
    flow_out: bool | None = None


# Not strict, so that numbers written as strings are read.
_EVENTS = msgspec.json.Decoder(list[Event], strict=False)
_EVENT = msgspec.json.Decoder(Event, strict=False)


@dataclass
class Labels:
    """A column of repeated values, each as text: pid 7 and pid "7" are one process."""

    code: Array
    texts: list[str]

    def at(self, row: int) -> str:
        return self.texts[self.code[row]]

    def where(self, test: Callable[[str], object]) -> Array:
        """Which records have a text that passes the test."""
        passes = np.array([bool(test(text)) for text in self.texts], bool)
        return passes.take(self.code) if passes.any() else np.zeros(len(self.code), bool)

    def among(self, texts: Collection[str]) -> Array:
        return self.where(texts.__contains__)


@dataclass
class Records:
    phase: Labels
    name: Labels
    category: Labels
    pid: Labels
    tid: Labels
    whole_us: Array
    fraction_ps: Array
    duration_us: Array
    """NaN where none is given."""
    key: Labels
    """The id that ties async events, flows or counters together, with its scope."""
    binds_enclosing: Array
    """The flow ends that belong to the event around them rather than to the next one."""
    bound_flows: list[tuple[int, str, bool, bool]]
    """For events that carry a flow themselves: the row, the flow's id, and whether in and out."""
    args: ArgTexts


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _key(event: Event) -> str:
    if event.id2 is None:
        id_ = _text(event.id)
    elif event.id2.local is None:
        id_ = _text(event.id2.global_)
    else:
        id_ = f"{_text(event.id2.local)} in {_text(event.pid)}"
    return id_ if event.scope is None else f"{event.scope}:{id_}"


def decode_slice(text: bytes) -> list[Event] | None:
    """A JSON array of events, or None if anything in it needs a closer look."""
    try:
        if not text.isascii():
            text.decode()
        return _EVENTS.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def decode_each(texts: list[Any], notices: Notices) -> Iterator[list[Event]]:
    """Batches of events from each one's JSON. A bad one never costs the others."""
    for first in range(0, len(texts), _BATCH_EVENTS):
        batch = texts[first : first + _BATCH_EVENTS]
        yield decode_slice(b"[%b]" % b",".join(batch)) or [_decode_one(t, notices) for t in batch]


def _decode_one(text: Any, notices: Notices) -> Event:
    """Decode an event, doing without those of its fields that have an impossible type."""
    try:
        return _EVENT.decode(text)
    except (msgspec.DecodeError, RecursionError):
        pass
    try:
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        notices.add("unreadable_events", 1, "Events could not be read and were left out.")
        return Event()
    event = Event()
    for name in fields.keys() & set(Event.__struct_fields__):
        try:
            alone = _EVENT.decode(b"{%b:%b}" % (json.dumps(name).encode(), bytes(fields[name])))
        except (msgspec.DecodeError, RecursionError):
            notices.add("unreadable_fields", 1, "Fields of events had the wrong type: ignored.")
        else:
            setattr(event, name, getattr(alone, name))
    return event


class Columns:
    """Gathers batches of events into `Records`."""

    def __init__(self) -> None:
        # One lookup for each event serves five columns, because few combinations occur.
        self._sorts = Interner[tuple[Any, ...]]()
        self._phases, self._is_keyed = np.zeros(0, "U2"), np.zeros(0, bool)
        self._keys = Interner[str]({"": 0})
        self._parts: list[list[Array]] = [[] for _ in _PART_TYPES]
        self._bound_flows: list[tuple[int, str, bool, bool]] = []
        self._args = ArgTexts()

    def add(self, events: list[Event]) -> None:
        size = len(events)
        sort = np.fromiter(map(self._sorts.__getitem__, map(_LABELS, events)), np.int32, size)
        if added := len(self._sorts) - len(self._phases):
            phases = [ph[:2] for ph, *_ in islice(reversed(self._sorts), added)][::-1]
            self._phases = np.append(self._phases, phases)
            self._is_keyed = np.append(self._is_keyed, [ph in _KEYED_PHASES for ph in phases])
        whole_us, fraction_ps = times.parse([event.ts for event in events])
        duration_us = np.array([event.dur for event in events], np.float64)
        rows = np.flatnonzero(np.isnan(duration_us))
        rows = rows[self._phases[sort[rows]] == "X"]
        duration_us[rows] = [events[row].tdur for row in rows.tolist()]
        key, binds_enclosing = np.zeros(size, np.int32), np.zeros(size, bool)
        rows = np.flatnonzero(self._is_keyed[sort])
        keyed = [events[row] for row in rows.tolist()]
        key[rows] = [self._keys[_key(event)] for event in keyed]
        binds_enclosing[rows] = [event.bp == "e" for event in keyed]
        if any(map(_BIND_ID, events)):
            self._bound_flows += [
                (row, _text(event.bind_id), bool(event.flow_in), bool(event.flow_out))
                for row, event in enumerate(events, len(self._args))
                if event.bind_id
            ]
        self._args.append([event.args for event in events])
        columns: tuple[Array, ...] = sort, whole_us, fraction_ps, duration_us, key, binds_enclosing
        for parts, column in zip(self._parts, columns, strict=True):
            parts.append(column)

    def finish(self) -> Records:
        sort, whole_us, fraction_ps, duration_us, key, binds_enclosing = (
            joined(self._parts.pop(0), dtype) for dtype in _PART_TYPES
        )

        def labels(field: int) -> Labels:
            texts = Interner[str]()
            recode = np.array([texts[_text(each[field])] for each in self._sorts], np.int32)
            return Labels(recode.take(sort), list(texts))

        phase, name, category, pid, tid = map(labels, range(5))
        return Records(
            phase,
            name,
            category,
            pid,
            tid,
            whole_us,
            fraction_ps,
            duration_us,
            Labels(key, list(self._keys)),
            binds_enclosing,
            self._bound_flows,
            self._args,
        )
