"""How long well-tuned kernels take over a number of flops and bytes."""

from __future__ import annotations

import numpy as np

from ...frameworks.hardware.kernel_names import Class
from ...frameworks.hardware.peaks import FLOAT32, Peaks
from ...trace.arrays import Array

# The share of a device's peak flops that the vendors' libraries reach on large, aligned inputs.
_MATMUL = 0.75
# On Tensor Cores a convolution also waits for its halo, and attention for its exponentials.
_ON_TENSOR_CORES = {Class.convolution: 0.4, Class.attention: 0.5}
_BANDWIDTH = 0.85
# No kernel is done sooner than this.
LEAST_PS = 3_000_000


def flops_per_s(peaks: Peaks, kind: Array, dtype: str) -> Array:
    share = np.full(len(Class), _MATMUL)
    if dtype != FLOAT32:
        share[list(_ON_TENSOR_CORES)] = list(_ON_TENSOR_CORES.values())
    return peaks.rate(dtype) * share[kind]


def time_ps(peaks: Peaks, kind: Array, dtype: str, flops: Array, size_bytes: Array) -> Array:
    """The longer of computing and moving. Either may be NaN, and is then left out."""
    return np.fmax(1e12 * flops / flops_per_s(peaks, kind, dtype), reading_ps(peaks, size_bytes))


def reading_ps(peaks: Peaks, size_bytes: Array) -> Array:
    return 1e12 * size_bytes / (_BANDWIDTH * peaks.bytes_per_s)
