"""Bounds, far above real use, past which a file is refused before it can exhaust the kernel."""

from __future__ import annotations

import os

from ..errors import ProfileError

MAX_DEPTH = 100_000
MAX_TRACKS = 500_000
MAX_BYTES_VARIABLE = "NBPROFILE_MAX_BYTES"
_DEFAULT_MAX_BYTES = 8 * 2**30


def max_bytes() -> int:
    """The most that one file may hold once decompressed."""
    setting = os.environ.get(MAX_BYTES_VARIABLE, "").strip()
    try:
        return int(float(setting)) if setting else _DEFAULT_MAX_BYTES
    except (ValueError, OverflowError):
        raise ProfileError(
            f"{MAX_BYTES_VARIABLE} is {setting!r}. Set it to a number of bytes, such as 20e9."
        ) from None


def check_size(size: float, limit: int) -> None:
    if size > limit:
        raise ProfileError(
            f"it holds more than the limit of {limit:,} bytes. Record fewer steps or, if the "
            f"machine has the memory, raise the limit by setting {MAX_BYTES_VARIABLE}."
        )


def check(what: str, found: int, limit: int) -> None:
    if found > limit:
        raise ProfileError(
            f"its {what} is {found:,}, over the limit of {limit:,}. No profiler writes that on "
            "purpose: check what produced the file, or record a shorter stretch."
        )
