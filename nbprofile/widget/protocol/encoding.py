"""Messages as plain JSON values. Arrays go as bytes, and `js/transport.ts` revives them."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import pandas as pd


def with_buffers(message: Any) -> tuple[Any, list[bytes]]:
    """For a reply, which can carry binary buffers."""
    buffers: list[bytes] = []

    def detach(data: bytes) -> int:
        buffers.append(data)
        return len(buffers) - 1

    return _plain(message, detach), buffers


def as_text(message: Any) -> Any:
    """For a trait or a file. Colab drops the buffers that come with a widget's opening state."""
    return _plain(message, lambda data: base64.b64encode(data).decode())


def _plain(message: Any, store: Callable[[bytes], Any]) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"$type": value.dtype.name, "$data": store(value.tobytes())}
        if isinstance(value, np.generic):
            return value.item()
        if value is pd.NA:
            return None
        raise TypeError(f"a message cannot hold {type(value).__name__}")

    return _finite(msgspec.to_builtins(message, enc_hook=convert))


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
