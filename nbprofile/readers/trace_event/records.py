"""Decoding every JSON event, of any phase, into columns."""

from __future__ import annotations

import json
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from ...trace.arrays import Array, Interner, joined
from ...trace.notices import Notices
from . import times
from .args import ArgTexts

# Small enough that a batch's objects stay in the processor's cache.
_BATCH_EVENTS = 4096
_Label = str | int | float | None
# The phases that carry an id.
_KEYED_PHASES = frozenset("bneSTpFstfC")


class _Id2(msgspec.Struct, gc=False):
    local: _Label = None
    global_: _Label = msgspec.field(default=None, name="global")


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    name: _Label = ""
    cat: _Label = ""
    pid: _Label = 0
    tid: _Label = 0
    ts: msgspec.Raw = msgspec.Raw(b"")
    dur: float | None = None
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
_EVENTS = msgspec.json.Decoder(list[_Event], strict=False)
_EVENT = msgspec.json.Decoder(_Event, strict=False)


@dataclass
class Labels:
    """A column of repeated values, each as text: pid 7 and pid "7" are one process."""

    code: Array
    texts: list[str]

    def at(self, row: int) -> str:
        return self.texts[self.code[row]]  # type: ignore[no-any-return]

    def among(self, texts: Collection[str]) -> Array:
        result: Array = np.array([text in texts for text in self.texts], bool).take(self.code)
        return result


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


class _LabelColumn:
    def __init__(self) -> None:
        self.values = Interner[Hashable]()
        self._parts: list[Array] = []

    def extend(self, values: list[Any]) -> None:
        if values.count(values[0]) == len(values):
            self._parts.append(np.full(len(values), self.values[values[0]], np.int32))
        else:
            self._parts.append(np.fromiter(map(self.values.__getitem__, values), np.int32))

    def finish(self) -> Labels:
        texts = Interner[str]()
        recode = np.array([texts[_text(value)] for value in self.values], np.int32)
        return Labels(recode.take(joined(self._parts, np.int32)), list(texts))


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _key(event: _Event) -> str:
    if event.id2 is None:
        id_ = _text(event.id)
    elif event.id2.local is None:
        id_ = _text(event.id2.global_)
    else:
        id_ = f"{_text(event.id2.local)} in {_text(event.pid)}"
    return id_ if event.scope is None else f"{event.scope}:{id_}"


def _decode_batch(texts: list[Any], notices: Notices) -> list[_Event]:
    try:
        return _EVENTS.decode(b"[%b]" % b",".join(texts))
    except (msgspec.DecodeError, RecursionError):
        return [_decode_one(text, notices) for text in texts]


def _decode_one(text: Any, notices: Notices) -> _Event:
    """Decode an event, doing without those of its fields that have an impossible type."""
    try:
        return _EVENT.decode(text)
    except (msgspec.DecodeError, RecursionError):
        pass
    try:
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        notices.add("unreadable_events", 1, "Events could not be read and were left out.")
        return _Event(ph="M")
    event = _Event()
    for name in fields.keys() & set(_Event.__struct_fields__):
        try:
            alone = _EVENT.decode(b"{%b:%b}" % (json.dumps(name).encode(), bytes(fields[name])))
        except (msgspec.DecodeError, RecursionError):
            notices.add("unreadable_fields", 1, "Fields of events had the wrong type: ignored.")
        else:
            setattr(event, name, getattr(alone, name))
    return event


def decode(texts: list[Any], notices: Notices) -> Records:
    """Takes the list, and empties it."""
    labels = {name: _LabelColumn() for name in ("ph", "name", "cat", "pid", "tid")}
    keys = Interner[str]({"": 0})
    key = np.zeros(len(texts), np.int32)
    binds_enclosing = np.zeros(len(texts), bool)
    whole_us = np.full(len(texts), times.NO_TIME)
    fraction_ps = np.zeros(len(texts), np.int32)
    duration_us = np.empty(len(texts))
    bound_flows = []
    args = ArgTexts(_BATCH_EVENTS)
    for first in range(0, len(texts), _BATCH_EVENTS):
        part = slice(first, first + _BATCH_EVENTS)
        events = _decode_batch(texts[part], notices)
        texts[part] = [None] * len(events)
        for name, column in labels.items():
            column.extend(list(map(attrgetter(name), events)))
        stamps = [event.ts for event in events]
        if all(stamps):
            whole_us[part], fraction_ps[part] = times.parse(stamps)
        else:
            rows = first + np.flatnonzero(list(map(len, stamps)))
            whole_us[rows], fraction_ps[rows] = times.parse(list(filter(None, stamps)))
        duration_us[part] = [event.tdur if event.dur is None else event.dur for event in events]
        args.append([event.args for event in events])
        for row in [i for i, e in enumerate(events) if e.ph in _KEYED_PHASES or e.bind_id]:
            event = events[row]
            key[first + row] = keys[_key(event)]
            binds_enclosing[first + row] = event.bp == "e"
            if event.bind_id:
                ends = bool(event.flow_in), bool(event.flow_out)
                bound_flows.append((first + row, _text(event.bind_id), *ends))
    phase, name_, category, pid, tid = (column.finish() for column in labels.values())
    return Records(
        phase,
        name_,
        category,
        pid,
        tid,
        whole_us,
        fraction_ps,
        duration_us,
        Labels(key, list(keys)),
        binds_enclosing,
        bound_flows,
        args,
    )
