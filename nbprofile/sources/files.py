"""A profile file, wherever it is kept."""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any
from urllib.parse import unquote

from ..errors import ProfileError
from ..formats.registry import HEAD_BYTES
from ..trace import limits
from ..trace.notices import Notices
from . import compression

_ENDINGS = re.compile(
    r"(\.(gz|bz2|xz|json|pb|xplane|xspace|trace|pt|riegeli|pftrace|perfetto-trace))+$",
    re.IGNORECASE,
)


class Store:
    """An fsspec file system. It pickles as the way to connect, and connects on first use."""

    def __init__(self, connect: Callable[..., Any], *arguments: Any) -> None:
        self._connect, self._arguments = connect, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._connect, *self._arguments)

    @cached_property
    def fs(self) -> Any:
        return self._connect(*self._arguments)

    def has(self, *protocols: str) -> bool:
        own = self.fs.protocol
        return not set(protocols).isdisjoint([own] if isinstance(own, str) else own)

    @property
    def is_remote(self) -> bool:
        return bool(self.fs.async_impl)


@dataclass(eq=False)
class File:
    """A file of a store, or content that is already in memory."""

    path: str
    """What `load` takes for it, and how messages name it."""
    size: int = 0
    modified: float = 0
    store: Store | None = None
    key: str = ""
    """What the store opens it by, such as a URL with its escapes and query."""
    location: str = ""
    """Its folders and name within the store."""
    content: bytes | None = field(default=None, repr=False)
    fault: ProfileError | None = None
    """Why it could not be found, where that is to be reported later."""

    @property
    def name(self) -> str:
        name = re.split(r"[/\\]", self.location or self.path)[-1]
        return unquote(name) if is_web(self.key) else name

    @property
    def stem(self) -> str:
        return _ENDINGS.sub("", self.name) or self.name

    @property
    def is_on_disk(self) -> bool:
        return self.store is not None and self.store.has("file")

    @property
    def is_remote(self) -> bool:
        return self.store is not None and self.store.is_remote

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.fault:
            raise self.fault
        if self.store is None:
            yield io.BytesIO(self.content or b"")
            return
        with opening(self.path, Exception):
            # A listing would give the size that the file had then.
            self.store.fs.invalidate_cache()
            # Remote stores would read tens of megabytes ahead of a look at the start.
            options = {"cache_type": "none"} if self.is_remote else {}
            with self.store.fs.open(self.key, "rb", **options) as stream:
                yield stream

    def portable(self) -> File:
        """This file, in a form that another process or thread can read."""
        # The members of a tar share one position, and an archive in memory would be sent whole.
        if self.store is None or not (
            self.store.has("memory", "tar")
            or isinstance(getattr(self.store.fs, "fo", None), io.BytesIO)
        ):
            return self
        return replace(self, store=None, content=self._stored())

    def sample(self, at_most: int) -> tuple[bytes, float]:
        """About `at_most` bytes of the content, and how much larger that is than in the file."""
        # One block of bzip2 must be read whole to give anything.
        packed, content = io.BytesIO(self._stored(2**20)), io.BytesIO()
        # Reading the whole file reports any fault.
        with suppress(ProfileError):
            for piece in compression.chunks(packed, Notices()):
                content.write(piece)
                if content.tell() >= at_most:
                    break
        return content.getvalue(), content.tell() / max(packed.tell(), 1)

    def head(self) -> bytes:
        return self.sample(HEAD_BYTES)[0][:HEAD_BYTES]

    def tail(self) -> bytes:
        if not self._is_plain_on_disk():
            return b"".join(deque(self.chunks(Notices()), 64))[-HEAD_BYTES:]
        with self.open() as stream:
            stream.seek(max(self.size - HEAD_BYTES, 0))
            return stream.read()

    def read(self, notices: Notices) -> bytes:
        return compression.unpack(self._stored(), notices)

    def chunks(self, notices: Notices) -> Iterator[bytes]:
        """As `read`, in pieces. A remote file comes in one request all the same."""
        if not self._is_plain_on_disk():
            yield from compression.chunks(io.BytesIO(self._stored()), notices)
            return
        limits.check_size(self.size, limits.max_bytes())
        with self.open() as stream:
            yield from iter(lambda: stream.read(compression.CHUNK_BYTES), b"")

    def _is_plain_on_disk(self) -> bool:
        return self.is_on_disk and not self._stored(8).startswith(compression.MAGIC)

    def _stored(self, count: int = -1) -> bytes:
        with self.open() as stream:
            if count < 0:
                limits.check_size(self.size, limits.max_bytes())
            return stream.read(count)


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


@contextmanager
def opening(path: str, *failures: type[Exception]) -> Iterator[None]:
    """Name the file in a refusal, and turn `failures` into one.

    Each store and kind of archive has exceptions of its own, so calls to them pass `Exception`.
    """
    try:
        yield
    except ProfileError as error:
        if error.path is not None:
            raise
        raise ProfileError(error.cause, path=path) from error.__cause__
    except MemoryError:
        raise
    except failures as error:
        advice = "Check that it is whole, and that you may read it."
        raise ProfileError(f"{type(error).__name__}: {error}. {advice}", path=path) from error
