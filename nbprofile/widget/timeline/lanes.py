"""The row on which each event of a track is drawn, so that none hides another."""

from __future__ import annotations

import heapq

import numpy as np

from ...trace.arrays import Array, Interner, appended, nearest_marked, running_max
from ...trace.model import Trace
from ...trace.nesting import siblings


def lanes(trace: Trace, track: int) -> Array:
    """The depth, unless siblings overlap: then one moves, with all inside it, to rows below."""
    first, stop = trace.track_bounds[track : track + 2]
    depth = trace.depth[first:stop]
    if track not in trace.crossed_tracks:
        return depth
    parent = np.maximum(trace.parent[first:stop] - first, -1)
    column = _columns(parent, trace.start_ps[first:stop], trace.duration_ps[first:stop])
    moved = np.flatnonzero(column)
    if not len(moved):
        return depth
    # Events share a sheet only if their parents do, so two on one sheet and depth never overlap.
    carrier = appended(nearest_marked(parent, column > 0), -1)
    sheets = Interner[tuple[int, ...]]({(): 0})
    sheet = np.zeros(len(depth) + 1, np.int64)
    for event in moved.tolist():
        above = sheet[carrier[parent[event]]]
        sheet[event] = sheets[int(above), int(depth[event]), int(column[event])]
    return np.unique(sheet[carrier[:-1]] << 32 | depth, return_inverse=True)[1]


def _columns(parent: Array, start_ps: Array, duration_ps: Array) -> Array:
    """0 for events that stay where they are; otherwise which alternative row they take."""
    order, first = siblings(np.arange(len(parent)), np.zeros_like(parent), parent)
    start_ps, end_ps = start_ps[order], (start_ps + duration_ps)[order]
    crossing = ~first & (start_ps < np.roll(running_max(end_ps, first), 1))
    cluster_starts = np.flatnonzero(~crossing)
    cluster_stops = appended(cluster_starts[1:], len(order))
    column = np.zeros(len(order), np.int64)
    crowded = cluster_stops - cluster_starts > 1
    for a, b in zip(cluster_starts[crowded].tolist(), cluster_stops[crowded].tolist(), strict=True):
        column[order[a:b]] = _pack(start_ps[a:b].tolist(), end_ps[a:b].tolist())
    return column


def _pack(starts: list[int], ends: list[int]) -> list[int]:
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    filled: list[int] = []
    columns = []
    for start, end in zip(starts, ends, strict=True):
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        column = heapq.heappop(free) if free else len(filled)
        if column == len(filled):
            filled.append(0)
        filled[column] += end - start
        heapq.heappush(busy, (end, column))
        columns.append(column)
    # The fullest column stays in place, so that a short straggler moves rather than a whole step.
    fullest = filled.index(max(filled))
    return [0 if column == fullest else fullest if column == 0 else column for column in columns]
