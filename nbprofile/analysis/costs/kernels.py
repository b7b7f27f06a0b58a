"""Each piece of the devices' work by class, with the dtype that it multiplies in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...execution.work import Kind
from ...frameworks import NAMES
from ...frameworks.hardware import kernel_names
from ...frameworks.hardware.kernel_names import HEAVY, Class
from ...frameworks.hardware.peaks import FLOAT32, TFLOAT32, Peaks, peaks_of
from ...frameworks.ops import op_costs
from ...trace.arrays import Array, appended, codes, first_rows, ints, position
from ...trace.model import Trace
from ..ops.table import Ops
from .calls import Calls, Costed


def by_name(trace: Trace, ids: Array, read: Callable[[str], object], dtype: type) -> Array:
    """What each event's name says, read once for each name."""
    name = codes(trace.name[ids])
    names = trace.name[ids[first_rows(name)]].tolist()
    return np.array([read(trace.names[each]) for each in names], dtype)[name]


class KernelCosts:
    """Ids may come in any order. An event that is no device's work is of class `other`."""

    def __init__(self, ops: Ops) -> None:
        self._ops, self.trace, self._event = ops, ops.trace, ops.work.on_devices
        self.calls = Calls(ops)

    def costed(self, ids: Array) -> Costed:
        return self.calls.of(ids, self.trace.duration_ps[ids])

    def properties(self, event: int) -> Mapping[str, Any]:
        """Of the device that ran it."""
        track = self.trace.tracks[self.trace.track[event]]
        return self.trace.properties.get((track.host, track.process), {})

    def peaks(self, event: int) -> Peaks | None:
        return peaks_of(self.properties(event))

    def kind(self, ids: Array) -> Array:
        """Each one's `Class`."""
        return appended(self._kind, Class.other)[position(self._event, ids)]

    def class_name(self, ids: Array) -> Array:
        return np.array([each.name for each in Class], object)[self.kind(ids)]

    def is_heavy(self, ids: Array) -> Array:
        return np.isin(self.kind(ids), HEAVY)

    def heavy_class(self, event: int) -> Class | None:
        """Of a kernel or a CPU's op that is a matmul, a convolution or fused attention."""
        ids = ints([event])
        # An op's own name mostly tells, which spares the search for the op around it.
        name = self.trace.names[self.trace.name[event]]
        for kind in Class(self.kind(ids)[0]), op_costs.class_of(name):
            if kind in HEAVY:
                return kind
        return kind if (kind := self.costed(ids).ops[0].kind) in HEAVY else None

    @cached_property
    def _kind(self) -> Array:
        if not len(self._event):
            return ints()
        trace, ids, device = self.trace, self._event, self._ops.device
        own = by_name(trace, ids, kernel_names.class_of, np.int64)
        # A TPU's op is named by a line of HLO text, which also names its operands.
        own[trace.is_in(ids, NAMES.device_ops)] = Class.other

        pairs = zip(device.name, device.type, strict=True)
        of_ops = [op_costs.class_of(op if "::" in op else type_) for op, type_ in pairs]
        of_op = ints([*of_ops, Class.other])[appended(device.op, -1)[position(device.event, ids)]]
        instruction = self.calls.instruction_of(ids)
        if (instruction >= 0).any():
            of_instruction = ints([each.kind for each in self.calls.instructions])[instruction]
            of_op = np.where(instruction >= 0, of_instruction, of_op)
        # A convolution may run as a matmul, and attention has helpers that are named for nothing.
        is_part = np.isin(own, HEAVY) & np.isin(of_op, HEAVY)
        kind = np.where((own == Class.other) | is_part, of_op, own)
        kind[self._ops.work.kind[ids] == Kind.copy] = Class.copy
        kind[self._ops.work.kind[ids] == Kind.collective] = Class.collective
        return kind

    def uses_tensor_cores(self, ids: Array) -> Array:
        """Or AMD's Matrix Cores, or a TPU's matrix unit."""
        trace = self.trace
        is_named = trace.is_named(ids, kernel_names.uses_tensor_cores)
        return self.is_heavy(ids) & (is_named | trace.is_in(ids, NAMES.device_ops))

    def dtype(self, ids: Array) -> Array:
        """What each matmul, convolution or attention kernel multiplies in, or ""."""
        return appended(self._dtype, "")[position(self._event, ids)]

    @cached_property
    def _dtype(self) -> Array:
        trace, found = self.trace, np.full(len(self._event), "", object)
        rows = np.flatnonzero(np.isin(self._kind, HEAVY))
        ids = self._event[rows]
        dtype = by_name(trace, ids, kernel_names.dtype_of, object)
        is_kernel = trace.is_in(ids, NAMES.kernels)
        if len(unnamed := np.flatnonzero((dtype == "") | ~is_kernel)):
            costed = self.costed(ids[unnamed])
            given = np.array([op.dtype for op in costed.ops], object)[costed.op]
            # Tensor Cores take float32 only by rounding it.
            is_rounded = self.uses_tensor_cores(ids[unnamed]) & is_kernel[unnamed]
            dtype[unnamed] = np.where((given == FLOAT32) & is_rounded, TFLOAT32, given)
        found[rows] = dtype
        return found
