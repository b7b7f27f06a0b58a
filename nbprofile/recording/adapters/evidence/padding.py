"""Telling padding from data, in a batch's mask, its token ids or its frames."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ....execution.evidence import Batch
from ....trace.arrays import Array

# Of a larger batch only some features are read, and a larger array of ids is no batch.
MOST_VALUES = 2**20
_LEAST_WIDTH, _MOST_FILLED = 8, 0.9


def of_mask(is_padding: Array, strays: int = 0) -> Batch | None:
    """Padding fills one end of each sequence, and is nowhere else but for `strays` in each.

    The sequences may be the rows or the columns.
    """
    for rows in (is_padding, is_padding.T):
        count, width = rows.shape
        if width < _LEAST_WIDTH or not count or rows.all(1).any():
            continue
        for from_end in (rows[:, ::-1], rows):
            filled = from_end.argmin(1)
            if (rows.sum(1) - filled).max() <= strays:
                lengths = width - filled
                return Batch(count, width, int(lengths.max()), int(lengths.sum()))
    return None


def _if_ragged(batch: Batch | None) -> Batch | None:
    """With nothing to call it padding, a margin that is narrow or even may be the data's own."""
    if batch and batch.real < batch.rows * min(batch.longest, _MOST_FILLED * batch.width):
        return batch
    return None


def are_ids(values: Array) -> bool:
    """As against segments or flags, or positions, which are the same in each sequence."""
    is_repeated = len(values) > 1 and (values == values[:1]).all()
    return values.size > 0 and not is_repeated and values.min() >= 0 and np.ptp(values) > 1


def of_ids(ids: Array, filler: int | None = None) -> Batch | None:
    if filler is not None and (batch := of_mask(ids == filler, strays=1)):
        return batch
    if not are_ids(ids):
        return None
    # The token that fills may also open or close a text.
    values, counts = np.unique(ids, return_counts=True)
    return _if_ragged(of_mask(ids == values[counts.argmax()], strays=1))


def empty_frames(frames: Any) -> list[Any]:
    """For each axis that may hold the features of a 3-D array or tensor: where all are zero."""
    step = -(-frames.shape[0] * frames.shape[1] * frames.shape[2] // MOST_VALUES) or 1
    return [(frames[:, :, ::step] == 0).all(2), (frames[:, ::step] == 0).all(1)]


def of_frames(empty: Iterable[Array]) -> Batch | None:
    return next(filter(None, (_if_ragged(of_mask(each)) for each in empty)), None)


class Arguments:
    """Those of a compiled function, where nothing says which of them is what."""

    def __init__(self) -> None:
        self._calls: list[tuple[list[Array], list[list[Array]]]] = []

    @staticmethod
    def may_be_ids(shape: tuple[int, ...], dtype: Any) -> bool:
        is_whole = getattr(dtype, "kind", "") in ("i", "u", "b")
        return is_whole and len(shape) == 2 and shape[0] * shape[1] <= MOST_VALUES

    def add(self, arrays: Iterable[Array]) -> None:
        arrays = list(arrays)
        ids = [each.astype(np.int64) for each in arrays if self.may_be_ids(each.shape, each.dtype)]
        frames = [empty_frames(e) for e in arrays if e.ndim == 3 and e.dtype.kind == "f"]
        self._calls += [(ids, frames)] if ids or frames else []

    def batches(self) -> list[Batch]:
        found = []
        for whole, frames in self._calls:
            tokens = [each for each in whole if are_ids(each)]
            for shape in dict.fromkeys(each.shape for each in tokens):
                # Labels are often blanked where the inputs are not.
                alike = [of_ids(each) for each in tokens if each.shape == shape]
                if all(alike):
                    found.append(max(filter(None, alike), key=lambda each: each.real))
            found += filter(None, map(of_frames, frames))
        return found
