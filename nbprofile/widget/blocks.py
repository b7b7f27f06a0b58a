"""The parts that a tab is made of. The page draws each kind and knows nothing of its subject."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..analysis.flame import Flame
from ..findings.advice import Advice
from ..report.tables import Table
from ..trace.arrays import Array
from ..units import shorten
from .protocol import Json
from .timeline.viewport import colour

Block = Json | Table
_MAX_BARS = 400


def note(text: str, advice: Advice | None = None) -> Json:
    return {"type": "note", "text": shorten(text, 2000), "advice": advice}


def figures(values: Mapping[str, str]) -> Json:
    return {
        "type": "figures",
        "values": [[label, shorten(value, 80)] for label, value in values.items()],
    }


def choice(options: Sequence[tuple[str, str]]) -> Json:
    """Buttons that each show another panel below them: a label and the panel's key for each."""
    return {"type": "choice", "options": [[shorten(label, 80), key] for label, key in options]}


def bars(
    title: str,
    labels: Sequence[str],
    series: Mapping[str, Array],
    go: Sequence[Json | None],
    muted: Array | None = None,
    unit: str = "us",
) -> Json:
    """A stacked bar for each label. Of too many, each bar shows the tallest of its neighbours."""
    heights = np.sum([np.abs(values) for values in series.values()], axis=0)
    per_bar = -(-len(labels) // _MAX_BARS)
    padded = np.append(heights, np.full(-len(labels) % per_bar, -1)).reshape(-1, per_bar)
    kept = padded.argmax(axis=1) + np.arange(len(padded)) * per_bar
    return {
        "type": "bars",
        "title": title + (f" (each bar is the tallest of {per_bar})" if per_bar > 1 else ""),
        "unit": unit,
        "labels": [shorten(labels[i], 80) for i in kept],
        "series": [
            {"name": shorten(name, 60), "values": np.asarray(values, np.float32)[kept]}
            for name, values in series.items()
        ],
        "go": [go[i] for i in kept],
        "muted": None if muted is None else muted[kept].astype(np.uint8),
    }


def area(
    title: str, time_us: Array, value: Array, event: Array, marks: Mapping[str, float]
) -> Json:
    """Bytes over time, as each stretch's highest reading, with labelled levels."""
    bucket = ((time_us - time_us[0]) / max(time_us[-1] - time_us[0], 1e-6) * 599).astype(int)
    order = np.lexsort((value, bucket))
    last = np.flatnonzero(np.diff(bucket, append=600))
    kept = np.union1d(order[last], last)
    return {
        "type": "area",
        "title": shorten(title, 200),
        "unit": "bytes",
        "x": time_us[kept],
        "y": value[kept].astype(np.float64),
        "event": event[kept].astype(np.int32),
        "marks": list(marks.items()),
    }


def scatter(title: str, axes: tuple[str, str], points: list[Json], line: list[list[float]]) -> Json:
    """Points of x, y, size, label and go on logarithmic axes, under a line."""
    return {"type": "scatter", "title": title, "axes": axes, "points": points, "line": line}


def flame(title: str, nodes: Flame) -> Json:
    return {
        "type": "flame",
        "title": title,
        "names": [shorten(name, 120) for name in nodes.name],
        "colour": np.array([colour(name) for name in nodes.name], np.uint8),
        "parent": nodes.parent.astype(np.int32),
        "total": nodes.total_ps / 1e6,
        "event": nodes.event.astype(np.int32),
    }


def tree(title: str, nodes: list[dict[str, Any]]) -> Json:
    """Nodes of label, detail, parent (a position, or -1), share, guilty and go; parents first."""
    return {"type": "tree", "title": shorten(title, 200), "nodes": nodes}
