"""Tables that stay in the kernel; the page asks for one sorted, filtered page at a time."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ..findings.advice import Advice
from ..report.tables import PAGE_ROWS, Table
from ..units import shorten
from .protocol import Json, Request

_MAX_PAGE_BYTES = 600_000


def block(table: Table, key: str, rows: int | None = None) -> Json:
    columns = [
        {"key": c, "label": label, "unit": table.unit(c)} for c, label in table.columns.items()
    ]
    head = {"type": "table", "key": key, "title": table.title, "columns": columns}
    head_ = head | {"marks": table.events is not None, "pageRows": table.page_rows}
    return head_ | page(table, limit=rows or table.page_rows)


def answer(table: Table, request: Request) -> Json:
    return page(
        table,
        request.index("offset", 2**31, 0),
        request.index("limit", 5001, PAGE_ROWS),
        request.text("sort", ""),
        request.flag("descending"),
        request.text("filter", ""),
        request.flag("whole"),
    )


def page(
    table: Table,
    offset: int = 0,
    limit: int = PAGE_ROWS,
    sort: str = "",
    descending: bool = False,
    text: str = "",
    whole: bool = False,
) -> Json:
    """`whole` leaves long texts uncut, for saving; a page may then hold fewer rows."""
    frame = table.frame.reset_index(drop=True)
    if text:
        texts = (frame[c].astype(str) for c in table.columns if table.unit(c) in ("text", "advice"))
        found = [each.str.contains(text, case=False, regex=False).to_numpy(bool) for each in texts]
        frame = frame[np.logical_or.reduce([np.zeros(len(frame), bool), *found])]
    if sort in table.columns:
        frame = frame.sort_values(sort, ascending=not descending, kind="stable")
    part = frame.iloc[offset : offset + limit]
    rows: list[Json] = []
    budget = _MAX_PAGE_BYTES
    for position, record in zip(part.index, part.to_dict("records"), strict=True):
        cells = [_cell(record[column], 20_000 if whole else 400) for column in table.columns]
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
