"""The files inside a zip or tar. Nothing is written to disk."""

from __future__ import annotations

import io
import posixpath
import time
from typing import Any

from ..trace.notices import Notices
from .addresses import joined
from .files import File
from .stores import Store

# The weekday, the day of the year and summer time, which a zip does not state.
_REST_OF_TIME = 0, 0, -1


def kind(head: bytes) -> str | None:
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    return "tar" if head[257:262] == b"ustar" else None


def members(archive: File) -> list[File]:
    store = Store(_mount, archive)
    # fsspec's `find` takes links and pipes for files, and passes over a tar once for each folder.
    if store.has("tar"):
        entries = [(each.name, each.size, each.mtime) for each in store.fs.tar if each.isfile()]
    else:
        entries = [
            (each.filename, each.file_size, time.mktime(each.date_time + _REST_OF_TIME))
            for each in store.fs.zip.infolist()
            if not each.is_dir()
        ]
    found = {posixpath.normpath(entry[0]).lstrip("/"): entry for entry in entries}
    return [
        File(joined(archive.path, inner), size, modified, store, name, inner)
        for inner, (name, size, modified) in found.items()
    ]


def _mount(archive: File) -> Any:
    """An archive is held in memory only where its members cannot be reached by seeking."""
    import fsspec

    protocol = kind(archive.stored_start(512))
    # Given a file whose name ends in .gz, fsspec would decompress it.
    if protocol and archive.is_on_disk and not fsspec.utils.infer_compression(archive.key):
        fs = fsspec.filesystem(protocol, fo=fsspec.filesystem("file").open(archive.key))
    else:
        content = archive.read(Notices())
        fs = fsspec.filesystem(kind(content), fo=io.BytesIO(content))
    # Members are opened by their stored names, from which fsspec would take a leading slash.
    fs._strip_protocol = str
    return fs
