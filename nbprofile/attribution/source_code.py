"""A place in the user's code, with its text where the file or the cell is at hand."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..frameworks import notebook
from ..frameworks.python import Function
from ..hlo.model import Frame
from ..privacy import source_text
from .whose_code import is_users

LineTest = Callable[[ast.AST], bool]
_MAX_FILE_BYTES = 2_000_000


class Source(NamedTuple):
    file: str = ""
    line: int = 0
    function: str = ""
    text: str = ""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""

    def __str__(self) -> str:
        return f"{self.place} in {self.function}" if self.file else ""


def calls(*names: str) -> LineTest:
    """Whether a node calls a function or a method by one of these names."""

    def test(node: ast.AST) -> bool:
        called = node.func if isinstance(node, ast.Call) else None
        return getattr(called, "attr", getattr(called, "id", None)) in names

    return test


def masks(node: ast.AST) -> bool:
    """Whether a node indexes by a comparison, as `x[x > 0]` does."""
    return isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Compare)


def locate(function: Function | None, *tests: LineTest) -> Source:
    """A tracer records the line of the `def`. The first test that one line passes refines it."""
    if function is None or not function.file:
        return Source()
    if function.text is not None:
        return Source(function.file, function.line, function.name, function.text.strip())
    found, lines = _shown(function, max(function.line, 1), ""), _lines(function)
    if (body := _definition(lines, function)) is None:
        return found
    passing = (
        {getattr(node, "lineno", 0) for node in _own_nodes(body) if test(node)} for test in tests
    )
    line = next((min(each) for each in passing if len(each) == 1), getattr(body, "lineno", 0))
    return _shown(function, line, source_text.line(lines, line)) if line else found


def traced_call(frame: Frame | None) -> Function | None:
    """The user's innermost frame in the stack that JAX kept of an instruction, with its line."""
    stack = frame.stack() if frame else ()
    calls = (Function(each.function.rpartition(".")[2], each.file, each.line) for each in stack)
    return next(filter(is_users, calls), None)


def at_line(call: Function) -> Source:
    """For a line that is known to be the one that ran, as against that of the `def`."""
    lines = _lines(call)
    text = source_text.line(lines, call.line) if _definition(lines, call) else ""
    return _shown(call, call.line, text)


def _shown(function: Function, line: int, text: str) -> Source:
    """A kernel drops a cell's leading blank lines, which the user still sees."""
    skipped = notebook.cell(function.file).skipped if function.is_in_cell else 0
    return Source(shown_file(function), line + skipped, function.name, text)


def _own_nodes(body: ast.AST) -> Iterator[ast.AST]:
    """Leaving out the functions that it defines, which have frames of their own."""
    for node in ast.iter_child_nodes(body):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node
            yield from _own_nodes(node)


def shown_file(function: Function) -> str:
    return notebook.cell(function.file).name if function.is_in_cell else function.file


def _lines(function: Function) -> list[str]:
    if function.is_in_cell:
        return notebook.cell(function.file).lines
    # Tracers write paths from sys.path on.
    paths = (
        Path(folder, function.file) for folder in ("", *sys.path) if function.file.endswith(".py")
    )
    try:
        path = next((p for p in paths if p.is_file() and p.stat().st_size < _MAX_FILE_BYTES), None)
        return path.read_text("utf-8", "replace").split("\n") if path else []
    except (OSError, ValueError):
        return []


def _definition(lines: list[str], function: Function) -> ast.AST | None:
    """None unless the function stands where it was recorded: the file may be another, or edited."""
    # A cell's magics are no Python.
    text = "\n".join("" if line.startswith(("%", "!")) else line.rstrip("\n") for line in lines)
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None
    if function.name == "<module>":
        return module if lines else None
    name = function.name.rpartition(".")[2]
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
            first = min(each.lineno for each in (node, *node.decorator_list))
            if first <= function.line <= node.end_lineno:  # type: ignore[operator]
                return node
    return None
