"""From what the user points at to the profiles there, and on to their runs."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import ProfileError, opening
from ..formats import registry
from ..trace.progress import progress
from ..units import counted, natural
from . import headers, objects, ranks, runs, span_files, stores
from .files import File, Folder
from .runs import FoundRun
from .stores import ABSENT, Address, Store

# Files that only a profiler writes count even when damaged, so that the damage is reported.
_SURELY = re.compile(
    r"\.(xplane|xspace)\.(pb|riegeli)|\.(trace|spans)\.json|\.memory\.pickle|\.pftrace|\.nsys-rep$"
)
_PERHAPS = re.compile(
    r"\.(json|pb|pickle|sqlite|trace|perfetto-trace)(\.(gz|bz2|xz))?$|\.gz$", re.IGNORECASE
)
# XLA begins the name of each file that it dumps with the module's number.
_NEVER = re.compile(
    r"tfevents|^(\d+\.)?module_\d{4,}\.|\.(hlo(_proto)?\.pb(\.gz)?|profile-empty|ipynb|py|pyc)$"
)
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX)")
# Looking inside every file of a data set would take minutes.
_MAX_UNLIKELY_FILES = 500


def find_runs(source: Any, *, defer: bool = False) -> list[FoundRun]:
    """The runs that `source` offers. The one that `load` takes comes first, then the newest.

    Only the first folder is split into runs; `every_run` splits the rest. With `defer`, a path in
    a list that leads to no profile fails only when it is read.
    """
    if isinstance(source, str | os.PathLike):
        # Telling runs apart reads the head of each file, which takes a while over a network.
        with opening(path := os.fsdecode(source), Exception), progress("Finding the profiles"):
            return _at_path(path)
    if isinstance(source, set | Iterator) and not hasattr(source, "read"):
        source = sorted(source, key=lambda each: natural(str(each)))
    if not isinstance(source, list | tuple):
        return _in_file(objects.as_file(source))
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


def _together(files: list[File], path: str) -> list[FoundRun]:
    return [FoundRun(files[0].stem if len(files) == 1 else f"{len(files)} files", path, files)]


def _at_path(path: str) -> list[FoundRun]:
    try:
        store, top, rest = stores.nearest(path)
        if not rest and not top.is_folder:
            return _in_file(replace(File.of(store, top), path=path))
        above, name = posixpath.split(rest)
        is_run = runs.RUN_IN_FOLDER.fullmatch(name) is not None
        inner = above if is_run else rest
        if top.is_folder and glob.has_magic(rest):
            return _together(_matching(store, rest), path)
        if top.is_folder and not inner:
            found = _in_folder(Folder.of(store))
        elif not top.is_folder and (archive := File.of(store, top).as_archive()):
            # `runs` gives such paths: logs.zip/plugins/profile/2026_01_31_12_00_00.
            if rest in archive.files:
                return _in_file(archive.files[rest])
            found = _in_folder(own) if (own := archive.below(inner)).files else []
        else:
            # Any other reason, such as a refusal or a loop of links, is given as it is.
            Store(path).top()
            found = []
    except ABSENT:
        found = []
    if found and is_run:
        found = [run for run in runs.every_run(found) if Address.of(run.path).path.endswith(name)]
        del found[1:]
    if not found:
        raise ProfileError(
            f"there is no file or folder at {Store(path).address}. "
            f"Give a log directory, or {registry.FORMATS}."
        )
    return found


def _matching(store: Store, pattern: str) -> list[File]:
    entries = sorted(store.matching(pattern), key=lambda each: natural(each.inner))
    matched = [File.of(store, each) for each in entries if not each.is_folder]
    folders = (Folder.of(Store(str(store.address / e.inner))) for e in entries if e.is_folder)
    # A pattern such as logs/* also matches folders of checkpoints and summaries.
    files = _profiles(matched) or [
        file
        for own in map(_with_profiles, folders)
        if own.files
        for file in runs.in_folder(own)[0].files
    ]
    if not files:
        raise ProfileError(
            f"the pattern matches {counted(len(matched), 'file')} and no profile. "
            f"Looked for {registry.FORMATS}."
        )
    return list({file.path: file for file in files}.values())


def _in_file(file: File) -> list[FoundRun]:
    with opening(file.path, Exception):
        archive = file.as_archive()
        return _in_folder(archive) if archive else _together([file], file.path)


def _in_folder(folder: Folder) -> list[FoundRun]:
    if (own := _with_profiles(folder)).files:
        return runs.in_folder(own)
    visible = [inner for inner in folder.files if not _HIDDEN.search(inner)]
    if any("tfevents" in posixpath.basename(inner) for inner in visible):
        raise ProfileError(
            f"it holds only TensorBoard event files, no profile. {registry.NO_PROFILE_ADVICE}"
        )
    raise ProfileError(
        f"it holds {counted(len(visible), 'file')} and no profile, subfolders included. Looked for "
        f"{registry.FORMATS}. Check that the profiler was stopped, since it writes only then."
    )


def _with_profiles(folder: Folder) -> Folder:
    inner = {file: path for path, file in folder.files.items() if not _HIDDEN.search(path)}
    return folder._replace(files={inner[file]: file for file in _profiles(list(inner))})


def _profiles(files: list[File]) -> list[File]:
    files = sorted(
        (file for file in files if not _NEVER.search(file.name)), key=lambda f: natural(f.location)
    )
    found = {file for file in files if _SURELY.search(file.name)}
    found |= _sniffed([f for f in files if f not in found and _PERHAPS.search(f.name)])
    unlikely = [f for f in files if not (_SURELY.search(f.name) or _PERHAPS.search(f.name))]
    if not found or len(unlikely) < _MAX_UNLIKELY_FILES:
        found |= _sniffed(unlikely[:_MAX_UNLIKELY_FILES])
    # Keras's users call their own files so too, so one counts unseen only beside a recording's.
    owners = set(map(span_files.owner, filter(span_files.is_spans, found)))
    found |= {f for f in files if span_files.is_own(f) and span_files.owner(f) in owners}
    # Beside rank-0.json, a rank-1.json that is no profile is a damaged host.
    series = set(map(ranks.series, found))
    return _without_twins([file for file in files if ranks.series(file) in series])


def _sniffed(files: list[File]) -> set[File]:
    return {file for file, header in headers.read(files).items() if header.is_profile}


def _without_twins(files: list[File]) -> list[File]:
    """Leave out the JSON that JAX writes beside each XSpace, exported reports and packed copies."""
    paths = {file.location for file in files}
    spaces = {
        (posixpath.dirname(f.location), f.stem) for f in files if ".xplane" in f.name and f.size
    }
    folders = {folder for folder, _ in spaces}

    def is_twin(file: File) -> bool:
        folder = posixpath.dirname(file.location)
        if file.location.endswith(".gz") and file.location[:-3] in paths:
            return True
        if file.name.endswith(".nsys-rep"):
            return any(".sqlite" in path for path in paths if posixpath.dirname(path) == folder)
        if file.stem == "perfetto_trace":
            return folder in folders
        return ".json" in file.name and (folder, file.stem) in spaces

    return [file for file in files if not is_twin(file)]
