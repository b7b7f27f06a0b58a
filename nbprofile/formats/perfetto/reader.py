"""From track events to a trace: pairing begins with ends, and placing them on tracks."""

from __future__ import annotations

import numpy as np
from google.protobuf.message import DecodeError

from ...errors import ProfileError
from ...trace.arrays import Array, Interner, appended, codes, first_rows, ints
from ...trace.build import Recorded, build, tell_apart
from ...trace.model import MAX_TIME_PS, PS_PER_US, Trace, Track
from ...trace.notices import Notices
from .. import overlaps
from ..pairing import NO_NAME, async_roots, pair
from ..wire import LENGTH, WireError
from . import counters, flows, overrides, packets, schema
from .args import Annotations
from .events import BEGIN, COMPLETE, END, INSTANT, Events
from .schema import LegacyField
from .sequences import Sequences
from .tracks import Descriptors


def read(data: bytes, host: str) -> Trace:
    try:
        return _read(data, host)
    except (DecodeError, WireError):
        raise ProfileError(
            "it is a Perfetto trace with a corrupt packet. Copy it again, in binary mode, or "
            "record again."
        ) from None


def _read(data: bytes, host: str) -> Trace:
    notices = Notices()
    messages, table = packets.unpack(data, notices)
    packets.note_others(table, notices)
    sequences = Sequences(messages, table, notices)
    descriptors = Descriptors(table, sequences)
    events = Events(table, sequences, notices)
    del table
    events.track = overrides.tracks(events, sequences, descriptors)
    layout = _Layout(events, descriptors)

    rows = np.flatnonzero(events.usable & np.isin(events.kind, (BEGIN, INSTANT, COMPLETE)))
    end_row = _ends(events, layout.stack, notices)[rows]
    start_ps, duration_ps = events.time_ps[rows], _durations(events, rows, end_row)
    tracks, track = layout.assign(rows, start_ps, duration_ps, host)
    has_args = np.zeros(len(events.packet), bool)
    for number in schema.ARGUMENT_FIELDS:
        has_args |= events.fields.has(number, LENGTH) | events.fields.has(number)
    args_packet = appended(np.where(has_args, events.packet, -1), -1)
    trace = build(
        Recorded(
            tracks=tracks,
            names=list(events.names),
            categories=list(events.categories),
            track=track,
            name=events.name[rows],
            category=events.category[rows],
            start_ps=start_ps,
            duration_ps=duration_ps,
            origin_ps=events.origin_ps,
            args=Annotations(sequences, args_packet[rows], args_packet[end_row]),
            notices=notices,
            family=np.where(layout.is_async, layout.stack + 1, 0)[rows],
        ),
        overlaps.are_expected,
    )
    if not len(trace) and events.usable.any():
        trace.origin_ps += int(events.time_ps[events.usable].min())
    events.time_ps -= trace.origin_ps - events.origin_ps
    trace.counters = counters.series(events, sequences, descriptors, host, notices)
    # The extra last entry takes what is written for the ends that are missing.
    event_id, order = np.full(len(events.packet) + 1, -1), trace.args.files[0][1]
    event_id[rows[order]] = event_id[end_row[order]] = np.arange(len(trace))
    trace.links = flows.link(events, event_id[:-1])
    return trace


def _ends(events: Events, stack: Array, notices: Notices) -> Array:
    """For each row that begins an event, the row that ends it; otherwise -1."""
    rows = np.flatnonzero(events.usable & np.isin(events.kind, (BEGIN, END)))
    is_begin = events.kind[rows] == BEGIN
    # On a track, an end closes the innermost slice whatever it calls itself.
    goes_by_name = events.has_async_id[rows] & (events.name[rows] != events.names[""])
    name = np.where(is_begin | goes_by_name, events.name[rows], NO_NAME)
    closer = pair(stack[rows], events.time_ps[rows], is_begin, name, notices)
    end_row = np.full(len(stack), -1)
    end_row[rows] = appended(rows, -1)[closer]
    return end_row


def _durations(events: Events, rows: Array, end_row: Array) -> Array:
    start_ps, kind = events.time_ps[rows], events.kind[rows]
    stated_us = events.legacy.value(LegacyField.DURATION_US)[rows] * (kind == COMPLETE)
    # Clamping leaves impossible durations for `build` to refuse.
    duration_ps = np.clip(stated_us, -1, MAX_TIME_PS // PS_PER_US + 1) * PS_PER_US
    last_ps = appended(start_ps + duration_ps, events.time_ps[events.usable]).max(
        initial=-MAX_TIME_PS
    )
    ended_ps = np.where(end_row >= 0, events.time_ps[end_row], last_ps)
    return np.where(kind == BEGIN, ended_ps - start_ps, duration_ps)


class _Layout:
    """Events nest within a stack: a thread, any other track, or the older kind of async id."""

    def __init__(self, events: Events, descriptors: Descriptors) -> None:
        self._events, self._descriptors = events, descriptors
        self._place = codes(events.track)
        uuids = events.track[first_rows(self._place)].tolist()
        self._places = [descriptors.place(uuid) for uuid in uuids]
        stacks, pids = Interner[object](), Interner[int | None]()
        own = [p[:2] if p.is_thread else uuid for p, uuid in zip(self._places, uuids, strict=True)]
        self.stack = ints([stacks[key] for key in own])[self._place]
        is_thread = np.array([place.is_thread for place in self._places], bool)
        self.is_async = events.has_async_id | ~is_thread[self._place]
        rows = np.flatnonzero(events.has_async_id)
        if len(rows):
            is_local, *keys = (column[rows] for column in events.async_id)
            pid = ints([pids[place.pid] for place in self._places])[self._place[rows]]
            self.stack[rows] = len(stacks) + codes(np.where(is_local, pid, -1), *keys)

    def assign(
        self, rows: Array, start_ps: Array, duration_ps: Array, host: str
    ) -> tuple[list[Track], Array]:
        """The tracks, and each event's.

        Writers make a track for each request, so async ones that share a name become one. Those
        that have no name take that of their outermost event.
        """
        events, spans = self._events, np.flatnonzero(self.is_async[rows])
        owner = rows.copy()
        roots = async_roots(self.stack[rows[spans]], start_ps[spans], duration_ps[spans])
        owner[spans] = rows[spans][roots]
        title = np.where(self.is_async[owner], events.name[owner], -1)
        group = codes(self._place[owner], title, events.has_async_id[owner])
        names, processes = list(events.names), self._descriptors.processes()
        found = Interner[tuple[str, str, int | None]]()
        numbers = []
        for row in owner[first_rows(group)].tolist():
            place = self._places[self._place[row]]
            if self.is_async[row]:
                name = "" if events.has_async_id[row] else place.name
                name, tid = name or names[events.name[row]] or "async", None
            else:
                name, tid = self._descriptors.thread(place), place.tid
            numbers.append(found[processes[place.pid], name, tid])
        ids = ["async" if tid is None else tid for _, _, tid in found]
        distinct = tell_apart([key[1] for key in found], [key[0] for key in found], ids)
        tracks = [
            Track(host, process, name, "async" if tid is None else "thread")
            for (process, _, tid), name in zip(found, distinct, strict=True)
        ]
        return tracks, np.array(numbers, np.int32)[group]
