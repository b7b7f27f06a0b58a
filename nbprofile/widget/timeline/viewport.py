"""A viewport's slices as a tile: flat arrays whose size follows the screen, not the profile."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ...report.tables.critical_path import PART_LABELS
from ...trace.arrays import Array, appended, joined
from ...trace.model import PS_PER_US, Counter
from ...units import shorten
from ..protocol.message import Span
from ..protocol.timeline import CounterReadings, Tile
from .detail import MAX_LEVEL, Row
from .track import TimelineTrack
from .tracks import LABEL_CHARS

# A slice takes 23 bytes, so with its names a reply stays under 1 MB.
MAX_SLICES = 32_000
_NO_NAME = 0xFFFF
_LINE = re.compile(r"(.{1,300}?):(\d{1,9})(?:  | in )")
COLOURS = 16
"""For names. After them comes one for each part of a step, as in the chart of the steps."""


@lru_cache(maxsize=2**16)
def colour(label: str) -> int:
    """The same for a name in every run, and for names that differ only in a number."""
    if label in PART_LABELS:
        return COLOURS + PART_LABELS.index(label)
    # Neighbouring lines differ only in their number, and have to be told apart.
    if line := _LINE.match(label):
        return (zlib.crc32(line[1].encode()) + 7 * int(line[2])) % COLOURS
    return zlib.crc32(re.sub(r"\d+", "", label[:200]).encode()) % COLOURS


def level_for(pixel_ps: float) -> int:
    """Buckets between 0.7 and 1.4 pixels wide."""
    return min(max(round(np.log2(max(pixel_ps, 1))), 0), MAX_LEVEL - 2)


def tile(
    shown: list[TimelineTrack],
    wanted: list[tuple[int, int]],
    from_ps: int,
    to_ps: int,
    level: int,
    rows_of: Callable[[TimelineTrack], list[Row]] = lambda track: track.rows,
    max_slices: int = MAX_SLICES,
) -> Tile:
    """Each wanted (track, row) between two times; coarser than `level` if that is too much."""
    level = max(level, level_for((to_ps - from_ps) / 16_000))
    counters = [(track, found) for track, _ in wanted if (found := shown[track].counter)]
    wanted = [(track, row) for track, row in wanted if shown[track].slices]
    rows = [rows_of(shown[track])[row] for track, row in wanted]
    while True:
        first_ps, stop_ps = from_ps >> level << level, ((to_ps >> level) + 1) << level
        found_rows = [row.between(first_ps, stop_ps, level) for row in rows]
        readings = [_readings(counter, first_ps, stop_ps, level) for _, counter in counters]
        total = sum(len(ids) for ids, _ in found_rows) + sum(len(each) // 4 for each in readings)
        if total <= max_slices or level >= MAX_LEVEL - 2:
            break
        level += max(1, int(np.log2(total / max_slices)))

    sources = [
        (shown[track].slices, ids) for (track, _), (ids, _) in zip(wanted, found_rows, strict=True)
    ]
    start_ps = joined([slices.start_ps[ids] for slices, ids in sources if slices])
    duration_ps = joined([slices.duration_ps[ids] for slices, ids in sources if slices])
    buckets = (stop_ps - first_ps) >> level

    def x(time_ps: Array) -> Array:
        return np.clip((time_ps - first_ps) / 2**level, -64, buckets + 64).astype(np.float32)

    offsets: dict[int, int] = {}
    label = []
    for slices, ids in sources:
        assert slices is not None
        label.append(
            slices.name[ids].astype(np.int64) | offsets.setdefault(id(slices), len(offsets)) << 32
        )
    lists = list({id(slices): slices.labels for slices, _ in sources if slices}.values())
    distinct, name = np.unique(joined(label), return_inverse=True)
    labels = [lists[code >> 32][code & 0xFFFFFFFF] for code in distinct.tolist()]
    names, place = _affordable(labels, name, duration_ps, max_slices * 4)
    return Tile(
        from_us=first_ps / PS_PER_US,
        to_us=stop_ps / PS_PER_US,
        bucket_us=2**level / PS_PER_US,
        tracks=np.array([track for track, _ in wanted], np.int32),
        rows=np.array([row for _, row in wanted], np.int32),
        sizes=np.array([len(ids) for ids, _ in found_rows], np.int32),
        left=x(start_ps),
        right=x(start_ps + duration_ps),
        duration_us=(duration_ps / PS_PER_US).astype(np.float32),
        id=joined([ids for ids, _ in found_rows]).astype(np.int32),
        count=joined([counts for _, counts in found_rows]).astype(np.int32),
        colour=np.array([colour(each) for each in labels], np.uint8)[name],
        name=place[name],
        names=names,
        counters=[
            CounterReadings(track, value_range(counter), each)
            for (track, counter), each in zip(counters, readings, strict=True)
        ],
    )


def _affordable(
    labels: list[str], name: Array, duration_ps: Array, budget: int
) -> tuple[list[str], Array]:
    """The labels that fit in `budget` bytes, widest slices first, and where each one went."""
    widest = np.zeros(len(labels), np.int64)
    np.maximum.at(widest, name, duration_ps)
    names: list[str] = []
    place = np.full(len(labels), _NO_NAME, np.uint16)
    for code in np.argsort(-widest, kind="stable").tolist():
        text = shorten(labels[code], LABEL_CHARS)
        budget -= len(json.dumps(text)) + 2
        if budget < 0:
            break
        place[code] = len(names)
        names.append(text)
    return names, place


def value_range(counter: Counter) -> Span:
    return min(0.0, counter.extremes[0]), max(0.0, counter.extremes[1])


def _readings(counter: Counter, first_ps: int, stop_ps: int, level: int) -> Array:
    """For each bucket with samples: its position, and its lowest, highest and last value."""
    edges = counter.time_ps.searchsorted(np.arange(first_ps, stop_ps + 1, 1 << level))
    first = edges[:-1][edges[1:] > edges[:-1]]
    # The value that held on entering.
    first = appended(edges[0] - 1, first) if edges[0] else first
    if not len(first):
        return np.empty(0, np.float32)
    values = counter.value[first[0] : edges[-1]]
    columns = [
        np.maximum((counter.time_ps[first] - first_ps) / 2**level, -1),
        np.minimum.reduceat(values, first - first[0]),
        np.maximum.reduceat(values, first - first[0]),
        counter.value[appended(first[1:], edges[-1]) - 1],
    ]
    return np.clip(np.stack(columns, axis=1), -3e38, 3e38).astype(np.float32).ravel()
