"""Every frame of a run as a Parquet file."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import msgspec
import pandas as pd

from ..errors import ProfileError
from ..sources.addresses import joined
from .target import address_of, replacing


def write(frames: Iterable[tuple[str, pd.DataFrame]], folder: str | os.PathLike[str]) -> None:
    address = address_of(folder)
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        raise ProfileError(
            "Parquet needs pyarrow. Run `pip install pyarrow`.", path=address, action="write"
        ) from None
    for name, frame in frames:
        with replacing(joined(address, f"{name}.parquet")) as draft:
            _storable(frame).to_parquet(draft, engine="pyarrow", index=False)


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """With the event id as a column, one type to a column, and names that SQL can tell apart."""
    columns = [(str(name), _one_type(column)) for name, column in frame.items()]
    if frame.index.name is not None:
        columns.insert(0, (str(frame.index.name), frame.index.to_series()))
    named: dict[str, tuple[str, Any]] = {}
    for name, column in columns:
        while not name or name.lower() in named:
            name += "_"
        named[name.lower()] = name, column.array
    return pd.DataFrame(dict(named.values()), copy=False)


def _one_type(column: pd.Series[Any]) -> pd.Series[Any]:
    if column.dtype != object:
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind not in ("string", "empty"):
        column = column.map(_as_text, na_action="ignore")
    # Said outright, so that a column with no values has the same type as in any other run.
    return column.astype("string")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()
