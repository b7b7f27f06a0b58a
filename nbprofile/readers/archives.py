"""The files inside a zip or tar. Nothing is written to disk."""

from __future__ import annotations

import io
import posixpath
import tarfile
import zipfile
from datetime import datetime
from typing import IO

from ..trace.notices import Notices
from .files import File


class _Archive:
    """As much of a file system as `File` needs."""

    def __init__(self, content: bytes, is_zip: bool) -> None:
        self._content, self._is_zip = content, is_zip
        self.entries: dict[str, zipfile.ZipInfo | tarfile.TarInfo] = {}
        if is_zip:
            with zipfile.ZipFile(io.BytesIO(content)) as packed:
                self.entries |= {e.filename: e for e in packed.infolist() if not e.is_dir()}
        else:
            with tarfile.open(fileobj=io.BytesIO(content)) as tar:
                self.entries |= {posixpath.normpath(e.name): e for e in tar if e.isfile()}

    def open(self, path: str, mode: str) -> IO[bytes]:
        entry = self.entries[path]
        if isinstance(entry, tarfile.TarInfo):
            return io.BytesIO(self._content[entry.offset_data : entry.offset_data + entry.size])
        try:
            return zipfile.ZipFile(io.BytesIO(self._content)).open(entry)
        except (RuntimeError, NotImplementedError) as error:
            # A password, or a method of compression that Python lacks.
            raise zipfile.BadZipFile(str(error)) from None


def members(file: File, head: bytes) -> list[File]:
    archive = _Archive(file.read(Notices()), head.startswith(b"PK"))
    found = []
    for path, entry in archive.entries.items():
        if isinstance(entry, tarfile.TarInfo):
            size, modified = entry.size, float(entry.mtime)
        else:
            year, month, day, hour, minute, second = entry.date_time
            size = entry.file_size
            modified = datetime(year, month or 1, day or 1, hour, minute, second).timestamp()
        found.append(File(f"{file.path}/{path}", size, modified, archive, path))
    return found
