"""Memory snapshots, as part of the host whose trace they lie beside."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable

from ..trace.merge import merge, rename
from ..trace.model import Trace
from . import headers, span_files
from .files import File

ENDING = ".memory.pickle"
_PICKLE = re.compile(r"(\.memory)?\.(pickle|pkl)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_RANK = re.compile(r"(?:rank|worker|proc(?:ess)?)[-_ ]?(\d{1,9})", re.IGNORECASE)
_ONLY_NUMBER = re.compile(r"\D*(\d{1,5})\D*")


def is_named(file: File) -> bool:
    return _PICKLE.search(file.name) is not None


def among(files: list[File]) -> list[File]:
    """One that is named so counts even when damaged, so that its host reports the damage."""
    header = headers.read([f for f in files if not (is_named(f) or span_files.is_own(f))])
    return [f for f in files if is_named(f) or (f in header and header[f].is_snapshot)]


def split(files: list[File]) -> tuple[list[File], list[File]]:
    """One host's other files, and the snapshot beside them if it has one."""
    beside = among(files[1:][-1:])
    return files[: len(files) - len(beside)], beside


def attach(hosts: list[list[File]], snapshots: list[File]) -> list[list[File]]:
    """Give each host at most one snapshot. One that fits none, or several, is a host itself."""
    free, left = list(hosts), list(snapshots)
    signs: list[Callable[[File], Hashable]] = [_name, _rank, _folder]
    if len(hosts) == len(snapshots) == 1:
        signs = [lambda _: True]
    for sign in signs:
        if not left or not free:
            break
        found: dict[Hashable, tuple[list[list[File]], list[File]]] = defaultdict(lambda: ([], []))
        for own in free:
            found[sign(own[0])][0].append(own)
        for file in left:
            found[sign(file)][1].append(file)
        for key, (owners, files) in found.items():
            if key is not None and len(owners) == len(files) == 1:
                free.remove(owners[0])
                left.remove(files[0])
                owners[0].append(files[0])
    return hosts + [[file] for file in left]


def _folder(file: File) -> str:
    return posixpath.dirname(file.location or file.path)


def _name(file: File) -> tuple[str, str]:
    return span_files.owner(file)


def _rank(file: File) -> int | None:
    if (rank := headers.read([file])[file].rank) is not None:
        return rank
    found = _RANK.search(file.name) or _RANK.search(posixpath.basename(_folder(file)))
    found = found or _ONLY_NUMBER.fullmatch(file.stem)
    return int(found[1]) if found else None


def join(profile: Trace, snapshot: Trace) -> Trace:
    """Of ranks that were merged into one file, nothing tells which took the snapshot."""
    return merge(
        [profile, rename(snapshot, profile.hosts) if len(profile.hosts) == 1 else snapshot]
    )
