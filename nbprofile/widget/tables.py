"""Tables that stay in the kernel; the page asks for one sorted, filtered page at a time."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.advice import Advice
from ..trace.arrays import Array
from .protocol import Json, Request, shorten

PAGE_ROWS = 50
_MAX_PAGE_BYTES = 600_000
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

    def _unit(self, column: str) -> str:
        if column.startswith("delta"):
            return "delta"
        named = (unit for ending, unit in _UNITS.items() if column.endswith(ending))
        is_number = self.frame[column].dtype.kind in "iuf"
        return next(named, "number" if is_number else "text")

    def block(self, key: str, rows: int | None = None) -> Json:
        columns = [
            {"key": c, "label": label, "unit": self._unit(c)} for c, label in self.columns.items()
        ]
        head = {"type": "table", "key": key, "title": self.title, "columns": columns}
        head_ = head | {"marks": self.events is not None, "pageRows": self.page_rows}
        return head_ | self.page(limit=rows or self.page_rows)

    def answer(self, request: Request) -> Json:
        return self.page(
            request.index("offset", 2**31, 0),
            request.index("limit", 5001, PAGE_ROWS),
            request.text("sort", ""),
            request.flag("descending"),
            request.text("filter", ""),
            request.flag("whole"),
        )

    def page(
        self,
        offset: int = 0,
        limit: int = PAGE_ROWS,
        sort: str = "",
        descending: bool = False,
        text: str = "",
        whole: bool = False,
    ) -> Json:
        """`whole` leaves long texts uncut, for saving; a page may then hold fewer rows."""
        frame = self.frame.reset_index(drop=True)
        if text:
            texts = (
                frame[c].astype(str) for c in self.columns if self._unit(c) in ("text", "advice")
            )
            found = [
                each.str.contains(text, case=False, regex=False).to_numpy(bool) for each in texts
            ]
            frame = frame[np.logical_or.reduce([np.zeros(len(frame), bool), *found])]
        if sort in self.columns:
            frame = frame.sort_values(sort, ascending=not descending, kind="stable")
        part = frame.iloc[offset : offset + limit]
        rows: list[Json] = []
        budget = _MAX_PAGE_BYTES
        for position, record in zip(part.index, part.to_dict("records"), strict=True):
            cells = [_cell(record[column], 20_000 if whole else 400) for column in self.columns]
            budget -= len(json.dumps(cells, default=str)) + 80
            if budget < 0 and rows:
                break
            rows.append({"row": position, "cells": cells, "go": _destination(record)})
        return {"rows": rows, "total": len(frame)}


def _cell(value: Any, limit: int) -> Any:
    if isinstance(value, Advice):
        return value._replace(text=shorten(value.text, 2000))
    return shorten(value, limit) if isinstance(value, str) else value


def _destination(record: dict[Any, Any]) -> Json | None:
    if record.get("event", -1) >= 0:
        return {"event": record["event"]} | record.get("go", {})
    if "start_us" in record and "duration_us" in record:
        return {"window": [record["start_us"], record["start_us"] + record["duration_us"]]}
    return record.get("go")
