"""A table as people see it: a frame with a heading and a unit for each column on show."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ... import units
from ...frameworks import NAMES, notebook, recorders
from ...trace.arrays import Array
from ...trace.frames import us
from ...trace.model import Trace
from ..advice import Advice
from . import columns as col
from .columns import Columns

PAGE_ROWS = 50


@dataclass(eq=False)
class Table:
    """A frame to show. A row leads to its `event`, or else to its `start_us` and `duration_us`."""

    title: str
    frame: pd.DataFrame
    columns: Columns
    events: Callable[[int], Array] | None = None
    """All the events behind the row at a position."""
    page_rows: int = PAGE_ROWS

    def texts(self, rows: int) -> list[list[str]]:
        """The first rows, as people read them."""
        records = self.frame.head(rows).to_dict("records")
        return [
            [cell_text(each[key], c.unit) for key, c in self.columns.items()] for each in records
        ]


def cell_text(value: Any, unit: str) -> str:
    if isinstance(value, Advice):
        return value.text
    if pd.isna(value):
        return ""
    if unit == "delta":
        sign = "+" if value > 0 else "−"
        return f"{sign if value else ''}{units.duration(abs(value))}"
    formats = {
        "us": units.duration,
        "share": units.percent,
        "bytes": units.size,
        "ratio": units.times,
    }
    if unit == "number":
        return f"{value:,}" if isinstance(value, int) else f"{value:,.3g}"
    return formats[unit](value) if unit in formats else str(value)


def shown_name(name: str, label: str) -> str:
    """As recorded, but for a tracer's frame in a cell, whose file means nothing to the user."""
    return label if notebook.NUMBERED.match(label) and not notebook.NUMBERED.match(name) else name


def by_name(trace: Trace, ids: Array | None, title: str) -> Table:
    """Count, total and self time for each name among some events, or among all of the job's."""
    if ids is None:
        # The profiler's own span around the whole recording would always lead, and a stream's
        # record of a wait repeats the host's.
        is_told = ~trace.category_mask(NAMES.bookkeeping + NAMES.sync_records)
        # The watch's lines cover all of the time again, and have a table of their own.
        is_traced = is_told & ~trace.category_mask(recorders.OF_WATCH)
        ids = np.flatnonzero(is_traced.take(trace.category))
        ids = ids if len(ids) else np.flatnonzero(is_told.take(trace.category))
    name, size = trace.name[ids], len(trace.names)
    counts = np.bincount(name, minlength=size)
    first = trace.name_sample.copy()
    first[name[::-1]] = ids[::-1]
    frame = pd.DataFrame(
        {
            "name": list(map(shown_name, trace.names, trace.labels)),
            "count": counts,
            "total_us": us(np.bincount(name, trace.duration_ps[ids], size)),
            "self_us": us(np.bincount(name, trace.self_ps[ids], size)),
            "event": first,
        }
    )[counts > 0].sort_values("self_us", ascending=False, kind="stable")
    frame["mean_us"] = frame["total_us"] / frame["count"]
    frame["share"] = frame["self_us"] / max(frame["self_us"].sum(), 1e-9)

    def events(row: int) -> Array:
        return ids[name == frame.index[row]]

    columns = {
        "name": col.text("Name"),
        "share": col.share("Share"),
        "self_us": col.time("Self"),
        "total_us": col.time("Total"),
    }
    return Table(
        title, frame, columns | {"count": col.number("Count"), "mean_us": col.time("Mean")}, events
    )
