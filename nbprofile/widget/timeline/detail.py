"""Level of detail: for each bucket of time, a row's longest slice and how many it stands for.

Buckets are 2**level picoseconds wide and aligned, so each level is built from the one below, and
a request costs what the screen shows however many events lie behind it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...trace.arrays import Array, appended, run_starts

# Levels are kept from where a bucket holds about this many slices; finer ones are scanned.
_SLICES_PER_BUCKET = 16
MAX_LEVEL = 62


class Buckets(NamedTuple):
    start_ps: Array
    """Of the first slice in each bucket."""
    longest: Array
    """The id of the longest."""
    longest_ps: Array
    size: Array


def _coarsen(fine: Buckets, level: int) -> Buckets:
    is_first = run_starts(fine.start_ps >> level)
    first = np.flatnonzero(is_first)
    if len(first) == len(is_first):
        return fine
    longest_ps = np.maximum.reduceat(fine.longest_ps, first)
    ties = np.flatnonzero(
        fine.longest_ps == np.repeat(longest_ps, np.diff(first, append=len(is_first)))
    )
    best = ties[np.searchsorted(ties, first)]
    return Buckets(
        fine.start_ps[first], fine.longest[best], longest_ps, np.add.reduceat(fine.size, first)
    )


class Row:
    """Slices that do not overlap, in time order. `ids` index `duration_ps`, which is shared."""

    def __init__(self, ids: Array, start_ps: Array, duration_ps: Array) -> None:
        self.ids, self.start_ps, self._duration_ps = ids, start_ps[ids], duration_ps
        extent_ps = int(self.start_ps[-1] - self.start_ps[0]) if len(ids) else 0
        self._finest = min(
            (extent_ps * _SLICES_PER_BUCKET // max(len(ids), 1)).bit_length(), MAX_LEVEL
        )
        self._levels: dict[int, Buckets] = {}

    def _singly(self, first: int, stop: int) -> Buckets:
        ids = self.ids[first:stop]
        ones = np.ones(len(ids), np.int32)
        return Buckets(self.start_ps[first:stop], ids, self._duration_ps.take(ids), ones)

    def _level(self, level: int) -> Buckets:
        if level not in self._levels:
            # Skipping levels keeps the first request, at a coarse one, to a few passes.
            below = max(self._finest, (level - 1) // 4 * 4)
            fine = self._singly(0, len(self.ids)) if level == self._finest else self._level(below)
            self._levels[level] = _coarsen(fine, level)
        return self._levels[level]

    def between(self, from_ps: int, to_ps: int, level: int) -> tuple[Array, Array]:
        """The ids and counts that stand for every slice touching the aligned range."""
        first, stop = self.start_ps.searchsorted((from_ps, to_ps)).tolist()
        if level < self._finest or stop - first < 64:
            found = _coarsen(self._singly(first, stop), level)
            ids, counts = found.longest, found.size
        else:
            kept = self._level(level)
            a, b = kept.start_ps.searchsorted((from_ps, to_ps)).tolist()
            ids, counts = kept.longest[a:b], kept.size[a:b]
        # The slice that reaches in from the left can be followed by instants at its own start.
        if first:
            before = int(self.start_ps.searchsorted(self.start_ps[first - 1]))
            if self.start_ps[before] + self._duration_ps[self.ids[before]] > from_ps:
                return appended(self.ids[before], ids), appended(1, counts)
        return ids, counts


def rows(ids: Array, lane: Array, count: int, start_ps: Array, duration_ps: Array) -> list[Row]:
    """Split time-ordered slices by lane."""
    ids = ids.astype(np.int32, copy=False)
    if count > 1:
        ids = ids[np.argsort(lane.astype(np.min_scalar_type(count)), kind="stable")]
    bounds = np.cumsum(np.bincount(lane, minlength=count))[:-1]
    return [Row(own, start_ps, duration_ps) for own in np.split(ids, bounds)]
