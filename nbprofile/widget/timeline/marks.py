"""Events to light up. They get rows of their own, so that none is lost behind a longer one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...trace.arrays import Array
from .detail import Row
from .tracks import TimelineTrack


class Marks:
    def __init__(self, contains: Callable[[Array], Array]) -> None:
        self._contains = contains
        self._rows: dict[TimelineTrack, list[Row]] = {}

    @classmethod
    def of(cls, ids: Array, event_count: int) -> Marks:
        is_marked = np.zeros(event_count, bool)
        is_marked[ids] = True
        return cls(is_marked.__getitem__)

    def rows(self, track: TimelineTrack) -> list[Row]:
        if track not in self._rows:
            ids, lane = track.members()
            lit = np.zeros(len(ids), bool) if track.recorded is None else self._contains(ids)
            self._rows[track] = track.split(ids[lit], lane[lit])
        return self._rows[track]
