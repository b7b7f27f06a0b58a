"""Subnormal values in what a model multiplies on the CPU, and what they cost on this one."""

from __future__ import annotations

import sys
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from .....trace.arrays import Array
from . import tensors

_ROWS, _COLUMNS, _RUNS, _TRIALS = 128, 64, 4, 9
# Any trained model has a few.
LEAST_SHARE = 0.005
_SMALLEST_NORMAL_BITS, _ALL_BUT_SIGN = 0x00800000, 0x7FFFFFFF


class Sample(NamedTuple):
    """Blocks of a tensor, since the cost goes by how the values lie as well as by how many."""

    values: Array
    are_weights: bool

    @property
    def is_subnormal(self) -> Array:
        bits = self.values.view(np.uint32) & _ALL_BUT_SIGN
        return (bits > 0) & (bits < _SMALLEST_NORMAL_BITS)

    @property
    def share(self) -> float:
        return float(self.is_subnormal.mean())


def are_flushed() -> bool:
    """The processor's switch holds for Python's floats too."""
    return sys.float_info.min / 2 == 0


def _spread(size: int, count: int) -> Array:
    """That many positions, in a few runs from the first to the last."""
    if size <= count:
        return np.arange(size)
    run = count // _RUNS
    return (np.arange(_RUNS)[:, None] * (size - run) // (_RUNS - 1) + np.arange(run)).ravel()


def sample(tensor: Any, are_weights: bool) -> Sample | None:
    if tensor.dtype != sys.modules["torch"].float32 or not tensor.is_cpu or not tensor.numel():
        return None
    if not isinstance(values := tensors.view(tensor), np.ndarray):
        return None
    # To reshape all of a tensor that is not contiguous would copy it.
    if are_weights:
        corner = values[np.ix_(_spread(len(values), _ROWS), _spread(values.shape[1], _COLUMNS))]
        return Sample(corner.reshape(len(corner), -1)[:, :_COLUMNS].copy(), True)
    while values.ndim > 2 and values[0].size >= _ROWS * _COLUMNS:
        values = values[0]
    first = values[: _ROWS * values.shape[-1] // values[0].size or 1, ..., :_COLUMNS]
    return Sample(first.reshape(-1, first.shape[-1]).copy(), False)


def slowdown(found: Sample) -> float:
    """Of a product with these values, against one with zeros for the subnormal ones."""
    torch = sys.modules["torch"]
    other = torch.from_numpy(np.full((_ROWS, found.values.shape[1]), 0.7, np.float32))
    both = found.values, np.where(found.is_subnormal, np.float32(0), found.values)

    def took_ns(values: Array) -> int:
        own = torch.from_numpy(values)
        start_ns = perf_counter_ns()
        torch.nn.functional.linear(*((other, own) if found.are_weights else (own, other)))
        return perf_counter_ns() - start_ns

    with torch.autocast("cpu", enabled=False):
        slow_ns, fast_ns = np.min([list(map(took_ns, both)) for _ in range(_TRIALS)], axis=0)
    return float(np.clip(slow_ns / max(fast_ns, 1), 1, 1000))
