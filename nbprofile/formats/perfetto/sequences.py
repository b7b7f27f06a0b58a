"""What a packet inherits from earlier ones of its sequence: defaults and interned values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...trace.arrays import Array, Interner, codes, first_rows, ints, run_starts
from ...trace.notices import Notices
from ...trace.schema import text
from ..wire import LENGTH, Messages
from . import schema
from .schema import PacketField
from .table import Table

_CLEARS_STATE, _NEEDS_STATE = 1, 2


def latest(key: Array, packet: Array, wanted_key: Array, wanted_packet: Array) -> Array:
    """For each wanted key, its last definition at or before the wanted packet, or -1."""
    if not len(key):
        return np.full(len(wanted_key), -1)
    code = codes(np.concatenate([key, wanted_key]))
    packets = np.concatenate([packet, wanted_packet])
    place = code * (int(packets.max()) + 1) + packets
    order = np.argsort(place[: len(key)], kind="stable")
    at = np.searchsorted(place[order], place[len(key) :], "right") - 1
    return np.where((at >= 0) & (code[order[at]] == code[len(key) :]), order[at], -1)


def running_sum(group: Array, values: Array) -> Array:
    """The sum so far within each group, whose rows may lie among those of others."""
    order = np.argsort(group, kind="stable")
    first, sums = run_starts(group[order]), np.cumsum(values[order])
    result = np.empty_like(values)
    result[order] = sums - (sums - values[order])[first][np.cumsum(first) - 1]
    return result


class Sequences:
    def __init__(self, messages: Messages, packets: Table, notices: Notices) -> None:
        self._messages = messages
        self.sequence = packets.value(PacketField.SEQUENCE) & 0xFFFFFFFF
        flags = packets.value(PacketField.FLAGS)
        clears = (flags & _CLEARS_STATE != 0) | (packets.value(PacketField.CLEARED) != 0)
        order = np.argsort(self.sequence, kind="stable")
        is_first = np.empty(len(order), bool)
        is_first[order] = run_starts(self.sequence[order])
        # Writers mark the first packet of a sequence as following a loss, too.
        follows_loss = (packets.value(PacketField.AFTER_LOSS) != 0) & ~is_first
        follows_loss &= packets.value(PacketField.FIRST) == 0
        notices.add(
            "lost_packets",
            int(follows_loss.sum()),
            "The tracing service lost packets, so events are missing. Record with a larger buffer.",
        )
        begins = (is_first | clears | follows_loss)[order]
        # A stretch of one sequence within which interned values and defaults hold.
        self.stretch = np.empty(len(order), np.int64)
        self.stretch[order] = np.cumsum(begins) - 1
        self.is_orphan = ~clears[order][begins][self.stretch] & (flags & _NEEDS_STATE != 0)

        self.interned: dict[tuple[str, int, int], Any] = {}
        for row, packet in self.parsed(packets.has(PacketField.INTERNED, LENGTH)):
            stretch = int(self.stretch[row])
            for field, entries in packet.interned.ListFields():
                for entry in entries:
                    value = entry if field.name == "locations" else text(entry.text)
                    self.interned.setdefault((field.name, stretch, entry.iid), value)

        has_defaults = packets.has(PacketField.DEFAULTS, LENGTH)
        # The last stands for having none.
        self.defaults = [packet.defaults for _, packet in self.parsed(has_defaults)]
        self.defaults.append(schema.Packet().defaults)
        rows = np.flatnonzero(has_defaults)
        self.default = latest(self.stretch[rows], rows, self.stretch, np.arange(len(order)))

    def packet(self, row: int) -> Any:
        (first,), (stop,) = self._messages.extents(np.array([row]))
        return schema.Packet.FromString(self._messages.buffer[first:stop])

    def holds(self, content: bytes) -> bool:
        return content in self._messages.buffer

    def parsed(self, chosen: Array) -> Iterator[tuple[int, Any]]:
        return ((row, self.packet(row)) for row in np.flatnonzero(chosen).tolist())

    def texts(self, kind: str, packet: Array, iid: Array, into: Interner[str]) -> Array:
        """The codes of interned strings, or -1 for those that the sequence has not defined."""
        stretch = self.stretch[packet]
        code = codes(stretch, iid)
        first = first_rows(code)
        keys = zip(stretch[first].tolist(), iid[first].tolist(), strict=True)
        found = (self.interned.get((kind, *key)) for key in keys)
        return ints([-1 if value is None else into[value] for value in found])[code]
