"""Undoing gzip, bzip2 and xz, told by content, within the size limit."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from typing import Any

from ..errors import ProfileError
from ..trace import limits
from ..trace.notices import Notices

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
_FAULTS = (EOFError, OSError, zlib.error, lzma.LZMAError)
CHUNK_BYTES = 2**20
# Browsers and buckets sometimes compress a file that already was.
_MAX_LAYERS = 3


def _opener(data: bytes) -> Any:
    return next((opener for magic, opener in _OPENERS.items() if data.startswith(magic)), None)


def is_packed(start: bytes) -> bool:
    return _opener(start) is not None


def unpack(data: bytes, notices: Notices, at_most: int | None = None) -> bytes:
    """The content, or its first `at_most` bytes or so. A broken stream gives what came before."""
    for _ in range(_MAX_LAYERS):
        if not is_packed(data):
            break
        content = io.BytesIO()
        content.writelines(_one_layer(data, notices, at_most))
        data = content.getvalue()
    return data


def chunks(data: bytes, notices: Notices) -> Iterator[bytes]:
    """The content in pieces, so that a reader need never hold all of it."""
    pieces = _one_layer(data, notices, None) if is_packed(data) else iter([data])
    first = next(pieces, b"")
    yield unpack(b"".join([first, *pieces]), notices) if is_packed(first) else first
    yield from pieces


def _one_layer(data: bytes, notices: Notices, at_most: int | None) -> Iterator[bytes]:
    stream, limit, size = _opener(data)(io.BytesIO(data)), limits.max_bytes(), 0
    try:
        # `read1`, because `read` would lose what it had gathered when the stream breaks.
        while (at_most is None or size < at_most) and (piece := stream.read1(CHUNK_BYTES)):
            size += len(piece)
            limits.check_size(size, limit)
            yield piece
    except _FAULTS as error:
        if not size and at_most is None:
            raise ProfileError(
                f"its compressed data is cut short or corrupt ({error}). Copy it again."
            ) from None
        notices.add(
            "broken_compression",
            1,
            "The compressed stream is cut short or corrupt; what came before the fault was read. "
            "Copy the file again.",
        )
