"""The pieces of HLO text: space and comments, bracketed groups, values and shapes."""

from __future__ import annotations

import re

from ..errors import ProfileError
from .shapes import MAX_NESTING, Shape

NAME = r"[A-Za-z_][\w.-]*"
STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'

_SPACE = re.compile(r"\s*(?:(?://[^\n]*|/\*.*?\*/)\s*)*", re.DOTALL)
_STRING = re.compile(STRING, re.DOTALL)
_IN_GROUP = re.compile(r'["(){}\[\]]')
_IN_VALUE = re.compile(r'["(){}\[\],\n]|//|\Z')
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_ARRAY = re.compile(r"([a-z]\w*)\[([\d,<=? ]*)\](?:\{([\d, ]*(?::(?:[^{}]|\{[^{}]*\})*)?)\})?")
_DIM = re.compile(r"(?:<=)?(\d{1,19})|\?")


class Scanner:
    def __init__(self, text: str) -> None:
        self._text, self.offset = text, 0
        self._arrays: dict[str, Shape] = {}

    def error(self, fault: str, offset: int | None = None) -> ProfileError:
        text = self._text
        at = min(self.offset if offset is None else offset, len(text.rstrip()))
        number, start = text.count("\n", 0, at) + 1, text.rfind("\n", 0, at) + 1
        near = text[max(start, at - 80) : at + 80].partition("\n")[0].strip()
        return ProfileError(
            f"line {number}: {fault}, near {near!r}. Pass the whole text of one module, as "
            "as_text() or XLA's dump wrote it."
        )

    def _advance(self) -> None:
        if space := _SPACE.match(self._text, self.offset):
            self.offset = space.end()

    def at_end(self) -> bool:
        self._advance()
        return self.offset == len(self._text)

    def peek(self, literal: str) -> bool:
        self._advance()
        return self._text.startswith(literal, self.offset)

    def skip(self, literal: str) -> bool:
        found = self.peek(literal)
        self.offset += found * len(literal)
        return found

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self._advance()
        if found := pattern.match(self._text, self.offset):
            self.offset = found.end()
        return found

    def _missing(self, what: str) -> ProfileError:
        return self.error(f"{'the text ends before' if self.at_end() else 'expected'} {what}")

    def require(self, literal: str) -> None:
        if not self.skip(literal):
            raise self._missing(f"`{literal}`")

    def expect(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        found = self.take(pattern)
        if found is None:
            raise self._missing(what)
        return found

    def group(self) -> str:
        """The string or the brackets that open here, with all that they hold."""
        text, start = self._text, self.offset
        closers: list[str] = []
        while mark := _IN_GROUP.search(text, self.offset):
            self.offset = mark.end()
            if mark[0] == '"':
                string = _STRING.match(text, mark.start())
                if string is None:
                    break
                self.offset = string.end()
            elif mark[0] in _CLOSERS:
                closers.append(_CLOSERS[mark[0]])
            elif closers.pop() != mark[0]:
                break
            if not closers:
                return text[start : self.offset]
        raise self.error("a bracket or a quote is not closed", start)

    def value(self) -> str:
        """An attribute's value: all up to a comma or the line's end, outside brackets."""
        start = self.offset
        while mark := _IN_VALUE.search(self._text, self.offset):
            self.offset = mark.start()
            if mark[0] != '"' and mark[0] not in _CLOSERS:
                break
            self.group()
        value = self._text[start : self.offset].strip()
        if not value:
            raise self.error("an attribute has no value")
        return value

    def shape(self, what: str = "a shape, such as `f32[8,64]`", depth: int = 0) -> Shape:
        if depth > MAX_NESTING:
            raise self.error(f"tuples nest more than {MAX_NESTING} deep")
        if array := self.take(_ARRAY):
            if array[0] not in self._arrays:
                self._arrays[array[0]] = self._array(*array.groups(""))
            return self._arrays[array[0]]
        is_buffer = self.skip("b(")
        if not (is_buffer or self.skip("(")):
            raise self._missing(what)
        parts: list[Shape] = []
        while not self.skip(")"):
            if parts:
                self.require(",")
            parts.append(self.shape(depth=depth + 1))
        return parts[0] if is_buffer and parts else Shape("tuple", parts=tuple(parts))

    def _array(self, dtype: str, dims_text: str, layout: str) -> Shape:
        dims_text, dims = dims_text.replace(" ", ""), []
        for written in dims_text.split(",") if dims_text else ():
            dim = _DIM.fullmatch(written)
            if dim is None:
                raise self.error("a shape has a dimension that is not a size")
            dims.append(int(dim[1] or 1))
        try:
            return Shape(dtype, tuple(dims), dims_text, layout.replace(" ", ""))
        except ProfileError as error:
            raise self.error(str(error)) from None
