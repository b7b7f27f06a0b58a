"""Tables as plain text, for a terminal."""

from __future__ import annotations

from .protocol import shorten
from .snapshot import cell_text
from .tables import Table

_MAX_CELL = 60


def printable(text: str) -> str:
    """On one line, and with no control code from a profile left for the terminal to obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def table(shown: Table, rows: int) -> str:
    """Its title, its headings and its first rows, in aligned columns."""
    block = shown.block("", rows)
    columns = []
    for i, column in enumerate(block["columns"]):
        texts = [cell_text(row["cells"][i], column["unit"]) for row in block["rows"]]
        if not any(texts):
            continue
        cells = [printable(shorten(text, _MAX_CELL)) for text in (column["label"], *texts)]
        align = str.ljust if column["unit"] == "text" else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    more = f" (first {rows} of {block['total']:,})" * (block["total"] > rows)
    lines = ["  " + "  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join([shown.title + more, *lines])
