"""Packets' timestamps, from whichever clock each uses to the trace's own."""

from __future__ import annotations

import numpy as np

from ...trace.arrays import Array, appended, groups, ints
from ...trace.notices import Notices
from ..wire import LENGTH
from .schema import PacketField
from .sequences import Sequences, latest, running_sum
from .table import Table

_REALTIME, _MONOTONIC, _BOOTTIME = 1, 3, 6
# Snapshots link a clock to the trace's through at most a few others.
_MAX_HOPS = 8


def _keys(clock: Array, sequence: Array) -> Array:
    """Clocks 64 to 127 are each sequence's own; the rest are shared."""
    return np.where((clock >= 64) & (clock < 128), (sequence + 1) << 32 | clock, clock)


class Clocks:
    def __init__(self, packets: Table, sequences: Sequences) -> None:
        self._packets, self._sequences = packets, sequences
        self._is_snapshot = packets.has(PacketField.SNAPSHOT, LENGTH)
        self._primary = _BOOTTIME
        readings = []
        for row, packet in sequences.parsed(self._is_snapshot):
            self._primary = packet.snapshot.primary or self._primary
            for clock in packet.snapshot.clocks:
                readings.append((row, clock.id, clock.time, clock.unit_ns, clock.is_incremental))
        self._row, clock, time, unit_ns, is_incremental = ints(readings).reshape(-1, 5).T
        self._key = _keys(clock, sequences.sequence[self._row])
        self._unit_ns, self._is_incremental = np.maximum(unit_ns, 1), is_incremental != 0
        self._time_ns = time * self._unit_ns
        # For each clock, some of its readings in order, and what to add from each one on.
        self._offsets = {self._primary: (ints([0]), ints([0]))}
        self._link()

    def _link(self) -> None:
        for _ in range(_MAX_HOPS):
            time_ns, is_known = self._convert(self._key, self._time_ns)
            anchor = latest(self._row[is_known], self._row[is_known], self._row, self._row)
            fresh = np.flatnonzero(~is_known & (anchor >= 0))
            if not len(fresh):
                return
            fresh = fresh[np.argsort(self._time_ns[fresh], kind="stable")]
            offset_ns = time_ns[is_known][anchor[fresh]] - self._time_ns[fresh]
            for key, at in groups(self._key[fresh]):
                self._offsets[key] = self._time_ns[fresh[at]], offset_ns[at]

    def _convert(self, key: Array, time_ns: Array) -> tuple[Array, Array]:
        converted, is_known = time_ns.copy(), np.zeros(len(key), bool)
        for clock, at in groups(key):
            if clock in self._offsets:
                readings, offsets = self._offsets[clock]
                nearest = np.maximum(np.searchsorted(readings, time_ns[at], "right") - 1, 0)
                converted[at] += offsets[nearest]
                is_known[at] = True
        return converted, is_known

    def epoch_ns(self, time_ns: int) -> int:
        """A time of the trace's as a time of day, where a snapshot relates the two."""
        return time_ns - (int(self._offsets[_REALTIME][1][0]) if _REALTIME in self._offsets else 0)

    def times(
        self, rows: Array, has_own: Array, own_ns: Array, notices: Notices
    ) -> tuple[Array, Array]:
        """The nanoseconds of these packets, and which have a time.

        An event may have a time of its own, on the monotonic clock, in place of its packet's.
        """
        packets, sequences = self._packets, self._sequences
        by_default = ints([each.clock for each in sequences.defaults])[sequences.default]
        stated = packets.value(PacketField.CLOCK) & 0xFFFFFFFF
        clock = np.where(packets.has(PacketField.CLOCK), stated, by_default)
        key = _keys(np.where(clock == 0, self._primary, clock), sequences.sequence)
        is_timed = packets.has(PacketField.TIME) & ~self._is_snapshot
        reading = latest(self._key, self._row, key, np.arange(len(key)))
        time_ns = packets.value(PacketField.TIME) * appended(self._unit_ns, 1)[reading]
        # Every packet moves an incremental clock on, whether or not it holds an event.
        deltas = np.flatnonzero(appended(self._is_incremental, False)[reading] & is_timed)
        since_ns = running_sum(reading[deltas], time_ns[deltas])
        time_ns[deltas] = self._time_ns[reading[deltas]] + since_ns

        is_timed = has_own | (is_timed & ((reading >= 0) | (key < 2**32)))[rows]
        key = np.where(has_own, _MONOTONIC, key[rows])
        time_ns, is_known = self._convert(key, np.where(has_own, own_ns, time_ns[rows]))
        if len(np.unique(key[is_timed])) > 1:
            notices.add(
                "mixed_clocks",
                int((is_timed & ~is_known).sum()),
                "Events use a clock that no snapshot relates to the trace's. Their times were "
                "taken as they are, and may not line up with the others.",
            )
        return time_ns, is_timed
