"""A profile file, wherever it is kept."""

from __future__ import annotations

import io
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from ..errors import ProfileError
from ..trace import limits
from ..trace.notices import Notices
from . import compression, formats

_ENDINGS = re.compile(
    r"(\.(gz|bz2|xz|json|pb|xplane|xspace|trace|pt|riegeli|pftrace|perfetto-trace))+$",
    re.IGNORECASE,
)
_RANK = re.compile(rb'"distributedInfo"\s*:\s*\{.*?"rank"\s*:\s*(\d+)', re.DOTALL)
# One block of bzip2 must be read whole to give anything.
_PACKED_HEAD_BYTES = 2**20


@dataclass
class File:
    """A file of an fsspec file system, or content that is already in memory."""

    path: str
    """How messages name it."""
    size: int = 0
    modified: float = 0
    fs: Any = None
    fs_path: str = ""
    content: bytes | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return re.split(r"[/\\]", self.fs_path or self.path)[-1].partition("?")[0]

    @property
    def stem(self) -> str:
        return _ENDINGS.sub("", self.name) or self.name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.content is not None:
            yield io.BytesIO(self.content)
            return
        with self.fs.open(self.fs_path, "rb") as file:
            yield file

    def head(self) -> bytes:
        """The start of the content, decompressed."""
        with blame(self.path), self.open() as file:
            packed = file.read(_PACKED_HEAD_BYTES)
            return compression.unpack(packed, Notices(), formats.HEAD_BYTES)[: formats.HEAD_BYTES]

    def host(self) -> str:
        """The host's name, without reading the whole file."""
        try:
            rank = None if ".xplane" in self.name else _RANK.search(self.head())
        except ProfileError:
            rank = None
        return self.stem if rank is None else f"rank {int(rank[1])}"

    def read(self, notices: Notices) -> bytes:
        compression.check_size(self.size, limits.max_bytes())
        with self.open() as file:
            return compression.unpack(file.read(), notices)


@contextmanager
def blame(path: str) -> Iterator[None]:
    """Name the file in a refusal, and turn a failure to reach it into one."""
    try:
        yield
    except ProfileError as error:
        if str(error).startswith("Cannot open"):
            raise
        raise ProfileError(f"Cannot open {path}: {error}") from None
    except (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError) as error:
        raise ProfileError(
            f"Cannot open {path}: {type(error).__name__}: {error}. Check that it is whole, and "
            "that you may read it."
        ) from error
