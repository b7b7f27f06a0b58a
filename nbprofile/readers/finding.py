"""From what the user points at to the runs there, each a list of files."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..errors import ProfileError
from . import formats, torch_profile
from .files import File, blame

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


def find_runs(source: Any) -> list[FoundRun]:
    """The runs that `source` offers. The one that `load` takes comes first, then the newest."""
    if isinstance(source, list | tuple):
        if not source:
            raise ProfileError("The list of profiles is empty. Check the pattern that made it.")
        files = [file for each in source for file in find_runs(each)[0].files]
        distinct = {(file.path, id(file.content)): file for file in files}
        return [FoundRun(_common_name(files), "", list(distinct.values()))]
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        with blame(path):
            return _at_path(path)
    file = _in_memory(source)
    return _in_file(file)


def _common_name(files: list[File]) -> str:
    return files[0].stem if len(files) == 1 else f"{len(files)} files"


def _in_memory(source: Any) -> File:
    if isinstance(source, bytes | bytearray | memoryview):
        name, content = "profile", bytes(source)
    elif hasattr(source, "export_chrome_trace"):
        name, content = "torch", torch_profile.export(source)
    elif hasattr(source, "read"):
        name = getattr(source, "name", None) or getattr(source, "path", None)
        name = name if isinstance(name, str) else "profile"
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
    # Imported here because it adds a tenth to the time that importing nbprofile takes.
    from fsspec.core import url_to_fs

    is_url = "://" in path
    try:
        fs, root = url_to_fs(path if is_url else "file://")
    except (ImportError, ValueError) as error:
        raise ProfileError(f"{error}. Install what that kind of URL needs.") from None
    if not is_url:
        root = os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")
    if fs.exists(root):
        info = fs.info(root)
        if info["type"] != "directory" and not (is_url and path.endswith("/")):
            return _in_file(_file(fs, root, info, path))
        return _in_folder(fs, root, path)
    if not glob.has_magic(root):
        raise ProfileError(
            f"there is no file or folder at {path if is_url else root}. Give a log directory, or "
            f"{formats.FORMATS}."
        )
    # Brackets in the folders that do exist are part of their names, not of the pattern.
    base = root
    while not fs.exists(base) and posixpath.dirname(base) != base:
        base = posixpath.dirname(base)
    matched = fs.glob(glob.escape(base) + root[len(base) :], detail=True)
    files = _profiles(_listed(fs, matched))
    if files:
        return [FoundRun(_common_name(files), path, files)]
    folders = [name for name, info in sorted(matched.items()) if info["type"] == "directory"]
    if not folders:
        raise ProfileError(
            f"the pattern matches {len(matched)} files and no profile. Looked for {formats.FORMATS}."
        )
    return find_runs([fs.unstrip_protocol(folder) if is_url else folder for folder in folders])


def _file(fs: Any, fs_path: str, info: dict[str, Any], shown: str | None = None) -> File:
    modified = info.get("mtime") or info.get("LastModified") or info.get("created") or 0
    if isinstance(modified, datetime):
        modified = modified.timestamp()
    modified = modified if isinstance(modified, int | float) else 0
    return File(shown or _shown(fs, fs_path), info.get("size") or 0, modified, fs, fs_path)


def _shown(fs: Any, path: str) -> str:
    return path if "file" in fs.protocol else str(fs.unstrip_protocol(path))


def _listed(fs: Any, listing: dict[str, dict[str, Any]]) -> list[File]:
    """The files of a listing. A link to a file counts as one."""
    return [
        _file(fs, path, info)
        for path, info in sorted(listing.items(), key=lambda item: _natural(item[0]))
        if info["type"] == "file" or (info["type"] != "directory" and fs.isfile(path))
    ]


def _natural(text: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


def _in_file(file: File) -> list[FoundRun]:
    head = file.head()
    if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        from .archives import members

        with blame(file.path):
            return _as_runs(members(file, head), "", file.path)
    return [FoundRun(file.stem, file.path, [file])]


def _in_folder(fs: Any, root: str, shown: str) -> list[FoundRun]:
    return _as_runs(_listed(fs, fs.find(root, detail=True)), root.rstrip("/"), shown)


def _as_runs(everything: list[File], root: str, shown: str) -> list[FoundRun]:
    def parts(file: File) -> list[str]:
        return file.fs_path[len(root) :].strip("/").split("/")

    visible = [f for f in everything if not any(p.startswith((".", "__MACOSX")) for p in parts(f))]
    files = _profiles(visible)
    if not files:
        if any("tfevents" in file.name for file in visible):
            raise ProfileError(
                f"it holds only TensorBoard event files, no profile. {formats.NO_PROFILE_ADVICE}"
            )
        raise ProfileError(
            f"none of the {len(visible)} files in it or its subfolders is a profile. Looked for "
            f"{formats.FORMATS}. Check that the profiler was stopped, since it writes only then."
        )
    by_folder: dict[tuple[str, ...], list[File]] = {}
    for file in files:
        # rank0/ and rank1/ hold the hosts of one run.
        key = tuple(part for part in parts(file)[:-1] if not _HOST_FOLDER.fullmatch(part))
        by_folder.setdefault(key, []).append(file)
    runs = []
    for key, own in by_folder.items():
        name = "/".join(key).replace("plugins/profile/", "") or posixpath.basename(root or shown)
        path = posixpath.dirname(os.path.commonprefix([file.path for file in own]))
        runs.append(FoundRun(name, path, own, _time(key, own)))
    own_files = by_folder.get(())
    return sorted(
        runs, key=lambda r: (r.files is own_files, r.time, _natural(r.name)), reverse=True
    )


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
            return formats.is_profile(file.head())
        except ProfileError:
            return False

    files = [file for file in files if not _NEVER.search(file.name)]
    likely = [file for file in files if _SURELY.search(file.name) or _PERHAPS.search(file.name)]
    unlikely = [f for f in files if not (_SURELY.search(f.name) or _PERHAPS.search(f.name))]
    found = [file for file in likely if _SURELY.search(file.name) or sniffed(file)]
    if not found or len(unlikely) < _MAX_UNLIKELY_FILES:
        found += filter(sniffed, unlikely[:_MAX_UNLIKELY_FILES])
    return _without_twins(sorted(found, key=lambda file: _natural(file.fs_path)))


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
