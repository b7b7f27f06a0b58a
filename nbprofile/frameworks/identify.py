"""Which framework made a trace, so that advice can be given in its terms."""

from __future__ import annotations

from typing import Literal

from ..trace.model import Trace
from . import jax, pytorch, tensorflow, xla

Framework = Literal["torch", "jax", "tensorflow", ""]


def framework_of(trace: Trace) -> Framework:
    if trace.category_mask(pytorch.OPS).any():
        return "torch"
    if trace.name_mask(jax.CALL.match).any():
        return "jax"
    if (
        trace.category_mask(xla.NAMES.host_ops).any()
        or trace.name_mask(tensorflow.NAMES.dispatch).any()
    ):
        return "tensorflow"
    # Nsight Systems records no ops unless the job asks, but PyTorch's kernels bear its namespace.
    return "torch" if trace.name_mask(lambda name: "at::native::" in name).any() else ""
