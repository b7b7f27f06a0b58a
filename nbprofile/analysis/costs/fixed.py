"""The part of a loop's ops that does not depend on their size, and so is paid for each call."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...attribution.activities import Activities, Activity
from ...execution.graph.replay import Change
from ...execution.model import Execution
from ...frameworks import NAMES, pytorch
from ...trace.arrays import Array, appended, codes, excluding, ints, is_among, position, union
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US

# On a CPU, an op on a few numbers takes up to this long by itself. What it takes beyond computes.
# Each op that it calls adds the second figure, which is mostly the tracer's.
_FIXED_PS, _CALL_PS = 8 * PS_PER_US, 3 * PS_PER_US
# A matrix times one row is bound by reading the matrix, which a batch does once. A core multiplies
# about four times as fast as it reads.
_BATCHED_SHARE = 0.25
# Ops that follow one another this often in a step are the body of a loop.
REPEATS = 16


class Fixed(NamedTuple):
    calls: Array
    """The outermost, that the loop makes."""
    whole: Intervals
    """Their time, with that of their backward ops and of the Python between them."""
    change: Change
    """Takes away what is fixed."""

    def share(self, host: int) -> float:
        return self.change.time_on(host).total_ps / max(self.whole.total_ps, 1)


class FixedCosts:
    """Of the steps after warm-up, but for the time that is `taken`."""

    def __init__(self, activities: Activities, taken: Intervals, is_one_row: bool) -> None:
        self._activities, self._is_one_row = activities, is_one_row
        loop = self._loop = activities.loop
        self._trace, self._execution = loop.trace, loop.execution
        elsewhere = Activity.input, Activity.compilation, Activity.first_use, Activity.profiler
        pauses = Activity.garbage_collection, Activity.waiting_for_core
        self._free = loop.steps - taken - activities.during(*elsewhere, *pauses)

    def _in_steps(self, ids: Array) -> Array:
        return ids[self._free.at(self._trace.start_ps[ids]) >= 0]

    @cached_property
    def dispatches(self) -> Array:
        """The calls with which JAX and TensorFlow hand over an op or a compiled function."""
        calls = self._execution.threads.calls(NAMES.dispatch, self._loop.host)
        calls = self._trace.outermost(calls)
        return self._in_steps(calls[~self._trace.is_named(calls, NAMES.input_op)])

    @cached_property
    def ops(self) -> Array:
        """PyTorch's, which its caller runs itself."""
        return self._in_steps(self._loop.ops[self._trace.is_in(self._loop.ops, pytorch.OPS)])

    @cached_property
    def repeated(self) -> Array:
        """Those of the forward `ops` that stand between the same neighbours again and again."""
        trace, loop = self._trace, self._loop
        training = Intervals.of(
            trace, loop.training[trace.is_named(loop.training, NAMES.backward_op)]
        )
        training |= self._execution.op_calls.updates(loop.host)[1]
        ids = trace.in_time_order(self.ops[training.at(trace.start_ps[self.ops]) < 0])
        name, step = trace.name[ids], loop.steps.at(trace.start_ps[ids])
        if not len(loop.training) and self._execution.host_steps[loop.host].marks.inferred:
            # What was taken for a step may be one turn of that loop.
            step = np.zeros_like(step)
        alike = codes(step, name, np.roll(name, 1), np.roll(name, -1))
        return np.sort(ids[np.bincount(alike)[alike] >= REPEATS])

    def of(self, calls: Array) -> Fixed:
        trace, execution, loop = self._trace, self._execution, self._loop
        forward, backward = execution.op_calls.forward_links
        forward, backward = trace.at_or_above(forward, calls), trace.at_or_above(backward, loop.ops)
        is_own = (forward >= 0) & (backward >= 0)
        own = union(calls, self._in_steps(backward[is_own]))
        others = excluding(self.ops, union(own, self._accumulating(own)))
        span = (self._with_their_lines(loop.bridged(own)) & self._free) - Intervals.of(
            trace, others
        )
        whole = span - loop.waiting
        ops = execution.work.computing[loop.host]
        pool_ops = ops[is_among(ops, execution.graph.hosts[loop.host].pool_ops)]
        pool_ops = pool_ops[span.at(trace.start_ps[pool_ops]) >= 0]
        # The gradient of one item is spread over zeros of the whole's size, and then added up.
        # Where a layer picks the items itself, as a recurrent one does, that is its computing.
        by_layer = backward[is_own][trace.is_named(forward[is_own], pytorch.MODEL_OP)]
        spreading = excluding(own[trace.is_named(own, pytorch.PICKS_BACKWARD)], by_layer)
        ops = loop.driving(ops)
        # A node of autograd's leaves its computing to the ops that it calls.
        ops = ops[(trace.at_or_above(ops, spreading) < 0) & ~trace.is_named(ops, pytorch.NODE)]
        is_batched = trace.is_named(ops, pytorch.MATMUL) & self._is_one_row
        fixed = whole - computing(execution, ops, np.where(is_batched, _BATCHED_SHARE, 1))
        return Fixed(calls, whole, Change({loop.host: fixed}, self._tiny_in_pool(pool_ops)))

    def _tiny_in_pool(self, ops: Array) -> Array:
        """Also those whose programs take longer to start than to run. Compiled, they fuse."""
        if not len(ops):
            return ops
        trace, pool = self._trace, self._execution.graph.hosts[self._loop.host].queues[-1]
        stretches = Intervals(pool.start_ps, pool.end_ps)
        busy_ps = Intervals.of(trace, ops).within(pool.start_ps, pool.end_ps)
        busy = (busy_ps / np.maximum(stretches.length_ps, 1))[stretches.at(trace.start_ps[ops])]
        return ops[(trace.duration_ps[ops] < 2 * _FIXED_PS) | (busy < 0.5)]

    def _with_their_lines(self, stretches: Intervals) -> Intervals:
        """A line that is mostly within them goes whole, with its longer pauses between two ops."""
        times = self._activities.aside.times
        pieces = times.pieces
        line = codes(self._trace.name[times.line_at(pieces.start_ps)])
        inside_ps = np.bincount(line, stretches.within(pieces.start_ps, pieces.end_ps))
        own = pieces[(2 * inside_ps > np.bincount(line, pieces.length_ps))[line]]
        return stretches | Intervals.union(own.start_ps, own.end_ps)

    def _accumulating(self, own: Array) -> Array:
        """The backward ops between those of `own` that have no forward op, and add gradients."""
        trace, loop = self._trace, self._loop
        nodes = self.ops[trace.is_named(self.ops, NAMES.backward_op)]
        linked = trace.at_or_above(self._execution.op_calls.forward_links[1], nodes)
        nodes = excluding(nodes, linked)
        return nodes[loop.bridged(own).at(trace.start_ps[nodes]) >= 0]


def computing(execution: Execution, ops: Array, share: Array) -> Intervals:
    """A share of the time that each of a CPU's ops takes beyond its fixed cost."""
    trace, runs = execution.trace, execution.op_calls.runs
    # An op that is written in Python holds a tracer's calls, which are its own time.
    at = position(runs.event, ops)
    self_ps = np.where(at >= 0, appended(runs.self_ps, 0)[at], trace.self_ps[ops])
    calls = np.bincount(trace.parent + 1, minlength=len(trace) + 1)[ops + 1]
    length_ps = ints(np.maximum(self_ps - _FIXED_PS - _CALL_PS * calls, 0) * share)
    # An op calls others to check and to allocate, and then does its own computing.
    end_ps = trace.end_ps(ops[length_ps > 0])
    return Intervals.union(end_ps - length_ps[length_ps > 0], end_ps)
