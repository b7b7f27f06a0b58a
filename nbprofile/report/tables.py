"""A table as people see it: a frame with a heading and a unit for each column on show."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import units
from ..findings.advice import Advice
from ..trace.arrays import Array
from ..trace.frames import us
from ..trace.model import Trace

PAGE_ROWS = 50
_UNITS = {"_us": "us", "share": "share", "bytes": "bytes", "speedup": "ratio", "advice": "advice"}


@dataclass(eq=False)
class Table:
    """A frame to show. A row leads to its `event`, or else to its `start_us` and `duration_us`."""

    title: str
    frame: pd.DataFrame
    columns: dict[str, str]
    """Headings by column. How a column's name ends gives its unit."""
    events: Callable[[int], Array] | None = None
    """All the events behind the row at a position."""
    page_rows: int = PAGE_ROWS

    def unit(self, column: str) -> str:
        if column.startswith("delta"):
            return "delta"
        named = (unit for ending, unit in _UNITS.items() if column.endswith(ending))
        is_number = self.frame[column].dtype.kind in "iuf"
        return next(named, "number" if is_number else "text")

    def texts(self, rows: int) -> list[list[str]]:
        """The first rows, as people read them."""
        records = self.frame.head(rows).to_dict("records")
        return [[cell_text(each[c], self.unit(c)) for c in self.columns] for each in records]


def cell_text(value: Any, unit: str) -> str:
    if isinstance(value, Advice):
        return value.text
    if pd.isna(value):
        return ""
    if unit == "delta":
        return "+" * (value > 0) + "−" * (value < 0) + units.duration(abs(value))
    formats = {
        "us": units.duration,
        "share": units.percent,
        "bytes": units.size,
        "ratio": units.times,
    }
    if unit == "number":
        return f"{value:,}" if isinstance(value, int) else f"{value:,.3g}"
    return formats[unit](value) if unit in formats else str(value)


def by_name(trace: Trace, ids: Array | None, title: str) -> Table:
    """Count, total and self time for each name among some events, or among all."""
    rows = slice(None) if ids is None else ids
    name, size = trace.name[rows], len(trace.names)
    counts = np.bincount(name, minlength=size)
    first = trace.name_sample.copy()
    if ids is not None:
        first[name[::-1]] = ids[::-1]
    frame = pd.DataFrame(
        {
            "name": trace.names,
            "count": counts,
            "total_us": us(np.bincount(name, trace.duration_ps[rows], size)),
            "self_us": us(np.bincount(name, trace.self_ps[rows], size)),
            "event": first,
        }
    )[counts > 0].sort_values("self_us", ascending=False, kind="stable")
    frame["mean_us"] = frame["total_us"] / frame["count"]
    frame["share"] = frame["self_us"] / max(frame["self_us"].sum(), 1e-9)

    def events(row: int) -> Array:
        found = np.flatnonzero(trace.name[rows] == frame.index[row])
        return found if ids is None else ids[found]

    columns = {"name": "Name", "share": "Share", "self_us": "Self", "total_us": "Total"}
    return Table(title, frame, columns | {"count": "Count", "mean_us": "Mean"}, events)
