"""Protobuf's wire format, decoded for many messages at once with numpy.

Parsing a million small messages one by one costs a Python object each. Here one round of array
operations reads the next field of every message, in whatever order the fields come.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..trace.arrays import Array, appended

VARINT, FIXED64, LENGTH, FIXED32 = 0, 1, 2, 5
_U = np.uint64
# A repeated field is split with numpy in windows of up to this size, and of no less than that.
_MAX_WINDOW_BYTES, _MIN_WINDOW_BYTES = 2**20, 2**10
_STRIDE_BITS = 5
_SQUEEZES = [
    (_U(1), _U(0x007F007F007F007F)),
    (_U(2), _U(0x00003FFF00003FFF)),
    (_U(4), _U(0x000000000FFFFFFF)),
]


class WireError(ValueError):
    """The bytes are not a protobuf message."""


def tag(number: int, wire_type: int) -> int:
    return number << 3 | wire_type


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for size, byte in enumerate(data[at : at + 10], 1):
        value |= (byte & 127) << 7 * (size - 1)
        if byte < 128:
            return value, at + size
    raise WireError("a number does not end")


def field_at(data: bytes, at: int) -> tuple[int, int, int]:
    """One field's tag and the extent of its value, which may reach past the data's end."""
    found, first = _varint(data, at)
    if found < 8 or found & 7 not in (VARINT, FIXED64, LENGTH, FIXED32):
        raise WireError("a field has an impossible tag")
    if found & 7 in (FIXED64, FIXED32):
        return found, first, first + (8 if found & 7 == FIXED64 else 4)
    value, after = _varint(data, first)
    return (found, after, after + value) if found & 7 == LENGTH else (found, first, after)


class Fields(NamedTuple):
    """One field of each message that has one left."""

    message: Array
    tag: Array
    value: Array
    """The number, as int64 bits, or the length of a length-delimited field."""
    stop: Array
    """Where the field ends. A length-delimited field's bytes start `value` before that."""


class Messages:
    """Serialized messages in one buffer."""

    def __init__(self, messages: Sequence[bytes]) -> None:
        # Values are read eight bytes at a time.
        self.buffer = (
            b"".join(messages)
            if sum(map(len, messages[:8])) >= 8
            else b"".join([*messages, bytes(8)])
        )
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        self._place(np.cumsum(sizes) - sizes, sizes)
        self._bytes = np.frombuffer(self.buffer, np.uint8)
        whole = len(self.buffer) // 8
        self._words = np.frombuffer(self.buffer, "<u8", whole)
        self._last_word = _U(int.from_bytes(self.buffer[8 * whole :], "little"))

    def _place(self, first: Array, size: Array) -> None:
        self._first = first.astype(np.min_scalar_type(len(self.buffer)))
        self._size = size.astype(np.min_scalar_type(size.max(initial=0)))

    def inner(self, first: Array, size: Array) -> Messages:
        """Other messages of the same buffer."""
        others = copy.copy(self)
        others._place(first, size)
        return others

    def __len__(self) -> int:
        return len(self._first)

    def extents(self, rows: Array | None = None) -> tuple[Array, Array]:
        chosen = slice(None) if rows is None else rows
        first = self._first[chosen].astype(np.int64)
        return first, first + self._size[chosen].astype(np.int64)

    def split(
        self, at: int, stop: int, number: int, others: list[bytes]
    ) -> Iterator[tuple[Array, Array]]:
        """Where one message's repeated field `number` lies: offsets and sizes, a stretch at a time.

        Nothing is copied but its other fields, which are added to `others` for protobuf to parse.
        """
        wanted, window = tag(number, LENGTH), 0
        singles: list[tuple[int, int]] = []
        while at < stop:
            found, first, after = field_at(self.buffer, at)
            if after > stop:
                raise WireError("a field runs past the end of its message")
            if found != wanted:
                others.append(self.buffer[at:after])
                window = 0
            elif (
                min(window, stop - at) < max(_MIN_WINDOW_BYTES, 16 * (after - at))
                or self.buffer[at] != wanted
            ):
                singles.append((first, after - first))
                window = min(window + after - at, _MAX_WINDOW_BYTES)
            else:
                offsets, sizes = self._chain(at, min(at + window, stop), stop)
                earlier, singles = np.array(singles, np.int64).reshape(-1, 2).T, []
                yield appended(earlier[0], offsets), appended(earlier[1], sizes)
                after = int(offsets[-1] + sizes[-1])
                window = min(8 * (after - at), _MAX_WINDOW_BYTES)
            at = after
        if singles:
            offsets, sizes = np.array(singles, np.int64).T
            yield offsets, sizes

    def _chain(self, at: int, until: int, stop: int) -> tuple[Array, Array]:
        """The unbroken run of fields like the one at `at` that begin before `until`.

        Every byte that equals the tag might begin one, and then says where the next would. The
        true ones are those that the first leads to.
        """
        starts = np.flatnonzero(self._bytes[at:until] == self._bytes[at])
        size, first = self._varints(starts + (at + 1))
        number = np.full(until - at + 1, len(starts), np.int32)
        number[starts] = np.where(
            (size >= 0) & (size <= stop - first), np.arange(len(starts)), len(starts)
        )
        # The extra last entry ends the chain.
        following = appended(number.take(first + size - at, mode="clip"), len(starts)).astype(
            np.intp
        )
        # Walk it in long strides, then take the steps between them all at once.
        stride = following
        for _ in range(_STRIDE_BITS):
            stride = stride.take(stride)
        posts = [0]
        while (post := stride.item(posts[-1])) != len(starts):
            posts.append(post)
        steps = [np.array(posts)]
        while len(steps) < 2**_STRIDE_BITS:
            steps.append(following.take(steps[-1]))
        chain = np.stack(steps, axis=1).ravel()
        chain = chain[chain != len(starts)]
        return first.take(chain), size.take(chain)

    def payloads(self, size: Array, stop: Array) -> list[bytes]:
        extents = zip((stop - size).tolist(), stop.tolist(), strict=True)
        return [self.buffer[first:last] for first, last in extents]

    def take_number(self, at: Array, stop: Array, number: int) -> tuple[Array, Array]:
        """Read varint field `number` where it comes next, or else 0. Also gives the new offsets.

        Writers put fields in order, so this reads most of them without the cost of `fields`.
        """
        is_next = self._is_next(at, stop, tag(number, VARINT))
        if is_next.all():
            return self._varints(at + 1)
        rows = np.flatnonzero(is_next)
        value, after = np.zeros(len(at), np.int64), at.copy()
        value[rows], after[rows] = self._varints(at.take(rows) + 1)
        return value, after

    def skip(self, at: Array, stop: Array, number: int) -> Array:
        """The offsets after any short length-delimited fields `number` that come next."""
        after, rows, wanted = at.copy(), np.arange(len(at)), tag(number, LENGTH)
        while len(rows):
            size = self._bytes.take(at + 1, mode="clip")
            keep = np.flatnonzero(self._is_next(at, stop, wanted) & (size < 128))
            rows, stop = rows.take(keep), stop.take(keep)
            after[rows] = at = at.take(keep) + (size.take(keep) + np.uint8(2))
        return after

    def _is_next(self, at: Array, stop: Array, wanted: int) -> Array:
        result: Array = (self._bytes.take(at, mode="clip") == wanted) & (at < stop)
        return result

    def fields(self, at: Array, stop: Array) -> Iterator[Fields]:
        """Walk the messages, or submessages, that lie between each `at` and `stop`."""
        if (at > stop).any():
            raise WireError("a field runs past the end of its message")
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
            value[rows] = (self._words_at(value_at[rows]) & _U(256**width - 1)).view(np.int64)
            after[rows] = value_at[rows] + width

    def _words_at(self, at: Array) -> Array:
        """The eight bytes that begin at each offset, with zeros past the buffer's end.

        Numpy gathers two aligned words in half the time of one that is not aligned.
        """
        index, bits = at >> 3, ((at & 7) << 3).view(_U)
        low, high = self._aligned(index), self._aligned(index + 1)
        low >>= bits
        high <<= _U(64) - bits
        low |= high
        return low

    def _aligned(self, index: Array) -> Array:
        word = self._words.take(index, mode="clip")
        if index.max(initial=0) >= len(self._words):
            word[index == len(self._words)] = self._last_word
            word[index > len(self._words)] = 0
        return word

    def _varints(self, at: Array) -> tuple[Array, Array]:
        """The varint at each offset, and the offset after it."""
        first = self._bytes.take(at, mode="clip")
        value, after, more = first.astype(np.int64), at + 1, first > 127
        if np.count_nonzero(more) > len(at) // 8:
            # Ids and lengths seldom take more than two bytes.
            second = self._bytes.take(after, mode="clip") * more
            if not (more := second > 127).any():
                after += first >> 7
                return (value & 127) | second.astype(np.int64) << 7, after
            if np.count_nonzero(more) > len(at) * 0.8:
                return self._long_varints(at)
            more = first > 127
        if len(longer := np.flatnonzero(more)):
            value[longer], after[longer] = self._long_varints(at.take(longer))
        return value, after

    def _long_varints(self, at: Array) -> tuple[Array, Array]:
        word = self._words_at(at)
        last = ~word & _U(0x8080808080808080)
        # Ones up to the lowest bit of `last`: the varint's own bytes, or all eight if it is longer.
        own = last ^ (last - _U(1))
        size = ((own & _U(0x0101010101010101)) * _U(0x0101010101010101)) >> _U(56)
        # Squeeze out the continuation bits: 8 groups of 7 bits, then 4 of 14, 2 of 28, 1 of 56.
        word &= own
        for shift, low in _SQUEEZES:
            high = np.right_shift(word, shift, out=own)
            high &= low << shift * _U(7)
            word &= low
            word |= high
        huge = np.flatnonzero(last == 0)
        if len(huge):
            ninth = self._bytes.take(at[huge] + 8, mode="clip").astype(_U)
            has_tenth = ninth >> _U(7)
            tenth = self._bytes.take(at[huge] + 9, mode="clip") * has_tenth
            word[huge] |= (ninth & _U(127)) << _U(56) | tenth << _U(63)
            size[huge] += _U(1) + has_tenth
        return word.view(np.int64), at + size.view(np.int64)
