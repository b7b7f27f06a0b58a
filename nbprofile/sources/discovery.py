"""From what the user points at to the runs there, each a list of files."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

from ..errors import ProfileError
from ..formats import registry
from . import archives, torch_profile
from .files import File, blame, is_web, reaching
from .places import Place

# Files that only a profiler writes count even when damaged, so that the damage is reported.
_SURELY = re.compile(r"\.(xplane|xspace)\.(pb|riegeli)|\.trace\.json|\.pftrace")
_PERHAPS = re.compile(r"\.(json|pb|trace|perfetto-trace)(\.(gz|bz2|xz))?$|\.gz$", re.IGNORECASE)
_NEVER = re.compile(r"tfevents|\.(hlo_proto\.pb|profile-empty|ipynb|py|pyc)$")
_HOST_FOLDER = re.compile(r"(rank|worker|host|node|process|proc)[-_]?\d+", re.IGNORECASE)
# Looking inside every file of a data set would take minutes.
_MAX_UNLIKELY_FILES = 500


@dataclass
class FoundRun:
    name: str
    path: str
    files: list[File]
    time: float = 0


def find_runs(source: Any, *, defer: bool = False) -> list[FoundRun]:
    """The runs that `source` offers. The one that `load` takes comes first, then the newest.

    With `defer`, a path in a list that leads to no profile fails only when it is read.
    """
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        with blame(path), reaching():
            return _at_path(path)
    if isinstance(source, set | Iterator) and not hasattr(source, "read"):
        source = sorted(source, key=lambda each: _natural(str(each)))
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
            files = [File(os.fsdecode(each), fault=str(error))]
        for file in files:
            place = file.fs_path if "file" in file.protocols else file.path
            distinct.setdefault(place if isinstance(each, str | os.PathLike) else id(file), file)
    files = list(distinct.values())
    return [FoundRun(_common_name(files), "", files)]


def _common_name(files: list[File]) -> str:
    return files[0].stem if len(files) == 1 else f"{len(files)} files"


def _in_memory(source: Any) -> File:
    if isinstance(source, bytes | bytearray | memoryview):
        name, content = "profile", bytes(source)
    elif hasattr(source, "export_chrome_trace"):
        name, content = "torch", torch_profile.export(source)
    elif hasattr(source, "read"):
        given = getattr(source, "name", None) or getattr(source, "path", None)
        name = given if isinstance(given, str) else "profile"
        with blame(name):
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
    if file is not None and archives.is_archive(head := file.head()):
        # `runs` gives such paths: logs.zip/plugins/profile/2026_01_31_12_00_00.
        inner = root[len(base) :].strip("/")
        inside = [
            f for f in archives.members(file, head) if f"{f.fs_path}/".startswith(f"{inner}/")
        ]
        if inside:
            return _as_runs(inside, inner, path)
    # In a web address, a question mark starts the query.
    if not glob.has_magic(root.partition("?")[0] if is_web(root) else root):
        cause = f"there is no file or folder at {path if place.is_url else root}"
        cause += ", or the server refuses it or cannot be reached" * is_web(root)
        raise ProfileError(f"{cause}. Give a log directory, or {registry.FORMATS}.")
    # Brackets in the folders that do exist are part of their names, not of the pattern.
    matched, folders = place.matching(base)
    if files := _profiles(matched):
        return [FoundRun(_common_name(files), path, files)]
    # A pattern such as logs/* also matches folders of checkpoints and summaries.
    below = [(folder, place.below(folder)) for folder in sorted(folders, key=_natural)]
    files = [
        file
        for folder, own in below
        if _profiles(own)
        for file in _as_runs(own, folder.rstrip("/"), path)[0].files
    ]
    if not files:
        raise ProfileError(
            f"the pattern matches {len(matched)} files and no profile. "
            f"Looked for {registry.FORMATS}."
        )
    files = list({file.path: file for file in files}.values())
    return [FoundRun(_common_name(files), path, files)]


def _natural(text: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def _in_file(file: File) -> list[FoundRun]:
    head = file.head()
    if archives.is_archive(head):
        with blame(file.path):
            return _as_runs(archives.members(file, head), "", file.path)
    return [FoundRun(file.stem, file.path, [file])]


def _as_runs(everything: list[File], root: str, shown: str) -> list[FoundRun]:
    def parts(file: File) -> list[str]:
        return posixpath.normpath(file.fs_path[len(root) :]).strip("/").split("/")

    visible = [f for f in everything if not any(p.startswith((".", "__MACOSX")) for p in parts(f))]
    files = _profiles(visible)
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
        key = tuple(part for part in parts(file)[:-1] if not _HOST_FOLDER.fullmatch(part))
        by_folder.setdefault(key, []).append(file)
    runs = []
    for key, own in by_folder.items():
        name = "/".join(key).replace("plugins/profile/", "") or posixpath.basename(root or shown)
        name = unquote(name) if is_web(root) else name
        runs.append(FoundRun(name, _common_folder(own), own, _time(key, own)))
    own_files = by_folder.get(())
    return sorted(
        runs, key=lambda r: (r.files is own_files, r.time, _natural(r.name)), reverse=True
    )


def _common_folder(files: list[File]) -> str:
    first = files[0]
    levels = zip(*(file.fs_path.split("/")[:-1] for file in files), strict=False)
    folder = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
    # In a chained URL, the path is not at the end.
    before, _, after = first.path.rpartition(first.fs_path[len(folder) :].lstrip("/"))
    return (before if before.endswith("://") else before.removesuffix("/")) + after


def _time(folder: tuple[str, ...], files: list[File]) -> float:
    """The time in the folder's name, which survives copying; otherwise the files' own."""
    try:
        stamp = re.sub(r"\D", "_", folder[-1])
        return datetime.strptime(stamp, "%Y_%m_%d_%H_%M_%S").timestamp()
    except (IndexError, ValueError, OverflowError):
        return max(file.modified for file in files)


def _profiles(files: list[File]) -> list[File]:
    def sniffed(file: File) -> bool:
        try:
            return registry.is_profile(file.head())
        except ProfileError:
            return False

    files = [file for file in files if not _NEVER.search(file.name)]
    files.sort(key=lambda file: _natural(file.fs_path))
    likely = [file for file in files if _SURELY.search(file.name) or _PERHAPS.search(file.name)]
    unlikely = [f for f in files if not (_SURELY.search(f.name) or _PERHAPS.search(f.name))]
    found = [file for file in likely if _SURELY.search(file.name) or sniffed(file)]
    if not found or len(unlikely) < _MAX_UNLIKELY_FILES:
        found += filter(sniffed, unlikely[:_MAX_UNLIKELY_FILES])
    # Beside rank-0.json, a rank-1.json that is no profile is a damaged host.
    paths, series = {file.fs_path for file in found}, set(map(_series, found))
    return _without_twins([f for f in files if f.fs_path in paths or _series(f) in series])


def _series(file: File) -> tuple[str, str]:
    folder = _HOST_FOLDER.sub("#", posixpath.dirname(file.fs_path))
    return folder, re.sub(r"\d+", "#", file.name)


def _without_twins(files: list[File]) -> list[File]:
    """Leave out the JSON that JAX writes beside each XSpace, and packed copies of files."""
    paths = {file.fs_path for file in files}
    spaces = {
        (posixpath.dirname(f.fs_path), f.stem) for f in files if ".xplane" in f.name and f.size
    }
    folders = {folder for folder, _ in spaces}

    def is_twin(file: File) -> bool:
        folder = posixpath.dirname(file.fs_path)
        if file.fs_path.endswith(".gz") and file.fs_path[:-3] in paths:
            return True
        if file.stem == "perfetto_trace":
            return folder in folders
        return ".json" in file.name and (folder, file.stem) in spaces

    return [file for file in files if not is_twin(file)]
