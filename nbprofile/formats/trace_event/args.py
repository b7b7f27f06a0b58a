"""JSON arguments, kept as text and decoded on demand."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from ...trace.args import Column
from ...trace.arrays import Array, Interner, appended, groups, run_starts
from ..collector import paused_collector
from .key_endings import KeyEndings

_NULL = msgspec.Raw(b"null")
# Picking keys costs a slot for each, whether the record has it or not.
_MOST_PICKED = 32
# Records decoded together: enough that a rare key's values share the cost of a part.
_AT_ONCE = 2**14
_PEEKED_BYTES = 2**16

_Found = tuple[str, Array | slice, list[Any]]
"""A key, some records, and their values."""


@lru_cache(maxsize=64)
def _decoder(keys: tuple[str, ...], raw: frozenset[str]) -> msgspec.json.Decoder[Any]:
    """A decoder that builds objects for these keys only, and leaves the `raw` ones as text."""
    fields = [
        (f"f{i}", msgspec.Raw, _NULL) if key in raw else (f"f{i}", Any, None)
        for i, key in enumerate(keys)
    ]
    rename = {f"f{i}": key for i, key in enumerate(keys)}
    struct = msgspec.defstruct("Picked", fields, rename=rename, gc=False)
    return msgspec.json.Decoder(list[struct])  # type: ignore[valid-type]


def _as_dict(text: bytes) -> dict[str, Any]:
    """The standard library also reads what msgspec refuses, such as numbers out of range."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text.decode()
    return value if isinstance(value, dict) else {"value": value}


class ArgTexts:
    """Each record's `args`, in batches."""

    def __init__(self) -> None:
        self._first_rows = [0]
        self._texts: list[bytes] = []
        self._bounds: dict[int, Array] = {}
        self._has: dict[str, bool] = {}

    def __len__(self) -> int:
        return self._first_rows[-1]

    def append(self, text: bytes, count: int) -> None:
        """`text` has a zero byte between one record's and the next."""
        self._first_rows.append(len(self) + count)
        self._texts.append(text)

    def _bounds_of(self, batch: int) -> Array:
        if batch not in self._bounds:
            text = self._texts[batch]
            ends = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
            bounds = np.concatenate([[0], ends + 1, [len(text) + 1]])
            self._bounds[batch] = bounds.astype(np.min_scalar_type(len(text) + 1))
        return self._bounds[batch]

    @cached_property
    def _endings(self) -> KeyEndings:
        return KeyEndings(self._texts)

    def may_have(self, key: str) -> bool:
        if key not in self._has:
            quoted = f'"{key}"'
            is_plain = json.dumps(key) == quoted and "/" not in key
            self._has[key] = not is_plain or (
                self._endings.admit(quoted.encode())
                and any(quoted.encode() in text for text in self._texts)
            )
        return self._has[key]

    def mention(self, key: str) -> Array:
        """Which records have a plain `key` somewhere in their text. Nothing is decoded."""
        quoted, found = f'"{key}"'.encode(), np.zeros(len(self), bool)
        for batch, text in enumerate(self._texts):
            if quoted in text:
                gaps = np.fromiter(map(len, text.split(quoted)[:-1]), np.int64)
                last_bytes = np.cumsum(gaps + len(quoted)) - 1
                rows = np.searchsorted(self._bounds_of(batch), last_bytes, "right") - 1
                found[self._first_rows[batch] + rows] = True
        return found

    def _gathered(self, rows: Array) -> Iterator[tuple[Array, bytes]]:
        """Some positions in `rows` at a time, and their texts with zero bytes between."""
        positions: list[Array] = []
        pieces: list[bytes] = []
        count = 0
        for batch, at in groups(np.searchsorted(self._first_rows, rows, "right") - 1):
            text, bounds = self._texts[batch], self._bounds_of(batch)
            own = rows[at] - self._first_rows[batch]
            # Records that follow one another are cut out as one.
            begins = run_starts(own - np.arange(len(own)))
            first, stop = bounds[own[begins]], bounds[own[appended(begins[1:], True)] + 1] - 1
            pieces += [text[a:b] for a, b in zip(first.tolist(), stop.tolist(), strict=True)]
            positions.append(at)
            count += len(at)
            if count >= _AT_ONCE:
                yield np.concatenate(positions), b"\0".join(pieces)
                positions, pieces, count = [], [], 0
        if count:
            yield np.concatenate(positions), b"\0".join(pieces)

    def dicts(self, rows: Array) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = [{}] * len(rows)
        for at, text in self._gathered(rows):
            for position, values in zip(at.tolist(), _dicts(text), strict=True):
                found[position] = values
        return found

    def decode(self, rows: Array, keys: Collection[str] | None) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        with paused_collector():
            for at, text in self._gathered(rows):
                for key, having, values in _picked(text, keys) or _sorted_by_key(text, keys):
                    columns.setdefault(key, Column(len(rows))).add_objects(at[having], values)
        return columns


def _as_list(text: bytes) -> bytes:
    return b"[%b]" % text.replace(b"\0", b",")


def _dicts(text: bytes) -> list[dict[str, Any]]:
    try:
        return msgspec.json.decode(_as_list(text), type=list[dict[str, Any]])
    except (msgspec.DecodeError, RecursionError):
        return [{} if piece == b"null" else _as_dict(piece) for piece in text.split(b"\0")]


def _picked(text: bytes, keys: Collection[str] | None) -> list[_Found] | None:
    """A few keys, without building the others. None if they cannot be read this way."""
    if keys is None or len(keys) > _MOST_PICKED:
        return None
    keys = tuple(dict.fromkeys(keys))
    raw = frozenset(key for key in keys if _starts_as_list(text, key))
    found: list[_Found] = []
    try:
        picked = _decoder(keys, raw).decode(_as_list(text))
        for i, key in enumerate(keys):
            values = map(attrgetter(f"f{i}"), picked)
            if key in raw:
                values = map(cache(msgspec.json.decode), map(bytes, values))
            found.append((key, slice(None), list(values)))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return found


def _starts_as_list(text: bytes, key: str) -> bool:
    """Lists, such as shapes, take many objects and repeat, so equal ones are decoded once."""
    name = b'"%b":' % key.encode(errors="replace")
    at = text.find(name, 0, _PEEKED_BYTES)
    return at >= 0 and b"[" in text[at + len(name) : at + len(name) + 2]


def _sorted_by_key(text: bytes, keys: Collection[str] | None) -> list[_Found]:
    dicts, codes = _dicts(text), Interner[str]()
    record = np.repeat(np.arange(len(dicts)), np.fromiter(map(len, dicts), np.int64, len(dicts)))
    code = np.fromiter(map(codes.__getitem__, chain.from_iterable(dicts)), np.int64, len(record))
    values = np.fromiter(chain.from_iterable(map(dict.values, dicts)), object, len(record))
    wanted = codes if keys is None else set(keys)
    by_key = zip(codes, groups(code.astype(np.min_scalar_type(len(codes)))), strict=True)
    return [(key, record[at], values[at].tolist()) for key, (_, at) in by_key if key in wanted]


class PairedArgs:
    """The arguments of events: those of each one's beginning, then those of its end."""

    def __init__(self, texts: ArgTexts, begin: Array, end: Array) -> None:
        self._texts, self._begin, self._end = texts, begin, end

    def may_have(self, key: str) -> bool:
        return self._texts.may_have(key)

    def decode(self, rows: Array, keys: Collection[str] | None) -> dict[str, Column]:
        columns = self._texts.decode(self._begin[rows], keys)
        ended = np.flatnonzero(self._end[rows] >= 0)
        for key, column in self._texts.decode(self._end[rows[ended]], keys).items():
            for at, values in column.parts:
                columns.setdefault(key, Column(len(rows))).add(ended[at], values)
        return columns
