"""Telling the overlaps that healthy recordings have from those that are a fault of the file."""

from __future__ import annotations

import numpy as np

from ..frameworks import GPU_WORK, NAMES
from ..frameworks.recorders import FREE_SPANS
from ..trace.arrays import Array, codes, first_rows
from ..trace.model import Trace


def are_expected(trace: Trace, earlier: Array, later: Array) -> Array:
    """For pairs of events that overlap on a track without nesting: which do so by design."""
    first, second = trace.category[earlier], trace.category[later]
    is_free = trace.category_mask(FREE_SPANS)
    has_own_tracer = trace.category_mask([*NAMES.python_calls, *NAMES.runtime_calls, *GPU_WORK])
    expected: Array = is_free[first] | is_free[second]
    expected |= (first != second) & (has_own_tracer[first] | has_own_tracer[second])
    # A device's other lines are drawn from its kernels, and overlap where they do.
    expected |= trace.is_on(later, lambda track: track.kind == "device")
    kernels = np.flatnonzero(~expected & trace.category_mask(GPU_WORK)[second])
    expected[kernels] = _timed_by_gpu(trace, later[kernels])
    return expected


def _timed_by_gpu(trace: Trace, kernels: Array) -> Array:
    """Whether each one's stream comes from a GPU's tracer, which gives correlation ids.

    There, kernels do overlap: a dependent launch starts before the kernel that it follows has
    ended, and the branches of a CUDA graph are all filed under the stream that launched it.
    """
    stream = codes(trace.track[kernels])
    columns = trace.args.get(kernels[first_rows(stream)], NAMES.correlation_keys).values()
    result: Array = np.logical_or.reduce([column.ints()[1] for column in columns])[stream]
    return result
