"""From what the user points at to the runs there, each a list of files."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import unquote

from ..errors import ProfileError
from ..formats import registry
from . import archives, grouping, headers, torch_profile
from .files import File, is_web, opening
from .places import Place, joined
from .profile_files import HOST_FOLDER, natural, profiles

# One of several runs in a folder is addressed as if it had a folder, named after its start.
_RUN_NAME = "run_%Y_%m_%d_%H_%M_%S_UTC"
_RUN_IN_FOLDER = re.compile(r"/?(run_[\d_]{19}_UTC(?:_\d+)?)(?=$|\?|::)")


@dataclass
class FoundRun:
    name: str
    path: str
    files: list[File]
    time: float = 0


def find_runs(source: Any, *, defer: bool = False) -> list[FoundRun]:
    """The runs that `source` offers. The one that `load` takes comes first, then the newest.

    Only the first folder is searched for reruns; `every_run` searches the rest. With `defer`, a
    path in a list that leads to no profile fails only when it is read.
    """
    if isinstance(source, str | os.PathLike):
        with opening(path := os.fsdecode(source), Exception):
            return _at_path(path)
    if isinstance(source, set | Iterator) and not hasattr(source, "read"):
        source = sorted(source, key=lambda each: natural(str(each)))
    if not isinstance(source, list | tuple):
        return _in_file(_in_memory(source))
    if not source:
        raise ProfileError("The list of profiles is empty. Check the pattern that made it.")
    distinct: dict[object, File] = {}
    for each in source:
        try:
            files = find_runs(each)[0].files
        except ProfileError as error:
            if not (defer and isinstance(each, str | os.PathLike)):
                raise
            files = [File(os.fsdecode(each), fault=error)]
        for file in files:
            place = file.location if file.is_on_disk else file.path
            distinct.setdefault(place if isinstance(each, str | os.PathLike) else file, file)
    return _together(list(distinct.values()), "")


def every_run(found: list[FoundRun]) -> list[FoundRun]:
    """All runs of what `find_runs` gave. That takes a look at the start of every file."""
    others = [run for each in found[1:] for run in _reruns(each)]
    return found[:1] + sorted(others, key=lambda run: run.time, reverse=True)


def _together(files: list[File], path: str) -> list[FoundRun]:
    return [FoundRun(files[0].stem if len(files) == 1 else f"{len(files)} files", path, files)]


def _in_memory(source: Any) -> File:
    if isinstance(source, bytes | bytearray | memoryview):
        name, content = "profile", bytes(source)
    elif hasattr(source, "export_chrome_trace"):
        name, content = "torch", torch_profile.export(source)
    elif hasattr(source, "read"):
        given = getattr(source, "name", None) or getattr(source, "path", None)
        name = given if isinstance(given, str) else "profile"
        with opening(name, Exception):
            if hasattr(source, "encoding"):
                raise ProfileError('it is open as text. Open it with mode "rb", or pass its path.')
            content = source.read()
    else:
        raise ProfileError(
            f"Cannot open a {type(source).__name__}. Give a path, a URL, a glob, a list of these, "
            "bytes, a binary file or a finished torch.profiler.profile."
        )
    return File(name, len(content), content=content)


def _at_path(path: str) -> list[FoundRun]:
    place = Place(path)
    root, base = place.root, place.existing()
    file = place.file(base) if base else None
    if base == root or not root:
        if file is None:
            return _as_runs(place.below(root), root.rstrip("/"), path)
        return _in_file(replace(file, path=path))
    if named := _RUN_IN_FOLDER.search(path):
        runs = every_run(_at_path(_RUN_IN_FOLDER.sub(_without_run, path)))
        if wanted := [run for run in runs if run.name.endswith(named[1])]:
            return wanted[:1]
    if file is not None and archives.kind(file.head()):
        # `runs` gives such paths: logs.zip/plugins/profile/2026_01_31_12_00_00.
        inner, members = root[len(base) :].strip("/"), archives.members(file)
        if member := [each for each in members if each.location == inner]:
            return _in_file(member[0])
        if inside := [each for each in members if each.location.startswith(f"{inner}/")]:
            return _as_runs(inside, inner, path)
    if not glob.has_magic(root):
        cause = f"there is no file or folder at {path if place.is_url else root}"
        cause += ", or the server refuses it or cannot be reached" * is_web(root)
        raise ProfileError(f"{cause}. Give a log directory, or {registry.FORMATS}.")
    # Brackets in the folders that do exist are part of their names, not of the pattern.
    matched, folders = place.matching(base)
    # A pattern such as logs/* also matches folders of checkpoints and summaries.
    files = profiles(matched) or [
        file
        for folder in sorted(folders, key=natural)
        if profiles(own := place.below(folder))
        for file in _as_runs(own, folder.rstrip("/"), path)[0].files
    ]
    if not files:
        raise ProfileError(
            f"the pattern matches {len(matched)} files and no profile. "
            f"Looked for {registry.FORMATS}."
        )
    return _together(list({file.path: file for file in files}.values()), path)


def _without_run(found: re.Match[str]) -> str:
    return "/" * found.string[: found.start()].endswith(":/")


def _in_file(file: File) -> list[FoundRun]:
    if not archives.kind(file.head()):
        return _together([file], file.path)
    with opening(file.path, Exception):
        return _as_runs(archives.members(file), "", file.path)


def _as_runs(everything: list[File], root: str, shown: str) -> list[FoundRun]:
    def parts(file: File) -> list[str]:
        return posixpath.normpath(file.location[len(root) :]).strip("/").split("/")

    visible = [f for f in everything if not any(p.startswith((".", "__MACOSX")) for p in parts(f))]
    files = profiles(visible)
    if not files:
        if any("tfevents" in file.name for file in visible):
            raise ProfileError(
                f"it holds only TensorBoard event files, no profile. {registry.NO_PROFILE_ADVICE}"
            )
        raise ProfileError(
            f"none of the {len(visible)} files in it or its subfolders is a profile. Looked for "
            f"{registry.FORMATS}. Check that the profiler was stopped, since it writes only then."
        )
    by_folder: dict[tuple[str, ...], list[File]] = {}
    for file in files:
        # rank0/ and rank1/ hold the hosts of one run.
        key = tuple(part for part in parts(file)[:-1] if not HOST_FOLDER.fullmatch(part))
        by_folder.setdefault(key, []).append(file)
    runs = []
    for key, own in by_folder.items():
        name = "/".join(key).replace("plugins/profile/", "") or posixpath.basename(root or shown)
        name = unquote(name.partition("?")[0]) if is_web(shown) else name
        runs.append(FoundRun(name, _common_folder(own), own, _time(key, own)))
    own_files = by_folder.get(())
    runs.sort(key=lambda run: (run.files is own_files, run.time, natural(run.name)), reverse=True)
    return _reruns(runs[0]) + runs[1:]


def _reruns(folder: FoundRun) -> list[FoundRun]:
    """The runs among a folder's files, newest first."""
    split = grouping.by_run(folder.files)
    if len(split) == 1:
        return [folder]
    runs: list[FoundRun] = []
    numbering = grouping.Numbering("{}_{}")
    for start_s, files in split:
        name = numbering.distinct(f"{datetime(1970, 1, 1) + timedelta(0, start_s):{_RUN_NAME}}")
        path = files[0].path if len(files) == 1 else joined(folder.path, name)
        # Copying a folder can give its files any times.
        time = max([_time((), files), *(run.time for run in runs)])
        runs.append(FoundRun(f"{folder.name}/{name}", path, files, time))
    return runs[::-1]


def _common_folder(files: list[File]) -> str:
    first = files[0]
    folder = "/".join(os.path.commonprefix([file.location.split("/")[:-1] for file in files]))
    # In a chained URL, or one with a query, the path is not at the end.
    before, _, after = first.path.rpartition(first.location[len(folder) :].lstrip("/"))
    return (before if before.endswith("://") else before.removesuffix("/")) + after


def _time(folder: tuple[str, ...], files: list[File]) -> float:
    """The time in the folder's name, which survives copying; otherwise the files' own."""
    try:
        stamp = re.sub(r"\D", "_", folder[-1])
        return datetime.strptime(stamp, "%Y_%m_%d_%H_%M_%S").timestamp()
    except (IndexError, ValueError, OverflowError):
        return max(map(headers.written_s, files))
