"""Threads' stacks: numbered as they are seen, which has to be quick, and named later."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from itertools import groupby
from types import FrameType
from typing import NamedTuple

from ...frameworks.recorders import CALLEE, SAMPLED_LINE
from . import callees
from .call_sites import Site, Sites
from .callees import Callee, Code
from .user_files import NOBODY, OURS, USER, UserFiles

EMPTY = 0
# Enough of a library's first frames to get past its decorators.
_ENTRY_FRAMES = 4
# Recursion can make any number of stacks. Past this many, a new one is only its innermost line.
_MOST_STACKS, _MOST_FRAMES = 100_000, 300
_NO_OFFSET = -1
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
# Our functions whose only work is to call the job's, or to stand in for one that it calls.
_PASSING_ON = {"wrapper", "__next__", "__iter__", "plain", "coroutine", "generator"}
_PASSING_ON |= {"async_generator", "run", "execute", "record_cell"}
_BOUNDS = (f"{OURS}: __enter__", f"{OURS}: __exit__")


class Entry(NamedTuple):
    """One level of a named stack. A callee has no file and no line."""

    category: str
    name: str
    file: str = ""
    line: int = 0


class Stacks:
    """Holds code objects and their globals, but no frame, and so none of the job's locals."""

    def __init__(self, files: UserFiles) -> None:
        self.files = files
        # A key has a code's id and an instruction's offset for each frame, outermost first.
        self._numbers: dict[tuple[int, ...], int] = {(): EMPTY}
        self._keys: list[tuple[int, ...]] = [()]
        self.has_line = bytearray(1)
        """For each stack, whether any of it is the user's."""
        self._codes: dict[int, Code] = {}
        self._outside: dict[int, int] = {}
        self._sites: dict[int, Sites] = {}
        self._named: dict[int, tuple[Entry, ...]] = {}
        self._callees: dict[tuple[object, ...], Callee | None] = {}
        self._names = callees.Names()

    def begin_here(self) -> None:
        """Stacks are to begin with the innermost of the frames that are now running, and last."""
        frame: FrameType | None = sys._getframe(1)
        # Ours are about to return, and other frames will have their addresses.
        while frame and frame.f_code.co_name != "__enter__" and self._owner(frame) == OURS:
            frame = frame.f_back
        frame = frame.f_back if frame and self._owner(frame) == OURS else frame
        self._outside = {}
        while frame:
            self._outside[id(frame)] = id(frame.f_code)
            frame = frame.f_back

    def _owner(self, frame: FrameType) -> str:
        return self.files.owner(frame.f_code.co_filename, frame.f_globals)

    def number(self, innermost: FrameType, offset: int) -> int:
        """`offset` is that of the innermost frame's instruction."""
        owners, outside = self.files.owners, self._outside
        frames: list[FrameType] = []
        frame: FrameType | None = innermost
        while frame is not None and len(frames) < _MOST_FRAMES:
            frames.append(frame)
            if id(frame) in outside and outside[id(frame)] == id(frame.f_code):
                break
            frame = frame.f_back
        key: list[int] = []
        depths: dict[str, int] = {}
        for frame in reversed(frames):
            code = frame.f_code
            if (owner := owners.get(code.co_filename)) is None:
                owner = self._owner(frame)
            if owner == USER:
                key += id(code), offset if frame is innermost else frame.f_lasti
                depths.clear()
            elif owner != NOBODY:
                depth = depths[owner] = depths.get(owner, 0) + 1
                if frame is innermost:
                    key += id(code), offset
                elif depth <= _ENTRY_FRAMES or owner == OURS:
                    key += id(code), _NO_OFFSET
        found = self._numbers.get(whole := tuple(key))
        return self._add(whole, frames) if found is None else found

    def _add(self, key: tuple[int, ...], frames: list[FrameType]) -> int:
        for frame in frames:
            if id(frame.f_code) not in self._codes and self._owner(frame) != NOBODY:
                self._codes[id(frame.f_code)] = Code(frame.f_code, frame.f_globals)
        lines = [at for at in range(0, len(key), 2) if self._owner_of(key[at]) == USER]
        if len(self._keys) >= _MOST_STACKS:
            key = key[lines[-1] : lines[-1] + 2] if lines else ()
        if key not in self._numbers:
            self.has_line.append(bool(lines))
            self._keys.append(key)
            self._numbers[key] = len(self._keys) - 1
        return self._numbers[key]

    def _owner_of(self, code: int) -> str:
        return self.files.owners[self._codes[code].code.co_filename]

    def _site(self, code: int, offset: int) -> Site:
        if code not in self._sites:
            self._sites[code] = Sites(self._codes[code].code)
        return self._sites[code].at(offset)

    def named(self, stack: int) -> tuple[Entry, ...]:
        """Outermost first, from the user's first line on. Several numbers may have one name."""
        if stack not in self._named:
            self._named[stack] = self._name(self._keys[stack], bool(self.has_line[stack]))
        return self._named[stack]

    def _name(self, key: tuple[int, ...], has_line: bool) -> tuple[Entry, ...]:
        frames = list(zip(key[::2], key[1::2], strict=True))
        lines = [at for at, (code, _) in enumerate(frames) if self._owner_of(code) == USER]
        if not has_line:
            return tuple(self._entries(frames, None, is_innermost=True))
        entries: list[Entry] = []
        last_line = function = None
        for at, stop in zip(lines, [*lines[1:], len(frames)], strict=True):
            code = self._codes[frames[at][0]].code
            # From Python 3.12 on, most have no frame of their own.
            if code.co_name in _COMPREHENSIONS and last_line == (at - 1, code.co_filename):
                while entries.pop().category == CALLEE:
                    pass
            else:
                function = code.co_name
            last_line = at, code.co_filename
            file = self.files.named(code.co_filename)
            line = self._site(*frames[at]).line + file.skipped
            entries += [Entry(SAMPLED_LINE, f"{file.shown}:{line} in {function}", file.shown, line)]
            below = self._entries(frames[at + 1 : stop], frames[at], stop == len(frames))
            entries += below
            # The recording's own beginning and end are no part of the block.
            if below and below[0].name in _BOUNDS and len(entries) == 2:
                return ()
            if below and below[-1].name.startswith(f"{OURS}: "):
                break
        return tuple(entries)

    def _entries(
        self, frames: list[tuple[int, int]], line: tuple[int, int] | None, is_innermost: bool
    ) -> list[Entry]:
        """The callees of a line, from the libraries' frames between it and the next."""
        found: dict[str, str] = {}
        if line and (callee := self._compiled(*line, may_guess=is_innermost and not frames)):
            # One such as `next` or `len` only hands the work on.
            is_handing_on = callee.package == "builtins" and callee.name != "print"
            if not is_handing_on or (is_innermost and not frames):
                found[callee.package] = callee.name
        caller = line
        for owner, run in groupby(frames, lambda frame: self._owner_of(frame[0])):
            codes = tuple(code for code, _ in run)
            if owner == OURS:
                names = [self._codes[code].code.co_name for code in codes]
                if names[-1] in _PASSING_ON:
                    continue
                found[OURS] = next(name for name in names if name not in _PASSING_ON)
                break
            if owner not in found:
                found[owner] = self._entry(owner, codes, caller)
            caller = None
        else:
            if frames and is_innermost and frames[-1][1] != _NO_OFFSET:
                callee = self._compiled(*frames[-1], may_guess=False)
                if callee and callee.package != "builtins":
                    found.setdefault(*callee)
        return [Entry(CALLEE, f"{package}: {name}") for package, name in found.items()]

    def _compiled(self, code: int, offset: int, may_guess: bool) -> Callee | None:
        if (key := (code, offset, may_guess)) not in self._callees:
            site, variables = self._site(code, offset), self._codes[code].variables
            self._callees[key] = callees.compiled(site, variables, may_guess)
        return self._callees[key]

    def _entry(self, package: str, codes: tuple[int, ...], line: tuple[int, int] | None) -> str:
        if (found := self._callees.get(key := (codes, line))) is None:
            frames = [self._codes[code] for code in codes]
            site, caller = (self._site(*line), self._codes[line[0]]) if line else (None, frames[0])
            name = self._names.entry(package, frames, site, caller)
            found = self._callees[key] = Callee(package, name)
        return found.name

    def source(self, stacks: Iterable[int]) -> dict[str, dict[str, str]]:
        """The text of these stacks' lines, without comments or string literals."""
        numbers: dict[str, set[int]] = {}
        for entry in {entry for stack in set(stacks) for entry in self.named(stack)}:
            if entry.file:
                numbers.setdefault(entry.file, set()).add(entry.line)
        return self.files.source(dict(sorted(numbers.items())))
