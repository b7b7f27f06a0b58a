"""A notebook's cells, which a kernel compiles under the names of files that need not exist."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Mapping
from itertools import takewhile
from pathlib import PurePath
from typing import Any, NamedTuple

from ..trace.model import Trace
from . import recorders
from .python import Function

UNNUMBERED = "notebook cell"
NUMBERED = re.compile(r"In\[(\d{1,9})\]")

Stored = Mapping[str, tuple[str, int]]
"""A `Cell`'s name and what it skipped, by the name of the kernel's file, without its folder."""


class Cell(NamedTuple):
    name: str
    lines: list[str]
    """As they were compiled."""
    skipped: int = 0
    """How many blank lines the user sees above the first of those."""


def cell(file: str, stored: Stored | None = None) -> Cell:
    """Tracers may give `file` without its folder. Another kernel knows only what was `stored`."""
    found = _in_this_kernel(file)
    name, skipped = (stored or {}).get(PurePath(file).name, (found.name, found.skipped))
    return Cell(name, found.lines, skipped)


def to_store() -> Stored:
    """Every cell that has run, since a compiled program names the one that it was traced in."""
    files = (
        each for each in list(linecache.cache) if Function("", PurePath(each).as_posix()).is_in_cell
    )
    cells = {PurePath(each).name: cell(each) for each in files}
    return {file: (e.name, e.skipped) for file, e in cells.items() if e.name != UNNUMBERED}


def stored(trace: Trace) -> Stored:
    found: dict[str, tuple[str, int]] = {}
    for host in range(len(trace.hosts)):
        found |= recorders.noted(trace, host, "cells", dict[str, tuple[str, int]], {})
    return found


def _in_this_kernel(file: str) -> Cell:
    if file not in linecache.cache:
        name = PurePath(file).name
        cached = (each for each in list(linecache.cache) if each.endswith(name))
        file = next((each for each in cached if PurePath(each).name == name), "")
    lines = linecache.getlines(file)
    shell, typed = _history()
    number = _number(shell, file, lines) if typed and lines else 0
    if not 0 < number < len(typed):
        return Cell(UNNUMBERED, lines)
    blank = sum(1 for _ in takewhile(str.isspace, typed[number].splitlines(keepends=True)))
    return Cell(f"In[{number}]", lines, blank)


def as_typed(name: str) -> list[str]:
    """The lines of the cell that has this name here, which may not be the one that was recorded."""
    found, typed = NUMBERED.match(name), _history()[1]
    return typed[int(found[1])].split("\n") if found and int(found[1]) < len(typed) else []


def _history() -> tuple[Any, list[str]]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell, shell.history_manager.input_hist_raw if shell and shell.history_manager else []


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
