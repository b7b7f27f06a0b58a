"""A job's settings: a fixed list of them, each with the line that set it where that is known."""

from __future__ import annotations

import math
import os
import platform
import sys
import tracemalloc
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import perf_counter_ns

from ...frameworks import settings as names
from ...frameworks.python import Function
from .lines.user_files import UserFiles
from .setting_lines import SettingLines

Value = bool | int | float | str
Readers = Mapping[str, Callable[[], object]]
# A switch counts as on if it was for about a tenth of the block, which may hold a long set-up.
_WEIGHT_OF_ON = 10


class Settings:
    """Of the values that a setting takes in the block, the one that held longest is kept."""

    def __init__(self, files: UserFiles) -> None:
        self.lines = SettingLines(files)
        self.lines.here()
        self._readers: dict[str, Callable[[], object]] = {}
        self._now: dict[str, tuple[Value, int]] = {}
        self._held_ns: dict[str, Counter[Value]] = {}
        self._set_at: dict[tuple[str, Value], Function | None] = {}
        self.follow(_OF_PROCESS)

    def begin(self) -> None:
        """The time so far was the recording's own, or went on imports."""
        self._held_ns.clear()
        self._now = {name: (value, perf_counter_ns()) for name, (value, _) in self._now.items()}

    def follow(self, readers: Readers) -> None:
        """They are read now, and again at the end."""
        self._readers |= readers
        self._read(readers, is_set_here=False)

    def changed(self, readers: Readers) -> None:
        """The job has just called something that sets these."""
        self._read(readers, is_set_here=True)

    def _read(self, readers: Readers, is_set_here: bool) -> None:
        for name, read in readers.items():
            # Each release of a framework lacks some, and refuses to tell others in some states.
            with suppress(AttributeError, KeyError, RuntimeError):
                self.note(name, read(), is_set_here)

    def note(self, name: str, value: object, is_set_here: bool = False) -> None:
        if not isinstance(value, Value) or (name in self._now and self._now[name][0] == value):
            return
        self._hold(name, value)
        if is_set_here and (name, value) not in self._set_at:
            self._set_at[name, value] = self.lines.here()

    def _hold(self, name: str, value: Value) -> None:
        now_ns = perf_counter_ns()
        before, since_ns = self._now.get(name, (value, now_ns))
        weight = _WEIGHT_OF_ON if before is True else 1
        self._held_ns.setdefault(name, Counter())[before] += (now_ns - since_ns) * weight
        self._now[name] = value, now_ns

    def facts(self) -> dict[str, object]:
        self._read(self._readers, is_set_here=False)
        for name, (value, _) in list(self._now.items()):
            self._hold(name, value)
        values = {name: held.most_common(1)[0][0] for name, held in self._held_ns.items()}
        lines = {name: self._set_at.get((name, value)) for name, value in values.items()}
        for name, pattern in names.SET_BY.items():
            if values.get(name, True) and not any(name == each for each, _ in self._set_at):
                lines[name] = self.lines.written(pattern)
        sources = {name: self.lines.shown(line) for name, line in lines.items() if line}
        return {"settings": values, "setting_sources": sources}


def usable_cores() -> int:
    """Those that the process may run on, or fewer if its container has a smaller quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def _variable(name: str) -> Callable[[], object]:
    return lambda: int(text) if (text := os.environ.get(name, "")).isdecimal() else None


def _version(package: str) -> Callable[[], object]:
    return lambda: str(vars(sys.modules[package])["__version__"]) if sys.modules[package] else None


_OF_PROCESS: Readers = {
    "python.version": platform.python_version,
    **{f"{each}.version": _version(each) for each in names.PACKAGES},
    "python.tracemalloc": tracemalloc.is_tracing,
    names.CORES: usable_cores,
    **{each: _variable(each) for each in names.VARIABLES},
}
