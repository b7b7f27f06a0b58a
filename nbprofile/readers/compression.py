"""Undoing gzip, bzip2 and xz, told by content, within the size limit."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zlib
from typing import Any

from ..errors import ProfileError
from ..trace import limits
from ..trace.notices import Notices

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
_FAULTS = (EOFError, OSError, zlib.error, lzma.LZMAError)
_CHUNK_BYTES = 2**20
# Browsers and buckets sometimes compress a file that already was.
_MAX_LAYERS = 3


def unpack(data: bytes, notices: Notices, at_most: int | None = None) -> bytes:
    """The content, or its first `at_most` bytes or so. A broken stream gives what came before."""
    for _ in range(_MAX_LAYERS):
        opener = next((o for magic, o in _OPENERS.items() if data.startswith(magic)), None)
        if opener is None:
            break
        data = _read(opener(io.BytesIO(data)), notices, at_most)
    return data


def _read(stream: Any, notices: Notices, at_most: int | None) -> bytes:
    content, limit = io.BytesIO(), limits.max_bytes()
    try:
        # `read1`, because `read` would lose what it had gathered when the stream breaks.
        while (at_most is None or content.tell() < at_most) and content.write(
            stream.read1(_CHUNK_BYTES)
        ):
            check_size(content.tell(), limit)
    except _FAULTS as error:
        if not content.tell() and at_most is None:
            raise ProfileError(
                f"its compressed data is cut short or corrupt ({error}). Copy it again."
            ) from None
        notices.add(
            "broken_compression",
            1,
            "The compressed stream is cut short or corrupt; what came before the fault was read. "
            "Copy the file again.",
        )
    return content.getvalue()


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ProfileError(
            f"it holds more than the limit of {limit:,} bytes. Record fewer steps or, if the "
            f"machine has the memory, raise the limit by setting {limits.MAX_BYTES_VARIABLE}."
        )
