"""A profile file, wherever it is kept."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from ..errors import ProfileError
from ..formats import registry
from ..trace import limits
from ..trace.notices import Notices
from . import compression

_ENDINGS = re.compile(
    r"(\.(gz|bz2|xz|json|pb|xplane|xspace|trace|pt|riegeli|pftrace|perfetto-trace))+$",
    re.IGNORECASE,
)
_RANK = re.compile(rb'"distributedInfo"\s*:\s*\{.*?"rank"\s*:\s*(\d+)', re.DOTALL)
# One block of bzip2 must be read whole to give anything.
_PACKED_HEAD_BYTES = 2**20
_SAMPLE_BYTES = 2**25


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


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
    fault: str = ""
    """Why it could not be found, where that is to be reported later."""

    @property
    def name(self) -> str:
        if is_web(self.fs_path):
            return unquote(urlsplit(self.fs_path).path.rpartition("/")[2])
        return re.split(r"[/\\]", self.fs_path or self.path)[-1]

    @property
    def stem(self) -> str:
        return _ENDINGS.sub("", self.name) or self.name

    @property
    def protocols(self) -> set[str]:
        protocol = getattr(self.fs, "protocol", ())
        return {protocol} if isinstance(protocol, str) else set(protocol)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.fault:
            raise ProfileError(self.fault)
        if self.content is not None:
            yield io.BytesIO(self.content)
            return
        # Remote file systems would read tens of megabytes ahead of a look at the start.
        options = {"cache_type": "none"} if getattr(self.fs, "async_impl", False) else {}
        with reaching(), self.fs.open(self.fs_path, "rb", **options) as file:
            yield file

    def portable(self) -> File:
        """This file, in a form that another process or thread can read."""
        # fsspec's tar files share one position.
        if self.content is not None or not self.protocols & {"memory", "tar"}:
            return self
        with blame(self.path), self.open() as file:
            return replace(self, fs=None, content=file.read())

    def _start(self, at_most: int) -> tuple[bytes, int]:
        """About `at_most` bytes of the content, and how many bytes of the file were read."""
        with blame(self.path):
            with self.open() as file:
                packed = file.read(_PACKED_HEAD_BYTES)
            return compression.unpack(packed, Notices(), at_most), len(packed)

    def head(self) -> bytes:
        """The start of the content, decompressed."""
        return self._start(registry.HEAD_BYTES)[0][: registry.HEAD_BYTES]

    def sample(self) -> tuple[bytes, float]:
        """A longer start of the content, and how much larger the content is than the file."""
        content, packed = self._start(_SAMPLE_BYTES)
        return content, len(content) / max(packed, 1)

    def host(self) -> str:
        """The name that reading would give the host, without decoding any event."""
        try:
            head = b"" if ".xplane" in self.name else self.head()
            rank = _RANK.search(head)
            # Tools that add a rank to a PyTorch trace put it after the events.
            if rank is None and b'"schemaVersion"' in head and len(head) == registry.HEAD_BYTES:
                rank = _RANK.search(self._tail())
        except ProfileError:
            rank = None
        return self.stem if rank is None else f"rank {int(rank[1])}"

    def _tail(self) -> bytes:
        if "file" in self.protocols and self.size > registry.HEAD_BYTES:
            with self.open() as file:
                if file.read(64).lstrip().startswith(b"{"):
                    file.seek(self.size - registry.HEAD_BYTES)
                    return file.read()
        return self.read(Notices())[-registry.HEAD_BYTES :]

    def read(self, notices: Notices) -> bytes:
        limits.check_size(self.size, limits.max_bytes())
        with self.open() as file:
            packed = file.read()
        return compression.unpack(packed, notices)

    def chunks(self, notices: Notices) -> Iterator[bytes]:
        """As `read`, in pieces. A remote file comes in one request all the same."""
        limits.check_size(self.size, limits.max_bytes())
        with self.open() as file:
            start = file.read(compression.CHUNK_BYTES if "file" in self.protocols else -1)
            if "file" in self.protocols and not compression.is_packed(start):
                yield start
                yield from iter(lambda: file.read(compression.CHUNK_BYTES), b"")
                return
            packed = start + file.read() if "file" in self.protocols else start
        limits.check_size(len(packed), limits.max_bytes())
        yield from compression.chunks(packed, notices)


@contextmanager
def reaching() -> Iterator[None]:
    """Each file system and kind of archive fails with exceptions of its own."""
    try:
        yield
    except (ProfileError, MemoryError):
        raise
    except Exception as error:
        raise ProfileError(_unreachable(error)) from error


def _unreachable(error: Exception) -> str:
    return f"{type(error).__name__}: {error}. Check that it is whole, and that you may read it."


@contextmanager
def blame(path: str) -> Iterator[None]:
    """Name the file in a refusal, and turn a failure to reach it into one."""
    try:
        yield
    except ProfileError as error:
        if str(error).startswith("Cannot open"):
            raise
        raise ProfileError(f"Cannot open {path}: {error}") from None
    except (OSError, EOFError) as error:
        raise ProfileError(f"Cannot open {path}: {_unreachable(error)}") from error
