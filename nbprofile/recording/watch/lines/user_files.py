"""Which files are the user's, by the paths that Python knows, and what others may see of them."""

from __future__ import annotations

import linecache
import os
import site
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

from ....frameworks import libraries, notebook
from ....frameworks.python import Function
from ....privacy import source_text

USER, OURS, NOBODY = "", "nbprofile", "?"
_INSTALLED = {"site-packages", "dist-packages"}
_OWN_FOLDER = Path(__file__).resolve().parents[3]


class UserFile(NamedTuple):
    shown: str
    skipped: int = 0
    """What to add to the number of a line, for the one that the user sees."""


class UserFiles:
    def __init__(self) -> None:
        self.owners: dict[str, str] = {}
        """By a code's file: `USER`, `OURS`, a library's name, or `NOBODY` for generated code."""
        self._named: dict[str, UserFile] = {}
        self._paths: dict[str, str] = {}
        self._blanked: dict[str, list[str]] = {}
        self._working = Path(os.path.realpath(os.curdir))
        paths = sysconfig.get_paths()
        self._standard = _resolved(paths["stdlib"], paths["platstdlib"])
        self._launchers = _resolved(paths["scripts"], os.path.join(site.getuserbase(), "bin"))

    def owner(self, file: str, variables: dict[str, Any]) -> str:
        """`variables` are the globals of some code of that file."""
        if file not in self.owners:
            self.owners[file] = self._decide(file, variables)
        return self.owners[file]

    def _decide(self, file: str, variables: dict[str, Any]) -> str:
        package = str(variables.get("__name__") or NOBODY).partition(".")[0]
        function = Function("", file.replace("\\", "/"))
        if function.is_in_cell:
            return USER
        if file.startswith("<frozen "):
            return file[len("<frozen ") : -1].partition(".")[0].lstrip("_")
        if file.startswith("<") or function.is_generated:
            # Typed at a prompt, given to `python -c`, or the body of a cell magic.
            is_typed = file != "<string>" or (
                sys.argv[:1] == ["-c"] and "__file__" not in variables
            )
            return USER if package == "__main__" and is_typed and file[0] == "<" else NOBODY
        path = Path(os.path.realpath(file))
        if path.is_relative_to(_OWN_FOLDER):
            return OURS
        if path.parent in self._launchers:
            return NOBODY
        if installed := [at for at, part in enumerate(path.parts[:-1]) if part in _INSTALLED]:
            package = path.parts[installed[-1] + 1].removesuffix(".py")
            return USER if package == _main_package() else package
        for folder in filter(path.is_relative_to, self._standard):
            return path.relative_to(folder).parts[0].removesuffix(".py").lstrip("_")
        # A framework that was built from its source lies wherever its user put it.
        is_framework = package in libraries.PACKAGES and _is_package(package, path)
        return package if is_framework and package != _main_package() else USER

    def named(self, file: str) -> UserFile:
        """For one of the user's. No two have one name."""
        if file not in self._named:
            if Function("", file.replace("\\", "/")).is_in_cell:
                cell = notebook.cell(file)
                found = UserFile(cell.name, cell.skipped)
            else:
                found = UserFile(file if file.startswith("<") else self._relative(file))
            shown, count = found.shown, 1
            while self._paths.setdefault(shown, file) != file:
                count += 1
                shown = f"{found.shown} ({count})"
            self._named[file] = found._replace(shown=shown)
        return self._named[file]

    def _relative(self, file: str) -> str:
        """From the working directory, or else from where Python finds it."""
        path, home = Path(os.path.realpath(file)), Path(os.path.realpath(os.path.expanduser("~")))
        found_in = sorted(_resolved(*map(str, sys.path)), key=lambda each: -len(each.parts))
        for folder in filter(path.is_relative_to, (self._working, *found_in)):
            # From above the home folder, a path would hold the user's name.
            if folder not in home.parents:
                return path.relative_to(folder).as_posix()
        return path.name

    def source(self, numbers: dict[str, set[int]]) -> dict[str, dict[str, str]]:
        """The text of some lines of each file, both as the user knows them."""
        found = {}
        for shown, own in numbers.items():
            if (file := self._paths[shown]) not in self._blanked:
                linecache.checkcache(file)
                lines = source_text.blanked(linecache.getlines(file))
                self._blanked[file] = [""] * self._named[file].skipped + lines
            lines = self._blanked[file]
            found[shown] = {str(n): lines[n - 1] for n in sorted(own) if 0 < n <= len(lines)}
        return found

    def as_traced(self) -> dict[str, str]:
        """Each of the user's files that is loaded: its name here, by its path from `sys.path` on.

        That is what PyTorch's tracer writes, and XLA's writes its last part.
        """
        paths = sysconfig.get_paths()
        known = tuple(paths[each] for each in ("stdlib", "platstdlib", "purelib", "platlib"))
        known += (str(_OWN_FOLDER) + os.sep,)
        for module in list(sys.modules.values()):
            variables = object.__getattribute__(module, "__dict__") if is_module(module) else {}
            file = variables.get("__file__")
            # Resolving thousands of paths takes long, and most are plainly not the user's.
            if type(file) is str and os.path.isabs(file) and not file.startswith(known):
                self.owner(file, variables)
        folders = [os.path.join(os.path.abspath(str(each)), "") for each in sys.path]
        found = {}
        for file in [file for file, owner in list(self.owners.items()) if owner == USER]:
            folder = max(filter(file.startswith, folders), key=len, default="")
            traced = file.removeprefix(folder) if folder else os.path.basename(file)
            found[traced.replace("\\", "/")] = self.named(file).shown
        return found


def is_module(value: object) -> bool:
    """`isinstance` would ask the object for its class, and a lazy one would load."""
    return issubclass(type(value), type(sys))


def _resolved(*paths: str) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths]


def _is_package(name: str, path: Path) -> bool:
    """Whether the file lies in a package of that name, with its distribution's files around it."""
    return any(
        folder.name == name and (folder.parent / "setup.py").exists() for folder in path.parents
    )


def _main_package() -> str:
    """That of `python -m package`, unless it is one that only runs other people's code."""
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    package = str(getattr(spec, "name", "")).partition(".")[0]
    return "" if package in libraries.RUNNERS or package in libraries.PACKAGES else package
