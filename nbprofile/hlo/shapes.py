"""The shape of an HLO value: an array, or a tuple of shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..errors import ProfileError

MAX_NESTING = 64
_POINTER_BYTES = 8
_BITS = re.compile(r"[a-z]+(\d{1,3})")
_PACKED_BITS = re.compile(r"E\((\d{1,3})\)")


@dataclass(frozen=True)
class Shape:
    dtype: str
    """As HLO text writes it, such as `f32`; or `tuple`."""
    dims: tuple[int, ...] = ()
    """The bound, for a dynamic dimension."""
    dims_text: str = ""
    layout: str = ""
    """What HLO text writes between the braces, such as `1,0:T(8,128)`."""
    parts: tuple[Shape, ...] = ()

    def __post_init__(self) -> None:
        if 0 not in self.dims and sum(math.log2(max(dim, 1)) for dim in self.dims) > 100:
            raise ProfileError("a shape has more elements than any machine can hold")

    @property
    def is_tuple(self) -> bool:
        return self.dtype == "tuple"

    def arrays(self) -> Iterator[Shape]:
        if not self.is_tuple:
            yield self
        for part in self.parts:
            yield from part.arrays()

    @cached_property
    def elements(self) -> int:
        if self.is_tuple:
            return sum(part.elements for part in self.parts)
        return 0 if self.dtype == "token" or 0 in self.dims else math.prod(self.dims)

    @cached_property
    def bytes(self) -> int:
        """The size of the data, without the padding that tiles add."""
        if self.is_tuple:
            return sum(part.bytes for part in self.parts)
        if packed := _PACKED_BITS.search(self.layout):
            return -(-self.elements * int(packed[1]) // 8)
        bits = _BITS.match(self.dtype)
        return self.elements * (-(-int(bits[1]) // 8) if bits else 1)

    @property
    def own_bytes(self) -> int:
        """The size of this value's own buffer, which for a tuple is a table of pointers."""
        return _POINTER_BYTES * len(self.parts) if self.is_tuple else self.bytes

    def at(self, index: Sequence[int]) -> Shape:
        shape = self
        for step in index:
            shape = shape.parts[step] if 0 <= step < len(shape.parts) else shape
        return shape

    def text(self, layout_from_rank: int = 0) -> str:
        if self.is_tuple:
            return f"({', '.join(part.text(layout_from_rank) for part in self.parts)})"
        has_layout = self.layout and len(self.dims) >= layout_from_rank
        return f"{self.dtype}[{self.dims_text}]" + (f"{{{self.layout}}}" if has_layout else "")
