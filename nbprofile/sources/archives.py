"""The files inside a zip or tar. Nothing is written to disk."""

from __future__ import annotations

import io
import posixpath
import tarfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

from ..trace.notices import Notices
from .files import File, reaching


def is_archive(head: bytes) -> bool:
    return _is_zip(head) or head[257:262] == b"ustar"


def _is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


@dataclass
class _Member:
    """As much of a file system as `File` needs."""

    archive: File
    entry: zipfile.ZipInfo | tarfile.TarInfo

    @property
    def protocol(self) -> str:
        return "archive" if self.archive.content is None else "memory"

    @contextmanager
    def open(self, _path: str, _mode: str) -> Iterator[IO[bytes]]:
        with self.archive.open() as stream:
            if isinstance(self.entry, tarfile.TarInfo):
                stream.seek(self.entry.offset_data)
                yield io.BytesIO(stream.read(self.entry.size))
            else:
                with zipfile.ZipFile(stream) as packed, packed.open(self.entry) as member:
                    yield member


def members(file: File, head: bytes) -> list[File]:
    """An archive is held in memory only where its members cannot be reached by seeking."""
    with file.open() as stream:
        is_plain = is_archive(stream.read(512))
    if not (is_plain and "file" in file.protocols):
        file = replace(file, content=file.read(Notices()))
    entries: list[tuple[str, int, float, zipfile.ZipInfo | tarfile.TarInfo]]
    with reaching(), file.open() as stream:
        if _is_zip(head):
            entries = [
                (e.filename, e.file_size, time.mktime((*e.date_time, 0, 0, -1)), e)
                for e in zipfile.ZipFile(stream).infolist()
                if not e.is_dir()
            ]
        else:
            with tarfile.open(fileobj=stream) as tar:
                entries = [(e.name, e.size, e.mtime, e) for e in tar if e.isfile()]
    named = {posixpath.normpath(each[0]).lstrip("/"): each[1:] for each in entries}
    return [
        File(f"{file.path}/{path}", size, modified, _Member(file, entry), path)
        for path, (size, modified, entry) in named.items()
    ]
