"""The files inside a zip or tar. Nothing is written to disk."""

from __future__ import annotations

import io
import posixpath
from typing import Any

from ..trace.notices import Notices
from .files import File, Store
from .places import joined, modified


def kind(head: bytes) -> str | None:
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    return "tar" if head[257:262] == b"ustar" else None


def members(archive: File) -> list[File]:
    store = Store(_mount, archive)
    fs = store.fs
    # `find` would pass over a tar's whole index once for each folder.
    infos = [each[0] for each in fs.index.values()] if store.has("tar") else None
    found = {
        posixpath.normpath(info["name"]).lstrip("/"): info
        for info in infos or fs.find("", detail=True).values()
        if info["type"] == "file" and not info.get("linkname")
    }
    return [
        File(joined(archive.path, inner), info["size"], modified(info), store, info["name"], inner)
        for inner, info in found.items()
    ]


def _mount(archive: File) -> Any:
    """An archive is held in memory only where its members cannot be reached by seeking."""
    import fsspec

    with archive.open() as stream:
        protocol = kind(stream.read(512))
    # Given a file whose name ends in .gz, fsspec would decompress it.
    if protocol and archive.is_on_disk and not fsspec.utils.infer_compression(archive.key):
        fs = fsspec.filesystem(protocol, fo=fsspec.filesystem("file").open(archive.key))
    else:
        content = archive.read(Notices())
        fs = fsspec.filesystem(kind(content), fo=io.BytesIO(content))
    # Members are opened by their stored names, from which fsspec would take a leading slash.
    fs._strip_protocol = str
    return fs
