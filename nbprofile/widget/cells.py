"""A table's cells as the page shows them. The kernel words them, so a filter sees the same text."""

from __future__ import annotations

from typing import Any

import pandas as pd

from .. import units
from ..findings.advice import Advice
from ..report.tables import cell_text
from . import blocks
from .protocol.blocks import Advice as AdviceCell
from .protocol.blocks import Cell
from .protocol.message import Unit

_SHOWN_CHARS, _SAVED_CHARS = 400, 20_000
_AS_TYPED = str.maketrans({",": "", "µ": "u", "−": "-"})


def cell(value: Any, whole: bool = False) -> Cell:
    if isinstance(value, Advice):
        return blocks.advice_message(value)
    if isinstance(value, str):
        return units.shorten(value, _SAVED_CHARS if whole else _SHOWN_CHARS)
    return None if pd.isna(value) else value


def number_text(value: Cell, unit: Unit) -> str:
    """Finer than in a sentence, since the rows of a table have to be told apart."""
    if value is None or isinstance(value, str | bool | AdviceCell):
        return ""
    if unit == "share":
        return "<0.1%" if 0 < value < 0.001 else f"{value:.{int(0 < abs(value) < 0.0995)}%}"
    if unit != "number":
        return cell_text(value, unit) if value else "0"
    if abs(value) >= 1e12 or 0 < abs(value) < 1e-3:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def filter_text(value: Any, unit: Unit) -> str:
    """What a cell shows. A number is also spelled as people type it: 1234 for 1,234."""
    shown = cell(value)
    if isinstance(shown, AdviceCell):
        return shown.text
    if isinstance(shown, bool):
        return "yes" * shown
    if isinstance(shown, str):
        return shown
    text = number_text(shown, unit)
    return f"{text}\n{text.translate(_AS_TYPED)}"
