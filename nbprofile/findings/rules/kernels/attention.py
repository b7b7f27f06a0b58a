"""Attention that writes its scores to memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....analysis.costs import tuned
from ....analysis.costs.origins import Origins
from ....analysis.costs.sequence import KernelSequence
from ....attribution.code import source_code
from ....frameworks import pytorch
from ....frameworks.hardware.kernel_names import Class
from ....frameworks.hardware.peaks import SIXTEEN_BITS
from ....trace.arrays import Array
from ...claim import Claim
from .faster import claim, is_notable

# Fused, the backward pass computes the scores again: seven matmuls where there were six.
_RECOMPUTING = 7 / 6
# A matmul that writes or reads the scores is bound by memory. Without them it takes about half.
_WITHOUT_SCORES = 0.5


class WrittenScores(NamedTuple):
    largest_bytes: float
    """NaN where shapes were not recorded."""
    is_fallback: bool
    """Whether the fused op is called, but falls back on plain ones."""


def find(kernels: KernelSequence, origins: Origins) -> Iterator[Claim[WrittenScores]]:
    is_written = kernels.is_attention
    is_matmul, is_between = is_written & kernels.is_heavy, is_written & ~kernels.is_heavy
    if not is_notable(kernels, is_written) or not is_matmul.any():
        return
    cured_ps = np.where(is_between, 0.0, kernels.time_ps)
    cured_ps[is_matmul], scores_bytes = _fused(kernels, is_matmul)
    is_fallback = bool(kernels.trace.name_mask(pytorch.UNFUSED_ATTENTION).any())
    evidence, softmax = WrittenScores(scores_bytes, is_fallback), source_code.calls("softmax")
    launching = kernels.launching(is_between)
    yield claim(kernels, origins, evidence, is_written, cured_ps, softmax, host_time=launching)


def _fused(kernels: KernelSequence, which: Array) -> tuple[Array, float]:
    """The matmuls' times within a fused kernel, and the size of the largest scores, or NaN."""
    ids, time_ps = kernels.event[which], kernels.time_ps[which]
    costed, peaks = kernels.costs.costed(ids), kernels.costs.peaks(ids[0])
    scores = (each.bytes for op in costed.ops for each in op.inputs)
    scores_bytes = max(scores, default=np.nan)
    dtype = kernels.costs.dtype(ids)[time_ps.argmax()]
    if dtype not in SIXTEEN_BITS:
        # In 32 bits they are bound by arithmetic, which fusing does not lessen.
        return time_ps, scores_bytes
    tuned_ps = np.full(len(ids), np.nan)
    if peaks:
        trains = kernels.execution.may_train
        rate = tuned.flops_per_s(peaks, np.full(len(ids), Class.attention), dtype)
        tuned_ps = 1e12 * costed.flops * (_RECOMPUTING if trains else 1) / rate
    return np.where(np.isnan(tuned_ps), _WITHOUT_SCORES * time_ps, tuned_ps), scores_bytes
