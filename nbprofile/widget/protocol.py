"""What crosses between the page and the kernel: checked requests, and replies with arrays."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import ProfileError
from ..trace.arrays import Array
from ..trace.model import MAX_TIME_PS, PS_PER_US

Json = dict[str, Any]


class Request:
    """A message from the page. Every field is checked as it is read."""

    def __init__(self, fields: Any) -> None:
        if not isinstance(fields, Mapping):
            raise self.refuse("request")
        self._fields = fields

    @staticmethod
    def refuse(key: str) -> ProfileError:
        return ProfileError(f"The page sent an invalid {key}. Run the cell again.")

    def has(self, key: str) -> bool:
        return self._fields.get(key) is not None

    def flag(self, key: str) -> bool:
        return self._fields.get(key) is True

    def part(self, key: str) -> Request:
        return Request(self._fields.get(key))

    def index(self, key: str, size: int, default: int | None = None) -> int:
        """An integer from 0 up to, but not including, `size`."""
        value = self._fields.get(key, default)
        if type(value) is not int or not 0 <= value < size:
            raise self.refuse(key)
        return value

    def indexes(self, key: str, size: int, at_most: int) -> list[int]:
        values = self._fields.get(key)
        if not isinstance(values, list) or len(values) > at_most:
            raise self.refuse(key)
        if not all(type(value) is int and 0 <= value < size for value in values):
            raise self.refuse(key)
        return values

    def number(self, key: str) -> float:
        value = self._fields.get(key)
        if not isinstance(value, int | float) or isinstance(value, bool) or not abs(value) < 1e18:
            raise self.refuse(key)
        return float(value)

    def time_ps(self, key: str) -> int:
        """A time that the page gives in microseconds."""
        return max(-MAX_TIME_PS, min(round(self.number(key) * PS_PER_US), MAX_TIME_PS))

    def text(self, key: str, default: str | None = None) -> str:
        value = self._fields.get(key, default)
        if not isinstance(value, str) or len(value) > 2000:
            raise self.refuse(key)
        return value


def to_json(value: Any, array: Callable[[Array], Any]) -> Any:
    """Plain JSON values. Each numpy array becomes what `array` makes of it."""
    if isinstance(value, np.ndarray):
        return {"$type": value.dtype.name, "$data": array(value)}
    if isinstance(value, dict):
        return {key: to_json(each, array) for key, each in value.items()}
    if hasattr(value, "_asdict"):
        return to_json(value._asdict(), array)
    if isinstance(value, list | tuple):
        return [to_json(each, array) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value


def with_buffers(value: Any) -> tuple[Any, list[bytes]]:
    """For a reply, which can carry binary buffers."""
    buffers: list[bytes] = []

    def detach(array: Array) -> int:
        buffers.append(array.tobytes())
        return len(buffers) - 1

    return to_json(value, detach), buffers


def as_text(value: Any) -> Any:
    """For a trait or a file. Colab drops the buffers that come with a widget's opening state."""
    return to_json(value, lambda array: base64.b64encode(array.tobytes()).decode())
