"""Finding events by name or argument, and stepping through them in time order."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...trace.args import Column
from ...trace.arrays import Array, ints, joined
from ...trace.model import Trace

_KEY_AND_VALUE = re.compile(r"([^=]+?)\s*=\s*(.*)", re.DOTALL)
_CHUNK_EVENTS = 200_000


@dataclass
class Matches:
    """Some groups of events, each in time order. A step costs one bisection for each group."""

    trace: Trace
    by_time: Array
    keys: Array
    """Ascending: each event's group in the high half, and its place in `by_time` in the low."""
    groups: Array
    contains: Callable[[Array], Array]

    def _at(self, place: int) -> Array:
        return self.keys.searchsorted((self.groups << 32) + place)

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        return self._at(0), self._at(2**32)

    def __len__(self) -> int:
        first, stop = self._bounds
        return int((stop - first).sum())

    def step(self, time_ps: int, event: int, backward: bool) -> tuple[int, int]:
        """The match after or before (time, event), wrapping round, and how many precede it."""
        start_ps, (first, stop) = self.trace.start_ps, self._bounds
        place = bisect_left(
            self.by_time, (time_ps, event + (not backward)), key=lambda id_: (start_ps[id_], id_)
        )
        at = self._at(place)
        if not (at > first if backward else at < stop).any():
            at = stop if backward else first
        places = self.keys[(at - 1)[at > first] if backward else at[at < stop]] & 0xFFFFFFFF
        chosen = self.by_time[places.max() if backward else places.min()]
        return int(chosen), int((at - first).sum()) - backward


class Search:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._last: tuple[str, Matches] | None = None

    @cached_property
    def _index(self) -> tuple[Array, Array, list[str]]:
        trace = self._trace
        by_time = np.argsort(trace.start_ps, kind="stable").astype(np.int32)
        name = trace.name[by_time].astype(np.min_scalar_type(len(trace.names)))
        keys = np.argsort(name, kind="stable")
        keys += np.repeat(
            np.arange(len(trace.names)) << 32, np.bincount(name, minlength=len(trace.names))
        )
        texts = [f"{a}\n{b}".lower() for a, b in zip(trace.names, trace.labels, strict=True)]
        return by_time, keys, texts

    def find(self, query: str) -> Matches:
        """Names that contain the text; if there are none, arguments: `value` or `key=value`."""
        last = self._last
        if last is None or last[0] != query:
            last = self._last = query, self._in_names(query.lower()) or self._in_args(query)
        return last[1]

    def _in_names(self, text: str) -> Matches:
        by_time, keys, texts = self._index
        found, name = np.array([text in each for each in texts], bool), self._trace.name
        return Matches(
            self._trace, by_time, keys, np.flatnonzero(found), lambda ids: found[name[ids]]
        )

    def _in_args(self, query: str) -> Matches:
        trace, keys, text = self._trace, None, query
        if (pair := _KEY_AND_VALUE.fullmatch(query)) and trace.args.may_have(pair[1]):
            keys, text = [pair[1]], pair[2]
        found = np.zeros(len(trace), bool)
        for first in range(0, len(trace), _CHUNK_EVENTS):
            ids = np.arange(first, min(first + _CHUNK_EVENTS, len(trace)))
            for column in trace.args.get(ids, keys).values():
                found[ids[_rows_with(column, text.lower())]] = True
        by_time = self._index[0]
        return Matches(trace, by_time, np.flatnonzero(found[by_time]), ints([0]), found.__getitem__)


def _rows_with(column: Column, text: str) -> Array:
    """Text matches a part of a string, and a number only the whole number."""
    rows = []
    for at, values in column.parts:
        if not text:
            rows.append(at)
        elif values.dtype.kind in "Ob":
            code, distinct = pd.factorize(np.array(list(map(str, values.tolist())), object))
            rows.append(at[np.array([text in each.lower() for each in distinct], bool)[code]])
        elif re.fullmatch(r"-?\d{1,20}", text) and values.dtype.kind != "f":
            rows.append(at[values.view(np.uint64) == np.uint64(int(text) % 2**64)])
        elif re.fullmatch(r"-?\d+\.?\d*", text):
            rows.append(at[values == float(text)])
    return joined(rows)
