"""A notebook's cells, which a kernel compiles under the names of files that need not exist."""

from __future__ import annotations

import linecache
import sys
from itertools import takewhile
from pathlib import PurePath
from typing import Any, NamedTuple


class Cell(NamedTuple):
    name: str
    lines: list[str]
    """As they were compiled."""
    skipped: int = 0
    """How many blank lines the user sees above the first of those."""


def cell(file: str) -> Cell:
    """Tracers may give `file` without its folder."""
    name = PurePath(file).name
    file = next((each for each in list(linecache.cache) if PurePath(each).name == name), "")
    lines = linecache.getlines(file)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    typed = shell.history_manager.input_hist_raw if shell and shell.history_manager else []
    number = _number(shell, file, lines) if typed and lines else 0
    if not 0 < number < len(typed):
        return Cell("notebook cell", lines)
    blank = sum(1 for _ in takewhile(str.isspace, typed[number].splitlines(keepends=True)))
    return Cell(f"In[{number}]", lines, blank)


def _number(shell: Any, file: str, lines: list[str]) -> int:
    if number := getattr(shell.compile, "_filename_map", {}).get(file):
        return int(number)
    # Before version 8, IPython does not keep it. A cell magic runs what follows its own line.
    history, text = shell.history_manager, "".join(lines).strip()
    codes = (
        shell.transform_cell(raw.lstrip().partition("\n")[2])
        if raw.lstrip().startswith("%%")
        else parsed
        for raw, parsed in zip(history.input_hist_raw, history.input_hist_parsed, strict=False)
    )
    return max((number for number, code in enumerate(codes) if code.strip() == text), default=0)
