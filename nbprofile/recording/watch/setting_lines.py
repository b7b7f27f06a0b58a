"""The lines of the user's code at which a job made its choices."""

from __future__ import annotations

import ast
import linecache
import re
import sys
from collections.abc import Iterator
from types import FrameType

from ...frameworks.python import Function
from .lines.user_files import USER, UserFiles


class SettingLines:
    def __init__(self, files: UserFiles) -> None:
        self._files = files

    def here(self) -> Function | None:
        """The user's innermost line on this thread. The files of all of them are remembered."""
        found = None
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if self._files.owner(code.co_filename, frame.f_globals) == USER and found is None:
                found = Function(code.co_name, code.co_filename, frame.f_lineno)
            frame = frame.f_back
        return found

    def written(self, pattern: str) -> Function | None:
        """The statement that looks so, if the job's files and cells have just one."""
        own = [file for file, owner in list(self._files.owners.items()) if owner == USER]
        cells = (file for file in list(linecache.cache) if Function("", file).is_in_cell)
        files = dict.fromkeys([*own, *cells])
        found = {}
        for file in files:
            lines = linecache.getlines(file)
            if re.search(pattern, text := "".join(lines)):
                # A cell that was run again counts once, as its last run.
                found[text] = list(_statements(file, lines, pattern))
        every = [each for statements in found.values() for each in statements]
        return every[0] if len(every) == 1 else None

    def shown(self, line: Function | None) -> str:
        if line is None:
            return ""
        file = self._files.named(line.file)
        return f"{file.shown}:{line.line + file.skipped} in {line.name}"


def _without_prose(node: ast.AST) -> ast.AST:
    """A message may speak of a setting, but the name of one has no space."""
    for each in ast.walk(node):
        if isinstance(each, ast.Constant) and isinstance(each.value, str) and " " in each.value:
            each.value = ""
    return node


def _statements(file: str, lines: list[str], pattern: str) -> Iterator[Function]:
    def search(node: ast.AST, function: str) -> Iterator[Function]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                for statement in child.body:
                    yield from search(ast.Module([statement], []), child.name)
            elif isinstance(child, ast.Call | ast.Assign):
                if re.search(pattern, ast.unparse(_without_prose(child))):
                    numbers = range(child.lineno, (child.end_lineno or 0) + 1)
                    own = (each for each in numbers if re.search(pattern, lines[each - 1]))
                    yield Function(function, file, next(own, child.lineno))
            else:
                yield from search(child, function)

    try:
        yield from search(ast.parse("".join(lines)), "<module>")
    except SyntaxError:
        return
