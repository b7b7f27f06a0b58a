"""The calls that a Python tracer recorded, and the lines that the watch saw."""

from __future__ import annotations

from functools import cache

import numpy as np

from ..frameworks import NAMES, notebook, python, recorders
from ..frameworks.python import Function
from ..trace.arrays import Array, Interner, codes, ints, run_starts, running_max
from ..trace.model import Trace

_Source = dict[str, dict[str, str]]


class PythonCalls:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        ids = trace.in_category(NAMES.python_calls)
        self.event: Array = ids[~trace.is_named(ids, NAMES.module_call)]
        """The tracer's calls."""
        # The name of a built-in method holds its object's address, so many names are one function.
        distinct = Interner[Function]()
        self._of_name = np.full(len(trace.names), -1)
        used = self._names(self.event)
        self._of_name[used] = [distinct[python.parse(trace.names[name])] for name in used]
        self.traced_count = len(distinct)
        used = self._names(trace.in_category(recorders.LINES))
        self._of_name[used] = [distinct[each] for each in self._lines(used)]
        self.functions: list[Function] = list(distinct)
        """The tracer's `traced_count` functions, and then the lines."""

    def _names(self, ids: Array) -> list[int]:
        return list(np.flatnonzero(np.bincount(self.trace.name[ids])))

    def _lines(self, names: list[int]) -> list[Function]:
        """A comprehension or a lambda is part of the line that it stands on."""
        source = stored_source(self.trace)
        lines = [python.parse_line(self.trace.names[name], source) for name in names]
        named_last = sorted(lines, key=lambda each: not each.is_anonymous)
        by_place = {(each.file, each.line): each for each in named_last}
        return [by_place[each.file, each.line] for each in lines]

    def function_of(self, ids: Array) -> Array:
        """Positions in `functions`, or -1 for an event that is no Python call and no line."""
        trace = self.trace
        is_python = trace.is_in(ids, NAMES.python_calls + recorders.LINES)
        return np.where(is_python, self._of_name[trace.name[ids]], -1)

    def function(self, event: int) -> Function | None:
        at = self.function_of(ints([event]))[0] if event >= 0 else -1
        return self.functions[at] if at >= 0 else None

    def is_recursive(self, calls: Array) -> Array:
        """Which of the ascending `calls` are inside another of them that runs the same function."""
        trace = self.trace
        alike = codes(trace.track[calls], self.function_of(calls))
        order = np.argsort(alike, kind="stable")
        first, end_ps = run_starts(alike[order]), trace.end_ps(calls[order])
        found = np.zeros(len(calls), bool)
        found[order] = ~first & (
            trace.start_ps[calls[order]] < np.roll(running_max(end_ps, first), 1)
        )
        return found


def stored_source(trace: Trace) -> _Source:
    """The lines that took time, by file and number, of all hosts."""
    found: _Source = {}
    for host in range(len(trace.hosts)):
        for file, lines in recorders.noted(trace, host, "source", _Source, {}).items():
            found.setdefault(file, {}).update(lines)
    return found


def labels(trace: Trace) -> list[str]:
    """The trace's, with a line's code beside its number, and cells as the user knows them."""
    found, source, cells = list(trace.labels), stored_source(trace), notebook.stored(trace)
    for at in np.unique(trace.name[trace.in_category(recorders.LINES)]) if source else ():
        line = python.parse_line(trace.names[at], source)
        if text := (line.text or "").strip():
            found[at] = f"{line.file}:{line.line}  {text}"
    cell_of = cache(lambda file: notebook.cell(file, cells))
    for at, name in enumerate(trace.names):
        if python.MAY_BE_IN_CELL.search(name) and (call := python.parse(name)).is_in_cell:
            cell = cell_of(call.file)
            if cell.name != notebook.UNNUMBERED:
                found[at] = f"{cell.name}:{call.line + cell.skipped} in {call.name}"
    return found
