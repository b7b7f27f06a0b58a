"""What the page has selected: one event, or an area of time across some tracks."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ...analysis.flame import call_tree
from ...report.tables import Table, by_name
from ...trace.arrays import Array, joined
from ...trace.frames import us
from ...trace.model import Links, Trace
from ...units import shorten
from .. import blocks
from ..protocol import Json
from .tracks import Tracks

_MAX_ARGS, _MAX_LINKS = 100, 100


def arg_text(value: Any, limit: int = 1000) -> str:
    """As text, so that the page cannot round a 64-bit integer."""
    if isinstance(value, bytes):
        return f"{len(value):,} bytes"
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    return shorten(text, limit)


def event_details(tracks: Tracks, event: int) -> Json:
    trace = tracks.trace
    args = list(trace.args.of(event).items())[:_MAX_ARGS]
    parent = int(trace.parent[event])
    return tracks.locate(event) | {
        "name": shorten(trace.names[trace.name[event]], 4000),
        "category": shorten(trace.categories[trace.category[event]], 200),
        "self": us(trace.self_ps[event]),
        "parent": None if parent < 0 else {"event": parent, "name": _label(trace, parent)},
        "args": [[shorten(key, 100), arg_text(value)] for key, value in args],
    }


def _label(trace: Trace, event: int) -> str:
    return shorten(trace.labels[trace.name[event]], 120)


def linked(tracks: Tracks, links: list[Links], event: int) -> list[Json]:
    found = [
        (each.kind, int(other), incoming)
        for each in links
        for incoming, here, there in (
            (True, each.target, each.source),
            (False, each.source, each.target),
        )
        for other in there[here == event][:_MAX_LINKS]
    ]
    return [
        tracks.locate(other)
        | {"name": _label(tracks.trace, other), "kind": shorten(kind, 60), "incoming": incoming}
        for kind, other, incoming in found[:_MAX_LINKS]
    ]


class Area:
    """The events of some tracks that touch a stretch of time."""

    def __init__(self, trace: Trace, tracks: list[int], from_ps: int, to_ps: int) -> None:
        self._trace, self._tracks = trace, sorted(set(tracks))
        self._from_ps, self._to_ps = from_ps, to_ps
        parts = []
        for track in self._tracks:
            first, stop = trace.track_bounds[track : track + 2]
            stop = first + np.searchsorted(trace.start_ps[first:stop], to_ps, "right")
            end_ps = trace.start_ps[first:stop] + trace.duration_ps[first:stop]
            parts.append(first + np.flatnonzero(end_ps >= from_ps))
        self.ids: Array = joined(parts)

    def table(self) -> Table:
        return by_name(self._trace, self.ids, "Selection")

    def flame(self) -> Json:
        trace, ids = self._trace, self.ids
        within_ps = np.minimum(trace.end_ps(ids), self._to_ps) - np.maximum(
            trace.start_ps[ids], self._from_ps
        )
        return blocks.flame("", call_tree(trace, ids, within_ps))

    def expression(self, run: str) -> str:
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
            keys = [(track.host, track.process, track.name) for track in chosen]
            tests.append(f'e.set_index(["host", "process", "track"]).index.isin({keys!r})')
        return f"{run}.events.loc[lambda e: {' & '.join(tests)}]"
