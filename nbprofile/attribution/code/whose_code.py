"""Whether a Python function is the user's, a library's or the profiler's.

It goes by the folder of its file or, where the tracer kept none, by what the file defines and who
calls it. What the user named a file or a function says nothing.
"""

from __future__ import annotations

import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from pathlib import Path

from ...frameworks import libraries
from ...frameworks.python import Function

_INSTALLED_FOLDER = re.compile(r"(site|dist)-packages/|lib/python3\.\d+/")
_DEFINITION = re.compile(r"\s*(?:async )?def (\w+)")
# From one release to the next, a library's function moves by up to this share of its line number.
# Python's own modules, which few files are named after, move further.
_DRIFT, _STANDARD_DRIFT = 0.25, 0.6
_DECORATOR_LINES = 5


class Whose(Enum):
    user = auto()
    library = auto()
    profiler = auto()


def of_functions(functions: Sequence[Function], calls: Iterable[tuple[int, int]]) -> list[Whose]:
    """`calls` has the positions of each caller and callee, with -1 for a caller that is unknown."""
    by_file: dict[str, list[Function]] = defaultdict(list)
    for function in functions:
        by_file[function.file].append(function)
    whose = {file: _of_file(tuple(own)) for file, own in by_file.items()}
    bare = {
        file for file, own in by_file.items() if not own[0].has_folder and not own[0].is_in_cell
    }
    absent = {file: _by_entry(by_file[file]) for file in bare if whose[file] == Whose.user}
    whose |= absent
    # Within a framework that is not installed here, its files cannot be told from the user's
    # callbacks. Only what is also reached from outside it is sure to be the user's.
    unsure = {file for file, each in absent.items() if each == Whose.user}
    callees: dict[str, set[str]] = defaultdict(set)
    for caller, callee in calls if len(unsure) < len(absent) else ():
        callees[functions[caller].file if caller >= 0 else ""].add(functions[callee].file)
    if callees:
        inside = _reached(absent.keys() - unsure, callees, set(by_file))
        outside = _reached(callees.keys() - inside, callees, unsure)
        whose |= dict.fromkeys((inside - outside) & unsure, Whose.library)
    return [whose[function.file] for function in functions]


def as_recorded(function: Function, guess: Whose, user_files: set[str]) -> Whose:
    """`record()` notes the user's files. Without its folder, a library's may have such a name."""
    if function.file in user_files and function.has_folder:
        return Whose.user
    names = {each.rpartition("/")[2] for each in user_files}
    may_be_users = function.is_in_cell or function.file.rpartition("/")[2] in names
    return Whose.library if guess == Whose.user and not may_be_users else guess


def is_users(function: Function) -> bool:
    """For a frame by itself."""
    return of_functions([function], ())[0] == Whose.user


def _reached(files: set[str], callees: dict[str, set[str]], through: set[str]) -> set[str]:
    found = set(files)
    while files := {each for file in files for each in callees.get(file, ())} & through - found:
        found |= files
    return found


def _by_entry(functions: list[Function]) -> Whose:
    frames = [f"{each.file} {each.name}" for each in functions]
    if any(map(libraries.PROFILER_ENTRY, frames)):
        return Whose.profiler
    return Whose.library if any(map(libraries.FRAMEWORK_ENTRY, frames)) else Whose.user


@lru_cache(maxsize=20_000)
def _of_file(functions: tuple[Function, ...]) -> Whose:
    first, file = functions[0], functions[0].file
    if first.is_in_cell:
        return Whose.user
    if not file or first.is_generated:
        return Whose.library
    if any(package in file for package in libraries.PROFILER_PACKAGES):
        return Whose.profiler
    top, is_nested, _ = file.partition("/")
    if is_nested:
        is_standard = top in sys.stdlib_module_names and top != "test"
        is_known = is_standard or top in libraries.PACKAGES or _INSTALLED_FOLDER.search(file)
        paths = [Path(sysconfig.get_path("purelib"), file)] if top else []
        return Whose.library if is_known or _defining(paths, functions) else Whose.user
    if file.startswith("_") and file != "__main__.py":
        return Whose.library
    paths = [Path(sysconfig.get_path(folder), file) for folder in ("stdlib", "purelib")]
    path = _defining(paths if first.has_folder else _files_here().get(file, []), functions)
    if path is None:
        return Whose.user
    is_profilers = "nbprofile" in path.parts[-4:] or "profiler" in f"{path.parent.name}/{path.name}"
    return Whose.profiler if is_profilers else Whose.library


def _defining(paths: Iterable[str | Path], functions: tuple[Function, ...]) -> Path | None:
    """The file that has most of the functions at about their lines."""
    named = [each for each in functions if not each.is_anonymous]
    for path in map(Path, paths):
        lines = _definitions(path)
        drift = _STANDARD_DRIFT if path.parent == Path(sysconfig.get_path("stdlib")) else _DRIFT
        matching = sum(
            any(
                abs(line - each.line) <= drift * line + _DECORATOR_LINES
                for line in lines.get(each.name.rpartition(".")[2], ())
            )
            for each in named
        )
        # Lambdas and comprehensions alone tell nothing, so a file of that name has to do.
        if 2 * matching > len(named) or (lines and not named and functions[0].name != "<module>"):
            return path
    return None


@lru_cache(maxsize=4096)
def _definitions(path: Path) -> dict[str, list[int]]:
    found: dict[str, list[int]] = defaultdict(list)
    try:
        text = path.read_text("utf-8", "replace") if path.suffix == ".py" else ""
    except (OSError, ValueError):
        return {}
    for number, line in enumerate(text.split("\n"), 1):
        if "def " in line and (match := _DEFINITION.match(line)):
            found[match[1]].append(number)
    return dict(found)


@cache
def _files_here() -> dict[str, list[str]]:
    """Those of nbprofile's recorder, of Python and of the installed packages, by name."""
    standard, installed = (Path(sysconfig.get_path(each)) for each in ("stdlib", "purelib"))
    own = Path(__file__).parents[2]
    modules = (standard / name for name in sys.stdlib_module_names)
    paths = [own / "magics.py", *own.glob("recording/**/*.py"), *standard.glob("*.py")]
    paths += [path for folder in modules if folder.is_dir() for path in folder.rglob("*.py")]
    found: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        found[path.name].append(str(path))
    for record in installed.glob("*.dist-info/RECORD"):
        for file in re.findall(r"(?m)^[^,\n]+\.py(?=,)", record.read_text("utf-8", "replace")):
            found[file.rpartition("/")[2]].append(f"{installed}/{file}")
    return dict(found)
