"""Threads' stacks: numbered as they are seen, which has to be quick, and named later."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from inspect import CO_NESTED
from itertools import count, groupby, islice
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ....frameworks.recorders import AUTOMATIC_COLLECTION, CALLEE, EXACT_LINE, SAMPLED_LINE
from . import callees
from .call_sites import Site, Sites
from .callees import Callee, Code
from .user_files import NOBODY, OURS, USER, UserFiles

EMPTY = 0
# A code's id and an instruction's offset for each frame, outermost first, after any of these marks.
Key = tuple[int, ...]
_EXACT, _COLLECTING = -1, -2
# The code, the instruction's offset and the globals of each frame, innermost first.
Walk = list[Any]
# Each frame's caller, and its instruction's offset.
Places = dict[FrameType, tuple[FrameType | None, int]]
# Enough of a library's first frames to get past its decorators.
_ENTRY_FRAMES = 4
# Recursion can make any number of stacks. Past this many, a new one is only its innermost line.
_MOST_STACKS, _MOST_FRAMES = 100_000, 300
_NO_OFFSET = -1
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
# Our functions whose only work is to call the job's, or to stand in for one that it calls.
_PASSING_ON = {"wrapper", "__next__", "__iter__", "plain", "coroutine", "generator"}
_PASSING_ON |= {"async_generator", "run", "execute", "record_cell"}
_TRACING = {"_on_start", "_on_line", "_on_return", "_on_unwind", "_on_call", "_on_event"}
_BOUNDS = (f"{OURS}: __enter__", f"{OURS}: __exit__")


class Entry(NamedTuple):
    """One level of a named stack. A callee has no file and no line."""

    category: str
    name: str
    file: str = ""
    line: int = 0


class Stacks:
    """Holds code objects and their globals, but no frame, and so none of the job's locals.

    Several threads use it with no lock, which a trace function could not take.
    """

    def __init__(self, files: UserFiles) -> None:
        self.files = files
        self._numbers: dict[Key, int] = {(): EMPTY}
        self._keys: dict[int, Key] = {EMPTY: ()}
        self._next_number = count(EMPTY + 1).__next__
        self.with_lines: set[int] = set()
        """The stacks of which any part is the user's."""
        self._codes: dict[int, Code] = {}
        self._outside: dict[int, int] = {}
        self._sites: dict[int, Sites] = {}
        self._named: dict[int, tuple[Entry, ...]] = {}
        self._callees: dict[tuple[object, ...], Callee | None] = {}
        self._names = callees.Names()

    def begin_here(self) -> None:
        """Stacks are to begin with the innermost frame that is now running and is not ours."""
        frame: FrameType | None = sys._getframe(1)
        while frame and self.owner(frame) == OURS:
            frame = frame.f_back
        self._outside = {}
        while frame:
            self._outside[id(frame)] = id(frame.f_code)
            frame = frame.f_back

    def owner(self, frame: FrameType) -> str:
        return self.files.owner(frame.f_code.co_filename, frame.f_globals)

    def _frames(self, frame: FrameType | None) -> Iterator[FrameType]:
        """Innermost first."""
        outside = self._outside
        for _ in range(_MOST_FRAMES):
            if frame is None:
                break
            yield frame
            if id(frame) in outside and outside[id(frame)] == id(frame.f_code):
                break
            frame = frame.f_back

    def users_frames(self, innermost: FrameType) -> Iterator[FrameType]:
        return (frame for frame in self._frames(innermost) if self.owner(frame) == USER)

    def place(self, innermost: FrameType) -> str:
        """The user's innermost line, as "FILE:LINE in FUNCTION", or ""."""
        frame = next(self.users_frames(innermost), None)
        named = self.named(self.number(self.walk(frame))) if frame else ()
        return next((entry.name for entry in reversed(named) if entry.file), "")

    def walk(self, frame: FrameType | None, places: Places | None = None) -> Walk:
        """As `_frames`, but as quick as can be. Another thread's need their `places`."""
        outside, found = self._outside, list[Any]()
        while frame is not None and len(found) < 3 * _MOST_FRAMES:
            caller, offset = places[frame] if places else (frame.f_back, frame.f_lasti)
            found += frame.f_code, offset, frame.f_globals
            if id(frame) in outside and outside[id(frame)] == id(frame.f_code):
                break
            frame = caller
        return found

    def number(self, walk: Walk) -> int:
        key = self._key(walk)
        return self._numbers.get(key) or self._add(key)

    def _key(self, walk: Walk) -> Key:
        owners, key = self.files.owners, list[int]()
        depths: dict[str, int] = {}
        for at in range(len(walk) - 3, -1, -3):
            code, offset, variables = walk[at : at + 3]
            if (owner := owners.get(code.co_filename)) is None:
                owner = self.files.owner(code.co_filename, variables)
            if owner == USER:
                depths.clear()
            elif owner == OURS and code.co_name in _TRACING:
                break
            else:
                depth = depths[owner] = depths.get(owner, 0) + 1
                if owner == NOBODY or (at and depth > _ENTRY_FRAMES and owner != OURS):
                    continue
                offset = _NO_OFFSET if at else offset
            key += id(code), offset
            if id(code) not in self._codes:
                self._codes[id(code)] = Code(code, variables)
        return tuple(key)

    def caller(self, frame: FrameType) -> tuple[FrameType | None, Key]:
        """The user's frame that is next outside one, and the key of the libraries' between."""
        self._codes.setdefault(id(frame.f_code), Code(frame.f_code, frame.f_globals))
        between: Walk = []
        for each in islice(self._frames(frame), 1, None):
            if self.owner(each) == USER:
                return each, self._key(between)
            between += each.f_code, _NO_OFFSET, each.f_globals
        return None, ()

    def of_line(self, outside: Key, frame: FrameType) -> int:
        """The number of a stack that is known exactly."""
        key = (_EXACT, 0, *outside, id(frame.f_code), frame.f_lasti)
        return self._numbers.get(key) or self._add(key)

    def made_exact(self, exact: int, sampled: int) -> int:
        """The first, with the callees of the second if they have the same lines."""
        lines = [[(code, site.line) for code, site in self.places(e)] for e in (exact, sampled)]
        return self._add((_EXACT, 0, *self._keys[sampled])) if lines[0] == lines[1] else exact

    def in_collector(self, stack: int) -> int:
        return self._add((_COLLECTING, 0, *self._keys[stack]))

    def _add(self, key: Key) -> int:
        lines = [each for each in _pairs(key) if self._owner_of(each[0]) == USER]
        if len(self._keys) >= _MOST_STACKS and key not in self._numbers:
            key = lines[-1] if lines else ()
        if key not in self._numbers:
            self._keys[number := self._next_number()] = key
            if lines:
                self.with_lines.add(number)
            self._numbers.setdefault(key, number)
        return self._numbers[key]

    def _owner_of(self, code: int) -> str:
        return self.files.owners[self._codes[code].code.co_filename]

    def sites(self, code: int) -> Sites:
        if code not in self._sites:
            self._sites[code] = Sites(self._codes[code].code)
        return self._sites[code]

    def _site(self, code: int, offset: int) -> Site:
        return self.sites(code).at(offset)

    def places(self, stack: int) -> list[tuple[int, Site]]:
        """The user's frames: each one's code, by its id, and its instruction."""
        own = (each for each in _pairs(self._keys[stack]) if self._owner_of(each[0]) == USER)
        return [(code, self._site(code, offset)) for code, offset in own]

    def named(self, stack: int) -> tuple[Entry, ...]:
        """Outermost first, from the user's first line on. Several numbers may have one name."""
        if stack not in self._named:
            key = self._keys[stack]
            named = self._name(_pairs(key), EXACT_LINE if _EXACT in key[:1] else SAMPLED_LINE)
            if _COLLECTING in key[:3:2]:
                # It is no fault of the function that happened to make one object too many.
                last = max((at for at, entry in enumerate(named) if entry.file), default=-1)
                named = (*named[: last + 1], Entry(CALLEE, AUTOMATIC_COLLECTION))
            self._named[stack] = named
        return self._named[stack]

    def _name(self, frames: list[tuple[int, int]], category: str) -> tuple[Entry, ...]:
        lines = [at for at, (code, _) in enumerate(frames) if self._owner_of(code) == USER]
        if not lines:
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
                function = _function(code)
            last_line = at, code.co_filename
            file = self.files.named(code.co_filename)
            line = self._site(*frames[at]).line + file.skipped
            entries += [Entry(category, f"{file.shown}:{line} in {function}", file.shown, line)]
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
            # A decorator that leads straight back to the user's code is no call of theirs.
            is_decorator = len(codes) == len(frames) == 1 and not is_innermost
            if is_decorator and self._codes[codes[0]].code.co_flags & CO_NESTED:
                continue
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


def _function(code: CodeType) -> str:
    """Transforms all go by one name, so their class is what tells them apart."""
    qualified = getattr(code, "co_qualname", code.co_name).rpartition("<locals>.")[2]
    return qualified if code.co_name == "__call__" else code.co_name


def _pairs(key: Key) -> list[tuple[int, int]]:
    return [(code, offset) for code, offset in zip(key[::2], key[1::2], strict=True) if code > 0]
