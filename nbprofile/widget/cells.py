"""A table's cells as the page shows them. The kernel words them, so a filter sees the same text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import units
from ..report.advice import Advice
from ..report.tables.table import cell_text
from ..trace.arrays import Array, appended, ints
from . import blocks
from .protocol.blocks import Advice as AdviceCell
from .protocol.blocks import Cell
from .protocol.message import Unit

_SHOWN_CHARS, _SAVED_CHARS = 400, 20_000
_AS_TYPED = str.maketrans({",": "", "µ": "u", "−": "-"})


def shown(text: str) -> str:
    return units.fitted(text, _SHOWN_CHARS)


def text_ranks(texts: Sequence[Any]) -> Array:
    """Numbers in a text sort by value, so a grid of 8,1,1 comes before 128,1,1. -1 for a blank."""
    code, distinct = pd.factorize(pd.Series(texts, dtype=object))
    keys = [units.natural(str(each)) for each in distinct]
    rank = np.argsort(ints(sorted(range(len(keys)), key=keys.__getitem__)))
    result: Array = appended(rank, -1)[code]
    return result


def cell(value: Any, whole: bool = False) -> Cell:
    if isinstance(value, Advice):
        return blocks.advice_message(value)
    if isinstance(value, str):
        return units.shorten(value, _SAVED_CHARS) if whole else shown(value)
    return None if pd.isna(value) else value


def number_text(value: Cell, unit: Unit) -> str:
    """Finer than in a sentence, since the rows of a table have to be told apart."""
    if value is None or isinstance(value, str | bool | AdviceCell):
        return ""
    if unit == "share":
        return units.fine_percent(value)
    if unit != "number":
        return cell_text(value, unit) if value else "0"
    if abs(value) >= 1e12 or 0 < abs(value) < 1e-3:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def filter_text(value: Any, unit: Unit) -> str:
    """What a cell shows. A number is also spelled as people type it: 1234 for 1,234."""
    content = cell(value)
    if isinstance(content, AdviceCell):
        return content.text
    if isinstance(content, bool):
        return "yes" if content else ""
    if isinstance(content, str):
        return content
    text = number_text(content, unit)
    return f"{text}\n{text.translate(_AS_TYPED)}"
