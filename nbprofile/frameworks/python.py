"""Python calls as PyTorch's and XLA's tracers name them, and lines as the watch does."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from .names import Patterns

# PyTorch writes "path/file.py(12): name", with the path from sys.path on. XLA writes
# "$file.py:12 name", with no folder. The line is that of the `def`.
_TORCH = re.compile(r"(.+)\((\d{1,9})\): (.*)", re.DOTALL)
_XLA = re.compile(r"\$(.+?):(\d{1,9}) (.*)", re.DOTALL)
_LINE = re.compile(r"(.+):(\d{1,9}) in (.*)", re.DOTALL)
_BUILT_IN = re.compile(r"<built-in (?:function|method) (\S+?)(?:>| of )|\$(?:\S+ )?(\S+)$")
_CELL = re.compile(r"(.*/)?ipykernel_\d+/\d+\.py$|\d+\.py$|.*ipython-input-|.*__marimo__cell_")
_GENERATED = re.compile(r"<(?!stdin|ipython)|.*torchinductor_|.*__autograph_generated")
# Far quicker than parsing each name of a trace.
MAY_BE_IN_CELL = re.compile(r"\d\.py[(:]|ipython-input-")

# Calls with which a loop takes its next batch from any iterator.
FETCH = Patterns(
    r"<built-in function next>|\$builtins next$|.* (__next__|__iter__)$",
    r".*(arrow|iterable)_dataset\.py\S* (iter|__getitem__)$",
    r"(.*/|\$)?queues?\.py\S* get$",
)
# The text of a line that does so.
TAKES_ITEM = Patterns(r"\s*for .* in |.*\bnext\(")
# JAX's profiler and `record()` wrap a framework's functions in this. Its time is theirs.
PROFILER_WRAPPER = Patterns(r".* wrapper$")
SLEEP = Patterns(r"<built-in function sleep>|\$time sleep$")
READS_CLOCK = Patterns(
    r"(<built-in function |\$time )(perf_counter|monotonic|time|process_time|thread_time)(_ns)?>?$"
)
GARBAGE_COLLECTION = Patterns(
    r"<built-in function collect>|\$gc collect$|Python GC$", "gc: collect$"
)


# Of a dataset or its loader, as against the transforms that they call.
LOADING = Patterns(r".* (__getitem__|\w*collate)$")


class Function(NamedTuple):
    name: str
    file: str = ""
    """Empty for one that is written in C."""
    line: int = 0
    has_folder: bool = True
    """Whether the tracer keeps the folders of `file`."""
    text: str | None = None
    """For a line that the watch saw: what was stored of it. `line` is then not the `def`'s."""

    @property
    def is_anonymous(self) -> bool:
        return self.name.startswith("<")

    @property
    def is_generated(self) -> bool:
        return _GENERATED.match(self.file) is not None

    @property
    def is_in_cell(self) -> bool:
        return _CELL.match(self.file) is not None


def parse(name: str) -> Function:
    if found := _XLA.fullmatch(name):
        return Function(found[3], found[1], int(found[2]), has_folder=False)
    if found := _TORCH.fullmatch(name):
        return Function(found[3], found[1].replace("\\", "/"), int(found[2]))
    found = _BUILT_IN.match(name)
    return Function(found[1] or found[2] if found else name)


def parse_line(name: str, source: Mapping[str, Mapping[str, str]]) -> Function:
    """`source` has the stored lines of each file, by their numbers."""
    if not (found := _LINE.fullmatch(name)):
        return Function(name, text="")
    text = source.get(found[1], {}).get(found[2], "")
    return Function(found[3], found[1], int(found[2]), text=text)


def is_transform(function: Function) -> bool:
    """In a DataLoader's worker, a callable object's call is named after its class."""
    return function.name.endswith((".__call__", ".forward"))
