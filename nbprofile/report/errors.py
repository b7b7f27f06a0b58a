"""An exception as one sentence."""

from __future__ import annotations

from ..errors import ProfileError
from ..units import shorten


def sentence(error: Exception) -> str:
    if isinstance(error, ProfileError):
        return shorten(str(error), 2000)
    return shorten(f"nbprofile failed with {type(error).__name__}: {error}", 2000).rstrip(".") + "."
