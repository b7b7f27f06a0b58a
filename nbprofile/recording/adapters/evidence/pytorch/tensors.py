"""Reading a job's tensors with no trace of that in the job or in its profile."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .....trace.arrays import Array
from ..base import Inspector

_OF_NUMPY = ("float16", "float32", "float64", "uint8", "int32", "int64")


def is_plain(value: object) -> bool:
    """Not one of the stand-ins of a tracer, a transform or a sharded model."""
    torch = sys.modules["torch"]
    tensor: Any = value
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and tensor.device.type in ("cpu", "cuda", "mps", "xpu")
    )


def is_running_plainly() -> bool:
    """Otherwise an op of ours would become a part of what is being traced, counted or captured."""
    torch = sys.modules["torch"]
    return not (
        torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
    )


@contextmanager
def unseen(inspector: Inspector) -> Iterator[None]:
    torch = sys.modules["torch"]
    with inspector.looking(), torch._C.DisableTorchFunction():
        torch.autograd._enable_record_function(False)
        try:
            yield
        finally:
            torch.autograd._enable_record_function(True)


def view(tensor: Any) -> Any:
    """An array on the CPU, so that PyTorch allocates nothing for what is made of it.

    `numpy()` would forbid the job to resize the tensor from then on.
    """
    tensor = tensor.detach()
    has_array = tensor.is_cpu and str(tensor.dtype).removeprefix("torch.") in _OF_NUMPY
    return np.from_dlpack(tensor) if has_array else tensor


def copy(tensor: Any) -> Any:
    """It stays on its device until `read`, since fetching it would stall the loop."""
    values = view(tensor)
    return values.copy() if isinstance(values, np.ndarray) else values.clone()


def read(values: Any) -> Array:
    return values if isinstance(values, np.ndarray) else np.array(values.tolist())
