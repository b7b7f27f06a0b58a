"""Many protobuf messages of one type as columns, with protobuf's rules for repeated fields."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ...trace.arrays import Array, groups, ints, ranges, run_starts
from ..wire import FIXED64, LENGTH, VARINT, Messages, WireError, tag

_NONE = ints(), ints(), ints()


class Table:
    def __init__(self, source: Messages, size: int, row: Array, at: Array, stop: Array) -> None:
        """The bytes from each `at` to `stop` belong to `row`. Several pieces of one row merge."""
        self.size, self._source = size, source
        parts: dict[int, list[tuple[Array, ...]]] = {}
        row = row.astype(np.int32)
        for field in source.fields(at, stop):
            columns = (
                row[field.message],
                field.value,
                field.stop.astype(np.min_scalar_type(len(source.buffer))),
            )
            for found, rows in groups(field.tag):
                parts.setdefault(found, []).append(tuple(column[rows] for column in columns))
        # For each tag: the row, the value and the end of every occurrence, in the file's order.
        self._fields: dict[int, tuple[Array, ...]] = {}
        while parts:
            found, own = parts.popitem()
            whole = [np.concatenate(column) for column in zip(*own, strict=True)]
            order = np.argsort(whole[2], kind="stable")
            self._fields[found] = tuple(column[order] for column in whole)

    @classmethod
    def of(cls, messages: Messages) -> Table:
        return cls(messages, len(messages), np.arange(len(messages)), *messages.extents())

    def _all(self, number: int, wire_type: int) -> tuple[Array, Array, Array]:
        row, value, stop = self._fields.get(tag(number, wire_type), _NONE)
        return row, value, stop.astype(np.int64)

    def _last(self, number: int, wire_type: int) -> tuple[Array, Array, Array]:
        row, value, stop = self._all(number, wire_type)
        is_last = np.roll(run_starts(row), -1)
        return row[is_last], value[is_last], stop[is_last]

    def place(self, number: int, wire_type: int = VARINT) -> Array:
        """Where each row's field ends, or 0. Of the members of a oneof, the furthest holds."""
        row, _, stop = self._last(number, wire_type)
        result = np.zeros(self.size, np.int64)
        result[row] = stop
        return result

    def has(self, number: int, wire_type: int = VARINT) -> Array:
        result = np.zeros(self.size, bool)
        result[self._all(number, wire_type)[0]] = True
        return result

    def value(self, number: int, wire_type: int = VARINT) -> Array:
        """Each row's number as int64 bits, or 0."""
        row, value, _ = self._last(number, wire_type)
        result = np.zeros(self.size, np.int64)
        result[row] = value
        return result

    def payloads(self, number: int, repeated: bool = False) -> tuple[Array, list[bytes]]:
        row, size, stop = (self._all if repeated else self._last)(number, LENGTH)
        return row, self._source.payloads(size, stop)

    def child(self, number: int, rows: Array | None = None) -> Table:
        """The submessages of every row, or of the ascending `rows`. An absent one is empty."""
        row, size, stop = self._all(number, LENGTH)
        if rows is None:
            return Table(self._source, self.size, row, stop - size, stop)
        kept = np.isin(row, rows)
        row, size, stop = np.searchsorted(rows, row[kept]), size[kept], stop[kept]
        return Table(self._source, len(rows), row, stop - size, stop)

    def others(self, known: Collection[int]) -> dict[int, Array]:
        """The rows that hold each submessage or string whose number is not `known`."""
        return {
            found >> 3: np.unique(row)
            for found, (row, _, _) in sorted(self._fields.items())
            if found & 7 == LENGTH and found >> 3 not in known
        }

    def repeated(self, number: int, wire_type: int = VARINT) -> tuple[Array, Array]:
        """The row and the value of every element, whether it was packed or not."""
        row, value, stop = self._all(number, wire_type)
        packed_row, size, packed_stop = self._all(number, LENGTH)
        if not size.any():
            return row, value
        at = ranges(packed_stop - size, size)
        data = np.frombuffer(self._source.buffer, np.uint8)[at]
        if wire_type == FIXED64:
            if (size % 8).any():
                raise WireError("a packed field ends inside a number")
            last, unpacked = np.arange(7, len(data), 8), data.view("<i8")
        else:
            last, unpacked = _varints(data, np.cumsum(size[size > 0]) - 1)
        order = np.argsort(np.concatenate([stop, at[last] + 1]), kind="stable")
        rows = np.concatenate([row, np.repeat(packed_row, size)[last]])
        return rows[order], np.concatenate([value, unpacked])[order]


def _varints(data: Array, field_ends: Array) -> tuple[Array, Array]:
    """The last byte and the value of each varint in a run of them."""
    last = np.flatnonzero(data < 128)
    size = np.diff(last, prepend=-1)
    if (data[field_ends] >= 128).any() or size.max() > 10:
        raise WireError("a packed field ends inside a number")
    shift = (7 * ranges(np.zeros_like(size), size)).astype(np.uint64)
    bits = (data & 127).astype(np.uint64) << shift
    return last, np.bitwise_or.reduceat(bits, last - size + 1).view(np.int64)


def ranks(row: Array) -> Array:
    """Each element's position among those of its row, given `Table.repeated`'s rows."""
    return np.arange(len(row)) - np.searchsorted(row, row)
