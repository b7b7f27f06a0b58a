"""Finding events by name or argument, and stepping through them in time order."""

from __future__ import annotations

import re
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
    """Stretches of `order`, each in time order. Stepping costs a bisection of each stretch."""

    trace: Trace
    order: Array
    first: Array
    stop: Array
    contains: Callable[[Array], Array]

    def __len__(self) -> int:
        return int((self.stop - self.first).sum())

    def _bisect(self, time_ps: int, event: int) -> Array:
        """In each stretch, the first match that is not before (time, event)."""
        low, high = self.first.copy(), self.stop.copy()
        while len(open_ := np.flatnonzero(low < high)):
            middle = (low[open_] + high[open_]) // 2
            ids = self.order[middle]
            start_ps = self.trace.start_ps[ids]
            before = (start_ps < time_ps) | ((start_ps == time_ps) & (ids < event))
            low[open_[before]], high[open_[~before]] = middle[before] + 1, middle[~before]
        return low

    def step(self, time_ps: int, event: int, backward: bool) -> tuple[int, int]:
        """The match after or before (time, event), wrapping round, and how many precede it."""
        at = self._bisect(time_ps, event + (not backward))
        if not (at > self.first if backward else at < self.stop).any():
            at = self.stop if backward else self.first
        ids = self.order[(at - 1)[at > self.first] if backward else at[at < self.stop]]
        chosen = ids[np.lexsort((ids, self.trace.start_ps[ids]))[-1 if backward else 0]]
        return int(chosen), int((at - self.first).sum()) - backward


class Search:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._last: tuple[str, Matches] | None = None

    @cached_property
    def _by_name(self) -> tuple[Array, Array, list[str]]:
        trace = self._trace
        order = np.argsort(trace.start_ps, kind="stable").astype(np.int32)
        name = trace.name[order].astype(np.min_scalar_type(len(trace.names)))
        bounds = np.append(0, np.cumsum(np.bincount(name, minlength=len(trace.names))))
        texts = [f"{a}\n{b}".lower() for a, b in zip(trace.names, trace.labels, strict=True)]
        return order[np.argsort(name, kind="stable")], bounds, texts

    def find(self, query: str) -> Matches:
        """Names that contain the text; if there are none, arguments: `value` or `key=value`."""
        if self._last is None or self._last[0] != query:
            self._last = query, self._in_names(query.lower()) or self._in_args(query)
        return self._last[1]

    def _in_names(self, text: str) -> Matches:
        order, bounds, texts = self._by_name
        found = np.array([text in each for each in texts], bool)
        name = self._trace.name
        first, stop = bounds[:-1][found], bounds[1:][found]
        return Matches(self._trace, order, first, stop, lambda ids: found[name[ids]])

    def _in_args(self, query: str) -> Matches:
        trace, keys, text = self._trace, None, query
        if (pair := _KEY_AND_VALUE.fullmatch(query)) and trace.args.may_have(pair[1]):
            keys, text = [pair[1]], pair[2]
        found = np.zeros(len(trace), bool)
        for first in range(0, len(trace), _CHUNK_EVENTS):
            ids = np.arange(first, min(first + _CHUNK_EVENTS, len(trace)))
            for column in trace.args.get(ids, keys).values():
                found[ids[_rows_with(column, text.lower())]] = True
        ids = np.flatnonzero(found)
        order = ids[np.argsort(trace.start_ps[ids], kind="stable")]
        return Matches(trace, order, ints([0]), ints([len(ids)]), found.__getitem__)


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
