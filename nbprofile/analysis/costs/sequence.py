"""A host's kernels in the order of their streams, and the patterns that they form."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...execution.model import Execution
from ...frameworks import NAMES
from ...frameworks.hardware import gpu_runtime, kernel_names
from ...frameworks.hardware.kernel_names import HEAVY, MEMORY_BOUND, Class
from ...frameworks.names import Patterns
from ...trace.arrays import Array, appended, best_by, codes, run_starts, union
from ...trace.intervals import Intervals
from . import written_attention
from .kernels import KernelCosts

# A compiler puts about this many ops at most into one kernel. A longer run is a loop over tensors.
_MOST_FUSED = 24
# With this many different kernels, a program is no single op that JAX ran by itself.
_COMPILED_KERNELS = 4


class KernelSequence:
    """Every array runs parallel to `event`."""

    def __init__(self, execution: Execution, costs: KernelCosts, host: int) -> None:
        self.costs, self.host, self.execution = costs, host, execution
        trace = self.trace = execution.trace
        ids = trace.on_host(execution.work.on_devices, host)
        launched_ps = trace.start_ps[execution.work.on_thread(ids)]
        # A compiler tries out kernels that the job never runs.
        is_own = (execution.compiling(host).at(launched_ps) < 0) & ~trace.is_in(ids, NAMES.fills)
        is_own &= ~trace.is_named(ids, gpu_runtime.TO_DEVICE + gpu_runtime.TO_HOST)
        # A TPU's compiler chooses layouts, padding and fusions by itself.
        is_own &= ~trace.is_in(ids, NAMES.device_ops)
        self.event, self._launched_ps = ids[is_own], launched_ps[is_own]
        self.time_ps = trace.duration_ps[self.event]
        self.kind = costs.kind(self.event)
        self.is_heavy = np.isin(self.kind, HEAVY)

    def is_named(self, test: Patterns) -> Array:
        return self.trace.is_named(self.event, test)

    @cached_property
    def updates(self) -> tuple[Array, Intervals]:
        return self.execution.op_calls.updates(self.host)

    @cached_property
    def update(self) -> Array:
        """Which of `updates` launched each kernel, or -1."""
        return self.updates[1].at(self._launched_ps)

    @cached_property
    def is_attention(self) -> Array:
        """Which kernels belong to attention whose scores are written to memory."""
        by_order = written_attention.by_order(self.trace, self.costs, self.event, self.kind)
        instruction = self.costs.calls.instruction_of(self.event)
        if not (instruction >= 0).any():
            return by_order
        by_shape = written_attention.by_shape(self.costs.calls.instructions)
        return np.where(instruction >= 0, by_shape[instruction], by_order)

    @cached_property
    def is_compiled(self) -> Array:
        trace, ran = self.trace, self.execution.modules.events
        module = codes(np.array(ran.module, object))
        is_whole = appended(np.bincount(module)[module] >= _COMPILED_KERNELS, False)
        in_program = is_whole[self.costs.calls.instruction_of(self.event)]
        return in_program | trace.is_named(self.event, kernel_names.GENERATED)

    @cached_property
    def fusible_run(self) -> Array:
        """Numbers the runs of memory-bound kernels that a compiler could make one of; else -1."""
        is_fusible = np.isin(self.kind, MEMORY_BOUND) & ~self.is_compiled & (self.update < 0)
        is_fusible &= ~self.is_named(kernel_names.MANY_TENSORS + kernel_names.LAYOUT_TRANSPOSE)
        rows = np.flatnonzero(is_fusible)
        first = run_starts(np.cumsum(~is_fusible)[rows], self.trace.track[self.event[rows]])
        place = np.arange(len(rows)) - np.flatnonzero(first)[np.cumsum(first) - 1]
        run = np.full(len(self.event), -1)
        run[rows] = np.cumsum(place % _MOST_FUSED == 0) - 1
        return run

    @cached_property
    def is_fused_away(self) -> Array:
        """Compiled, each run is one pass over memory, and takes as long as its longest kernel."""
        run = self.fusible_run
        found = run >= 0
        found[best_by(run + 1, self.time_ps, run.max(initial=-1) + 2)[1:]] = False
        return found

    def launching(self, which: Array) -> Intervals:
        """The host's time in the ops that launch these kernels."""
        call = union(self.costs.calls.call_of(self.event[which]))
        return Intervals.of(self.trace, call[call >= 0])

    @cached_property
    def is_led_by_convolutions(self) -> bool:
        time_ps = np.bincount(self.kind, self.time_ps, len(Class))
        return bool(time_ps[Class.convolution] > time_ps[Class.matmul] + time_ps[Class.attention])
