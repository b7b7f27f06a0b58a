"""Protobuf's wire format, decoded for many messages at once with numpy.

Parsing a million small messages one by one costs a Python object each. Here one round of array
operations reads the next field of every message, in whatever order the fields come.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..trace.arrays import Array

VARINT, FIXED64, LENGTH, FIXED32 = 0, 1, 2, 5
# Room to read a tag and a value past the end, before the overrun is noticed.
_PADDING = bytes(32)
_U = np.uint64


class WireError(ValueError):
    """The bytes are not a protobuf message."""


def tag(number: int, wire_type: int) -> int:
    return number << 3 | wire_type


class Fields(NamedTuple):
    """One field of each message that has one left."""

    message: Array
    tag: Array
    value: Array
    """The number, as int64 bits, or the length of a length-delimited field."""
    stop: Array
    """Where the field ends. A length-delimited field's bytes start `value` before that."""


class Messages:
    """Serialized messages, back to back in one buffer."""

    def __init__(self, messages: Sequence[bytes]) -> None:
        self.buffer = b"".join([*messages, _PADDING])
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        self.bounds = np.zeros(len(messages) + 1, np.min_scalar_type(len(self.buffer)))
        self.bounds[1:] = np.cumsum(sizes)
        self._bytes = np.frombuffer(self.buffer, np.uint8)
        # The eight bytes that begin at each offset, as one number.
        self._words: Array = np.ndarray((len(self.buffer) - 7,), "<u8", self.buffer, strides=(1,))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def extents(self, rows: Array | None = None) -> tuple[Array, Array]:
        if rows is None:
            return self.bounds[:-1].astype(np.int64), self.bounds[1:].astype(np.int64)
        return self.bounds[rows].astype(np.int64), self.bounds[rows + 1].astype(np.int64)

    def payloads(self, size: Array, stop: Array) -> list[bytes]:
        extents = zip((stop - size).tolist(), stop.tolist(), strict=True)
        return [self.buffer[first:last] for first, last in extents]

    def fields(self, at: Array, stop: Array) -> Iterator[Fields]:
        """Walk the messages, or submessages, that lie between each `at` and `stop`."""
        message = np.arange(len(at))
        while True:
            more = at < stop
            if not more.all():
                keep = np.flatnonzero(more)
                message, at, stop = message.take(keep), at.take(keep), stop.take(keep)
            if not len(message):
                return
            tags, value_at = self._varints(at)
            value, at = self._varints(value_at)
            wire_type = tags & 7
            if (wire_type & 5).any():
                self._read_fixed(wire_type, value_at, value, at)
            size = value * (wire_type == LENGTH)
            # As unsigned numbers, lengths with the top bit set are too long rather than negative.
            if (at > stop).any() or (size.view(_U) > (stop - at).view(_U)).any():
                raise WireError("a field runs past the end of its message")
            at += size
            yield Fields(message, tags, value, at)

    def _read_fixed(self, wire_type: Array, value_at: Array, value: Array, after: Array) -> None:
        if not np.isin(wire_type, (VARINT, FIXED64, LENGTH, FIXED32)).all():
            raise WireError("a field has an unknown wire type")
        for kind, width in ((FIXED64, 8), (FIXED32, 4)):
            rows = np.flatnonzero(wire_type == kind)
            value[rows] = (self._words[value_at[rows]] & _U(256**width - 1)).view(np.int64)
            after[rows] = value_at[rows] + width

    def _varints(self, at: Array) -> tuple[Array, Array]:
        """The varint at each offset, and the offset after it."""
        first = self._bytes.take(at)
        value, after = first.astype(np.int64), at + 1
        longer = np.flatnonzero(first > 127)
        if len(longer) == len(at):
            return self._long_varints(at)
        if len(longer):
            value[longer], after[longer] = self._long_varints(at.take(longer))
        return value, after

    def _long_varints(self, at: Array) -> tuple[Array, Array]:
        word = self._words[at]
        last = ~word & _U(0x8080808080808080)
        # Ones up to the lowest bit of `last`: the varint's own bytes, or all eight if it is longer.
        own = last ^ (last - _U(1))
        size = ((own & _U(0x0101010101010101)) * _U(0x0101010101010101)) >> _U(56)
        # Squeeze out the continuation bits: 8 groups of 7 bits, then 4 of 14, 2 of 28, 1 of 56.
        word &= own
        word = (word & _U(0x007F007F007F007F)) | ((word & _U(0x7F007F007F007F00)) >> _U(1))
        word = (word & _U(0x00003FFF00003FFF)) | ((word & _U(0x3FFF00003FFF0000)) >> _U(2))
        word = (word & _U(0x000000000FFFFFFF)) | ((word & _U(0x0FFFFFFF00000000)) >> _U(4))
        huge = np.flatnonzero(last == 0)
        if len(huge):
            ninth = self._bytes.take(at[huge] + 8).astype(_U)
            has_tenth = ninth >> _U(7)
            tenth = self._bytes.take(at[huge] + 9) * has_tenth
            word[huge] |= (ninth & _U(127)) << _U(56) | tenth << _U(63)
            size[huge] += _U(1) + has_tenth
        return word.view(np.int64), at + size.view(np.int64)
