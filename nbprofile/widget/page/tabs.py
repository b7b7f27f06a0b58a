"""A saved page's tabs and tables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ...trace.arrays import Array, position
from ..protocol.blocks import Block, ChoiceBlock, LayersBlock, TableBlock
from ..protocol.opening import RunOpening
from ..protocol.requests import GetLineDetails, GetListing, Request
from ..protocol.saved import SavedTable
from ..session import Session
from ..tables import PagedTable

MAX_ROWS = 1000


def panels(session: Session, opening: RunOpening) -> dict[str, list[Block]]:
    """Every tab, and every choice within one."""
    found = {}
    keys = [key for key, _ in opening.tabs if key not in ("graph", "source")]
    for key in keys:
        found[key] = session.panel(key)
        for block in found[key]:
            if isinstance(block, ChoiceBlock):
                keys += [option for _, option in block.options]
            elif isinstance(block, LayersBlock):
                keys += [f"{block.panel}{moment}" for moment in block.saved]
    return found


def source_replies(session: Session) -> list[tuple[Any, Any]]:
    """All that the Source tab asks, but for the files' real text."""
    requests: list[Request[Any]] = []
    for host in session.source.hosts:
        rows = range(len(session.source.table(host)))
        requests += [GetListing(host), *(GetLineDetails(host, row) for row in rows)]
    return [(each, session.answer(each)) for each in requests]


def mark_cut_tables(blocks: Iterable[Block]) -> None:
    """A table's first page comes with its block, and must not promise rows that are not saved."""
    for block in blocks:
        if isinstance(block, TableBlock) and block.page.total > MAX_ROWS:
            block.page.total, block.page.is_partial = MAX_ROWS, True


def table(whole: PagedTable, kept: Array) -> SavedTable:
    """The first rows, with those of their events that are among the `kept` ids."""
    head = PagedTable(replace(whole.table, frame=whole.table.frame.head(MAX_ROWS)), whole.key)
    positions, columns = np.arange(len(head)), list(head.table.columns)
    rows = list(head.rows(positions))
    uncut = zip(head.rows(positions, whole=True), rows, strict=True)
    events = (np.unique(head.events(row)) for row in range(len(head) if head.table.events else 0))
    return SavedTable(
        columns=columns,
        rows=rows,
        uncut=[row for row, shown in uncut if row.cells != shown.cells],
        filter_texts=head.filter_texts,
        ranks=[head.ranks(column).astype(np.float64) for column in columns],
        event_gaps=[
            np.diff(ids[position(kept, ids) >= 0], prepend=0).astype(np.int32) for ids in events
        ],
        is_partial=len(head) < len(whole),
    )
