"""An op's inputs, as PyTorch and TensorFlow record them when asked for shapes."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..hardware.peaks import BFLOAT16, FLOAT8, FLOAT16, FLOAT32
from ..names import Patterns

KEYS = _DIMS, _TYPES, _VALUES, _TF_SHAPES = "Input Dims", "Input type", "Concrete Inputs", "shape"
# The first that fits, in PyTorch's, TensorFlow's or XLA's spelling; with its bytes.
_DTYPES = (
    (BFLOAT16, 2, r"bfloat16|bf16"),
    (FLOAT8, 1, r"float8|f8"),
    (FLOAT16, 2, r"half|float16|f16"),
    ("float64", 8, r"double|float64|f64"),
    (FLOAT32, 4, r"float(32)?$|f32"),
    ("int64", 8, r"long|u?int64|[su]64"),
    ("int16", 2, r"short|u?int16|[su]16"),
    ("int8", 1, r"(un)?signed char|u?int8|[su]8"),
    ("int32", 4, r"u?int(32)?$|[su]32"),
    ("bool", 1, r"bool|pred"),
)
_BYTES = {name: size for name, size, _ in _DTYPES}
_TF_TENSOR = re.compile(r"(\w+)\[([\d,]{0,200})\]")
_MAX_VALUE_CHARS, _MAX_RANK = 100, 16
# The ops with which a model may begin, and those that show that its samples are sequences.
LAYERS = Patterns(r"aten::(embedding|linear|matmul|mm|conv[123]d|lstm|gru)$")
OF_SEQUENCES = Patterns(r"aten::(embedding|lstm|gru|\w*attention)$")


class Tensor(NamedTuple):
    dims: tuple[int, ...]
    dtype: str = ""

    @property
    def elements(self) -> int:
        return math.prod(self.dims)

    @property
    def item_bytes(self) -> float:
        return _BYTES.get(self.dtype, math.nan)

    @property
    def bytes(self) -> float:
        return self.elements * self.item_bytes

    def __str__(self) -> str:
        return "×".join(map(str, self.dims)) or "scalar"


def dtype_named(recorded: str) -> str:
    """One name for a dtype, whichever framework recorded it; "" for what is none."""
    text = recorded.removeprefix("c10::").lower()
    return next((name for name, _, pattern in _DTYPES if re.match(pattern, text)), "")


def parse(said: Mapping[str, Any]) -> list[Any]:
    """From an event's `KEYS`. Each input is a `Tensor`, a list of them, a value, or None."""
    if isinstance(text := said[_TF_SHAPES], str):
        return [
            _tensor([int(n) for n in dims.split(",") if n], dtype_named(dtype))
            for dtype, dims in _TF_TENSOR.findall(text)
        ]
    shapes, types, values = (
        each if isinstance(each, list) else [] for each in map(said.get, (_DIMS, _TYPES, _VALUES))
    )
    rest = [""] * len(shapes)
    return list(map(_input, shapes, [*types, *rest], [*values, *rest]))


def _input(dims: Any, type_: Any, value: Any) -> Any:
    if not isinstance(dims, list):
        return None
    if dims and isinstance(dims[0], list):
        return [_tensor(each, "") for each in dims]
    if (dtype := dtype_named(str(type_))) or dims:
        return _tensor(dims, dtype)
    try:
        return ast.literal_eval(str(value)[:_MAX_VALUE_CHARS])
    except (ValueError, SyntaxError, TypeError):
        return None


def _tensor(dims: Any, dtype: str) -> Tensor | None:
    is_shape = isinstance(dims, list) and len(dims) <= _MAX_RANK
    if is_shape and all(type(size) is int and 0 <= size < 2**48 for size in dims):
        return Tensor(tuple(dims), dtype)
    return None


def tensors(inputs: list[Any]) -> list[Tensor]:
    listed = (each if isinstance(each, list) else [each] for each in inputs)
    return [each for group in listed for each in group if isinstance(each, Tensor)]


def batch(layer: str, inputs: list[Any]) -> tuple[int, ...]:
    """The shape of the data among the inputs of one of `LAYERS`. A lookup's table comes first."""
    data = tensors(inputs)[layer.endswith("embedding") :]
    return data[0].dims if data else ()
