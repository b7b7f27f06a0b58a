"""What a host's framework does at length that is neither launching nor waiting for its device."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...execution.model import Execution
from ...execution.work import COMPUTING_PS
from ...frameworks import NAMES, pytorch
from ...frameworks.hardware import gpu_runtime
from ...trace.arrays import (
    Array,
    codes,
    excluding,
    first_rows,
    groups,
    ints,
    is_among,
    max_by,
    union,
)
from ...trace.model import PS_PER_US

# A call that launches may take a while to choose its kernel, but not this long.
_SLOW_PS = 2000 * PS_PER_US
# A first use takes this many times as long as the slow calls of its name that come again.
_FIRST_USE_TIMES = 4


class SlowCalls:
    """All are empty for a host whose device's work is not recorded."""

    def __init__(self, execution: Execution, host: int) -> None:
        self._execution, self._host = execution, host
        trace, work = self._trace, _ = execution.trace, execution.work
        self._work = trace.on_host(work.on_devices, host)
        self._steps = execution.host_steps[host].loop

    def _driving(self, ids: Array) -> Array:
        return self._execution.threads.on_driving(ids, self._host) if len(self._work) else ints()

    @cached_property
    def _runtime_calls(self) -> Array:
        return self._driving(self._trace.in_category(NAMES.runtime_calls))

    @cached_property
    def _long_ops(self) -> tuple[Array, Array]:
        """Tensor ops that are long by themselves, and whether each makes a call to the runtime."""
        trace = self._trace
        # Without the runtime's calls, an op that waits for the device would look the same.
        ops = self._driving(self._execution.work.host_ops) if len(self._runtime_calls) else ints()
        ops = ops[trace.self_ps[ops] >= COMPUTING_PS]
        ops = ops[trace.self_ps[ops] >= trace.duration_ps[ops] // 2]
        ops = ops[trace.is_named(ops, pytorch.TENSOR_OP)]
        calls = self._runtime_calls
        return ops, is_among(ops, trace.ancestor(calls, ops) if len(ops) else ops)

    @cached_property
    def cpu_ops(self) -> Array:
        """Long ops on tensors in the host's memory, such as those of an offloaded optimizer."""
        trace, (ops, calls_runtime) = self._trace, self._long_ops
        ops = ops[~calls_runtime & (self._steps.at(trace.start_ps[ops]) >= 0)]
        # A pause of the whole thread falls into any op, but not into the same one step after step.
        name = codes(trace.name[ops])
        steps_with = np.bincount(name[first_rows(codes(name, self._steps.at(trace.start_ps[ops])))])
        ops = ops[(2 * steps_with > len(self._steps))[name]]
        if len(self._steps) == 1 and len(ops):
            # Within one step, a first use is known by the later calls, which are all quick.
            every = self._driving(self._execution.work.host_ops)
            count, long = (
                np.bincount(trace.name[e], minlength=len(trace.names)) for e in (every, ops)
            )
            is_first = is_among(ops, every[first_rows(codes(trace.name[every]))])
            ops = ops[~(is_first & ((long == 1) & (count > 1))[trace.name[ops]])]
        return trace.outermost(ops)

    @cached_property
    def _slow(self) -> Array:
        """Calls far longer than a launch. Beside a busy device, any may be waiting for it."""
        trace, calls = self._trace, self._runtime_calls
        ids = union(calls[trace.duration_ps[calls] >= _SLOW_PS], self._long_ops[0])
        slow_by_nature = gpu_runtime.SYNC + gpu_runtime.COPY + gpu_runtime.PROFILER_CALL
        ids = ids[(trace.duration_ps[ids] >= _SLOW_PS) & ~trace.is_named(ids, slow_by_nature)]
        if not len(ids := excluding(ids, self.cpu_ops)):
            return ids
        busy_ps = self._execution.work.busy(self._host).within(
            trace.start_ps[ids], trace.end_ps(ids)
        )
        return trace.outermost(ids[2 * busy_ps < trace.duration_ps[ids]])

    def _are_new(self, ids: Array) -> Array:
        """Which are the first of their name, or in an op that launches a kernel's first run."""
        trace, work = self._trace, self._execution.work
        first_launch = work.launch[self._work[first_rows(codes(trace.name[self._work]))]]
        ops = self._driving(work.host_ops)
        around = trace.at_or_above(ids, trace.outermost(ops))
        around = np.where(around >= 0, around, ids)
        launched_ps = np.sort(trace.start_ps[first_launch[first_launch >= 0]])
        launches = launched_ps.searchsorted(trace.end_ps(around))
        launches -= launched_ps.searchsorted(trace.start_ps[around])
        every = union(ops, self._runtime_calls)
        first_ps = -max_by(trace.name[every], -trace.start_ps[every], len(trace.names), -(2**62))
        return (launches > 0) | (trace.start_ps[ids] == first_ps[trace.name[ids]])

    @cached_property
    def _cold(self) -> Array:
        """Of the slow calls, those that come no later in their step than one that is new."""
        trace, ids = self._trace, self._slow
        if not len(ids):
            return ids
        step = np.searchsorted(self._steps.start_ps, trace.start_ps[ids], "right")
        new_ps = np.where(self._are_new(ids), trace.start_ps[ids], -1)
        is_cold = trace.start_ps[ids] <= max_by(step, new_ps, len(self._steps) + 1, -1)[step]
        for _, at in groups(trace.name[ids]):
            if len(again := ids[at[~is_cold[at]]]) > 1:
                usual_ps = np.median(trace.duration_ps[again])
                is_cold[at] &= trace.duration_ps[ids[at]] > _FIRST_USE_TIMES * usual_ps
        return ids[is_cold]

    @cached_property
    def _allocations(self) -> tuple[Array, bool]:
        """The calls that ask the driver for memory or give it back, and whether they go on."""
        trace = self._trace
        calls = self._runtime_calls[trace.is_named(self._runtime_calls, gpu_runtime.ALLOCATION)]
        calls = excluding(calls, self._cold)
        step = self._steps.at(trace.start_ps[calls])
        # A pool that only grows is full some day. What is given back is asked for again.
        is_churn = 3 * np.count_nonzero(trace.is_named(calls, gpu_runtime.FREE)) > len(calls)
        return calls, bool(is_churn or 2 * len(np.unique(step[step >= 0])) > len(self._steps) + 1)

    @property
    def allocations(self) -> Array:
        calls, go_on = self._allocations
        return calls if go_on else calls[:0]

    @cached_property
    def first_uses(self) -> Array:
        """Making the context, loading libraries and kernels, and filling the allocator's pool."""
        trace = self._trace
        stated = trace.on_host(trace.named(gpu_runtime.LOADING), self._host)
        return union(stated, self._cold, excluding(self._allocations[0], self.allocations))

    @property
    def recurring(self) -> Array:
        """The slow calls that are no first use, such as planning a kernel for each new shape."""
        return excluding(self._slow, union(self._cold, self._allocations[0]))
