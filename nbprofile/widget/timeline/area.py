"""A selected area: the events of some tracks that touch a stretch of time."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...analysis.flame import call_tree
from ...errors import ProfileError
from ...report.tables.table import Table, by_name
from ...trace.arrays import Array, joined, position, sum_by
from ...trace.frames import us
from ...trace.model import Trace
from .. import blocks
from ..protocol.blocks import FlameBlock

# Few, because a narrow widget puts the flame graph beneath them.
_PAGE_ROWS = 10
_MAX_LISTED = 50_000


class Area:
    """Its table and its flame graph both count only the time inside it."""

    def __init__(
        self, trace: Trace, tracks: list[int], from_ps: int, to_ps: int, among: Array | None = None
    ) -> None:
        """Given ascending ids, it holds only events that are `among` those."""
        self._trace, self._tracks = trace, sorted(set(tracks))
        self._from_ps, self._to_ps = from_ps, to_ps
        parts = []
        for track in self._tracks:
            first, stop = trace.track_bounds[track : track + 2]
            stop = first + np.searchsorted(trace.start_ps[first:stop], to_ps, "right")
            end_ps = trace.start_ps[first:stop] + trace.duration_ps[first:stop]
            parts.append(first + np.flatnonzero(end_ps >= from_ps))
        self._touching = ids = joined(parts)
        self.ids: Array = ids if among is None else ids[position(among, ids) >= 0]
        self.is_narrowed = among is not None

    @cached_property
    def _inside_ps(self) -> Array:
        return self._clipped_ps(self.ids)

    def _clipped_ps(self, ids: Array) -> Array:
        start_ps, end_ps = self._trace.start_ps[ids], self._trace.end_ps(ids)
        return np.minimum(end_ps, self._to_ps) - np.maximum(start_ps, self._from_ps)

    @property
    def whole_events(self) -> Array:
        """Without those that reach out of it, such as the call around the whole loop."""
        result: Array = self.ids[self._inside_ps == self._trace.duration_ps[self.ids]]
        return result

    def self_ps(self) -> Array:
        """By event, in the area. It is less that of all its children, be they selected or not."""
        trace, ids, inside_ps = self._trace, self._touching, self._clipped_ps(self._touching)
        is_cut = inside_ps < trace.duration_ps[ids]
        cut = ids[is_cut]
        parent = position(cut, trace.parent[ids])
        children_ps = sum_by(parent[parent >= 0], inside_ps[parent >= 0], len(cut))
        self_ps = trace.self_ps.copy()
        self_ps[cut] = np.maximum(inside_ps[is_cut] - children_ps, 0)
        return self_ps

    def table(self) -> Table:
        duration_ps = self._trace.duration_ps.copy()
        duration_ps[self.ids] = self._inside_ps
        clipped = replace(self._trace, duration_ps=duration_ps, self_ps=self.self_ps())
        return replace(by_name(clipped, self.ids, ""), page_rows=_PAGE_ROWS)

    def flame(self) -> FlameBlock:
        trace, ids, inside_ps = self._trace, self.ids, self._inside_ps
        nodes = call_tree(trace, ids, inside_ps)
        all_ps = inside_ps[position(ids, trace.parent[ids]) < 0].sum(dtype=np.float64)
        block = blocks.flame("", nodes)
        block.left_out_us = float(us(max(all_ps - nodes.total[nodes.parent < 0].sum(), 0)))
        return block

    def expression(self) -> str:
        """Python that picks these events out of `run.events`."""
        if self.is_narrowed:
            if len(self.ids) > _MAX_LISTED:
                raise ProfileError("These events are too many to list. Use the widget's selection.")
            return str(self.ids.tolist())
        tracks = self._trace.tracks
        chosen = [tracks[i] for i in self._tracks]
        # Half a picosecond outside, so that floats pick the same events as integers did.
        tests = [
            f"(e.start_us <= {us(self._to_ps + 0.5)!r})",
            f"(e.start_us + e.duration_us >= {us(self._from_ps - 0.5)!r})",
        ]
        names = list(dict.fromkeys(track.name for track in chosen))
        if len(chosen) == len(tracks):
            pass
        elif sum(track.name in names for track in tracks) == len(chosen):
            tests.append(f"e.track.isin({names!r})")
        else:
            tests.append(f"({' | '.join(self._id_tests())})")
        return f"lambda e: {' & '.join(tests)}"

    def _id_tests(self) -> list[str]:
        """A track's events have consecutive ids, which tell it from others of the same name."""
        bounds, chosen = self._trace.track_bounds, set(self._tracks)
        firsts = [bounds[i] for i in self._tracks if i - 1 not in chosen]
        stops = [bounds[i + 1] for i in self._tracks if i + 1 not in chosen]
        pairs = zip(firsts, stops, strict=True)
        return [f"(e.index >= {first}) & (e.index < {stop})" for first, stop in pairs]
