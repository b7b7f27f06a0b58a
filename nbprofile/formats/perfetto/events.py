"""Every track event as a row of columns, with what it inherits filled in."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...trace.arrays import Array, Interner, codes, first_rows, groups, ints
from ...trace.model import MAX_TIME_PS
from ...trace.notices import Notices
from ...trace.schema import text
from ..wire import LENGTH
from . import schema
from .clocks import Clocks
from .schema import EventField, LegacyField, PacketField
from .sequences import Sequences
from .table import Table, ranks

# The first four are the format's own numbers for an event's type.
BEGIN, END, INSTANT, COUNTER, COMPLETE, OTHER = 1, 2, 3, 4, 5, 0
# Chromium's older macros write a phase of Trace Event JSON in place of a type.
_PHASES = {"BbS": BEGIN, "EeF": END, "iIRnTp": INSTANT, "X": COMPLETE}
_ASYNC_PHASES = list(b"bneSTpF")
_UNNAMED = "(unnamed)"


class Events:
    def __init__(self, packets: Table, sequences: Sequences, notices: Notices) -> None:
        self._sequences, self._notices = sequences, notices
        is_event = packets.has(PacketField.EVENT, LENGTH)
        notices.add(
            "orphaned_events",
            int((is_event & sequences.is_orphan).sum()),
            "Events rely on names and clocks in packets that were lost or overwritten, and were "
            "left out. Record with a larger buffer.",
        )
        self.packet = np.flatnonzero(is_event & ~sequences.is_orphan)
        self.fields = fields = packets.child(PacketField.EVENT, self.packet)
        self.legacy = fields.child(EventField.LEGACY)

        by_default = ints([each.event.track for each in sequences.defaults])
        inherited = by_default[sequences.default[self.packet]]
        self.track = np.where(
            fields.has(EventField.TRACK), fields.value(EventField.TRACK), inherited
        )
        type_, phase = fields.value(EventField.TYPE), self.legacy.value(LegacyField.PHASE)
        self.kind = np.where((type_ >= BEGIN) & (type_ <= COUNTER), type_, OTHER)
        for letters, kind in _PHASES.items():
            self.kind[(type_ == 0) & np.isin(phase, list(letters.encode()))] = kind
        self.has_async_id = np.isin(phase, _ASYNC_PHASES) & (fields.value(EventField.TRACK) == 0)

        self.names, self.categories = Interner[str](), Interner[str]()
        self.name, self.category = self._name(), self._category()
        self._settle_times(Clocks(packets, sequences))
        self._note_leftovers()

    def _settle_times(self, clocks: Clocks) -> None:
        own_us = self.fields.value(EventField.TIME_US)
        time_ns, is_timed = clocks.times(self.packet, own_us != 0, own_us * 1000, self._notices)
        self._notices.add(
            "missing_time",
            int((~is_timed).sum()),
            "Events have no readable timestamp and were left out.",
        )
        timed_ns = time_ns[is_timed] if is_timed.any() else ints([0])
        middle_ns = int(np.partition(timed_ns, len(timed_ns) // 2)[len(timed_ns) // 2])
        reach_ns = MAX_TIME_PS // 2000
        self.usable = is_timed & (np.abs(time_ns - float(middle_ns)) < reach_ns)
        self._notices.add(
            "impossible_time",
            int((is_timed & ~self.usable).sum()),
            "Events have a timestamp weeks from all the others, and were left out.",
        )
        self.origin_ps = clocks.epoch_ns(middle_ns) * 1000
        self.time_ps = np.where(self.usable, time_ns - middle_ns, 0) * 1000

    def _name(self) -> Array:
        fields = self.fields
        name = np.full(fields.size, self.names[""], np.int32)
        rows, payloads = fields.payloads(EventField.NAME)
        name[rows] = _coded(payloads, self.names)
        place, iid_place = fields.place(EventField.NAME, LENGTH), fields.place(EventField.NAME_IID)
        iid = np.where(iid_place > place, fields.value(EventField.NAME_IID), 0)
        iid = np.where(iid_place + place > 0, iid, self.legacy.value(LegacyField.NAME_IID))
        rows = np.flatnonzero(iid)
        found = self._sequences.texts("names", self.packet[rows], iid[rows], self.names)
        self._notices.add(
            "unnamed_events",
            int((found < 0).sum()),
            f'Events refer to a name that the file lacks. They are kept as "{_UNNAMED}".',
        )
        name[rows] = np.where(found < 0, self.names[_UNNAMED], found)
        return name

    def _category(self) -> Array:
        """An event's categories joined by commas, as JSON traces have them."""
        texts = self.categories
        row, iid = self.fields.repeated(EventField.CATEGORY_IIDS)
        part = self._sequences.texts("categories", self.packet[row], iid, texts)
        self._notices.add(
            "unknown_categories",
            int((part < 0).sum()),
            "Events refer to a category that the file lacks. They are kept without it.",
        )
        inline_row, payloads = self.fields.payloads(EventField.CATEGORIES, repeated=True)
        row = np.concatenate([row[part >= 0], inline_row])
        part = np.concatenate([part[part >= 0], _coded(payloads, texts)])
        order = np.argsort(row, kind="stable")
        row, part = row[order], part[order]
        category = np.full(self.fields.size, texts[""], np.int32)
        for rank, at in groups(ranks(row)):
            if rank:
                known, before = list(texts), category[row[at]]
                code = codes(before, part[at])
                pairs = zip(before[first_rows(code)], part[at][first_rows(code)], strict=True)
                part[at] = ints([texts[f"{known[a]},{known[b]}"] for a, b in pairs])[code]
            category[row[at]] = part[at]
        return category

    @cached_property
    def async_id(self) -> list[Array]:
        """What ties the older async events together, besides their process if the id is local."""
        numbers = LegacyField.ID, LegacyField.LOCAL_ID, LegacyField.GLOBAL_ID
        which = np.argmax([self.legacy.place(number) for number in numbers], axis=0)
        id_ = np.choose(which, [self.legacy.value(number) for number in numbers])
        scope = np.full(self.legacy.size, -1)
        rows, payloads = self.legacy.payloads(LegacyField.ID_SCOPE)
        scope[rows] = _coded(payloads, Interner())
        return [which == numbers.index(LegacyField.LOCAL_ID), id_, scope, self.category]

    def _note_leftovers(self) -> None:
        self._notices.add(
            "unread_phases",
            int((self.usable & (self.kind == OTHER)).sum()),
            "Track events that are not slices, instants or counters (such as states, object "
            "snapshots and legacy flow steps) were left out.",
        )
        unread = self.fields.others(schema.numbers(EventField) | schema.ARGUMENT_FIELDS)
        self._notices.add(
            "unread_arguments",
            len(np.unique(np.concatenate([ints(), *unread.values()]))),
            "Events have arguments in messages of their writer's own. They are kept without them.",
        )


def _coded(payloads: list[bytes], into: Interner[str]) -> Array:
    distinct = Interner[bytes]()
    code = np.fromiter(map(distinct.__getitem__, payloads), np.int64, len(payloads))
    return ints([into[text(payload)] for payload in distinct])[code]
