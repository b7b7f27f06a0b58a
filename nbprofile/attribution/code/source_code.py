"""A place in the user's code, with its text where the file or the cell is at hand."""

from __future__ import annotations

import ast
import linecache
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ...frameworks import notebook
from ...frameworks.python import Function
from ...hlo.model import Frame
from ...privacy import source_text
from .whose_code import is_users

LineTest = Callable[[ast.AST], bool]
_MAX_FILE_BYTES = 2_000_000
_MAGIC = re.compile(r"\s*(%{1,2}[a-z]|![^=])")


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


def at_line(call: Function, cells: notebook.Stored) -> Source:
    """For a line that is known to be the one that ran, as against that of the `def`."""
    lines = _lines(call)
    text = source_text.line(lines, call.line) if _definition(lines, call) else ""
    return _shown(call, call.line, text, cells)


def _shown(
    function: Function, line: int, text: str, cells: notebook.Stored | None = None
) -> Source:
    shown = shown_line(function._replace(line=line), cells)
    return Source(shown_file(function, cells), shown, function.name, text)


def _own_nodes(body: ast.AST) -> Iterator[ast.AST]:
    """Leaving out the functions that it defines, which have frames of their own."""
    for node in ast.iter_child_nodes(body):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node
            yield from _own_nodes(node)


def shown_file(function: Function, cells: notebook.Stored | None = None) -> str:
    return notebook.cell(function.file, cells).name if function.is_in_cell else function.file


def shown_line(function: Function, cells: notebook.Stored | None = None) -> int:
    """A kernel drops a cell's leading blank lines, which the user still sees."""
    return function.line + (
        notebook.cell(function.file, cells).skipped if function.is_in_cell else 0
    )


def _lines(function: Function) -> list[str]:
    if function.is_in_cell:
        return notebook.cell(function.file).lines
    return next(_files(function.file), [])


def _files(file: str, folders: Iterable[str] = ()) -> Iterator[list[str]]:
    """Tracers write paths from sys.path on. The name is a profile's, so only Python is opened."""
    if not file.endswith(".py") or file.startswith(("//", "\\\\")):
        return
    for folder in ("", *sys.path, *folders):
        with suppress(OSError, ValueError):
            if (path := Path(folder, file)).is_file() and path.stat().st_size < _MAX_FILE_BYTES:
                yield path.read_text("utf-8-sig", "replace").split("\n")


def _versions(file: str, folders: Iterable[str] = ()) -> Iterator[list[str]]:
    """Every text at hand that may be that of a file or a cell, as a `Source` names it."""
    yield notebook.as_typed(file)
    # Python keeps what it ran, even if the file has been edited since.
    for path in list(linecache.cache):
        function = Function("", path.replace("\\", "/"))
        if function.file.endswith(f"/{file}") or (
            file.startswith(notebook.UNNUMBERED) and function.is_in_cell
        ):
            yield [line.rstrip("\r\n") for line in linecache.getlines(path)]
    yield from _files(file, folders)


@lru_cache(maxsize=64)
def _blanked(lines: tuple[str, ...]) -> list[str]:
    """A cell's magics and shell commands need not be Python, and would end the tokenizer."""
    return source_text.blanked(["" if _MAGIC.match(line) else line for line in lines])


def whole_text(file: str, known: Mapping[int, str], folders: Iterable[str] = ()) -> list[str]:
    """A file's or a cell's lines, if it is at hand and agrees with some that are blanked."""
    # What IPython made of a magic cannot be compared with what was typed.
    known = {n: text.strip() for n, text in known.items() if text and "get_ipython()" not in text}
    for lines in _versions(file, folders) if known else ():
        if 0 < min(known) <= max(known) <= len(lines):
            blanked = _blanked(tuple(lines))
            if all(blanked[number - 1].strip() == text for number, text in known.items()):
                return lines
    return []


def blanked_text(source: Source) -> str:
    """As others may see it, and with its indentation if its file is at hand."""
    for lines in _versions(source.file) if source.text else ():
        if 0 < source.line <= len(lines):
            blanked = _blanked(tuple(lines))[source.line - 1]
            if source.text in (lines[source.line - 1].strip(), blanked.strip()):
                return blanked
    return source_text.blanked([source.text])[0]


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
