"""What a host's loop does for the model, as against what it does on the side."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..execution.model import Execution
from ..execution.work import Kind
from ..frameworks import NAMES, libraries, pytorch
from ..frameworks.hardware import nvtx
from ..frameworks.names import Patterns
from ..trace.arrays import (
    Array,
    appended,
    codes,
    excluding,
    first_rows,
    ints,
    is_among,
    joined,
    union,
)
from ..trace.intervals import Intervals
from ..trace.model import PS_PER_US
from .code.ownership import Ownership
from .compiled_calls import CompiledCalls
from .recurrence import Recurrence

# Between ops that are closer than this, Python only passes from one to the next.
GLUE_PS = 1000 * PS_PER_US
# What starts this share of the computing, step after step, is the job itself.
_CORE_SHARE = 0.3


class Loop:
    """`steps` are those after warm-up, as the loop's own thread saw them."""

    def __init__(self, execution: Execution, owners: Ownership, host: int) -> None:
        self.execution, self.trace, self.owners = execution, execution.trace, owners
        self.host, self.steps = host, execution.host_steps[host].steady_loop
        self.compiled = CompiledCalls(execution, host)

    def driving(self, ids: Array) -> Array:
        return self.execution.threads.on_driving(ids, self.host)

    def bridged(self, ids: Array) -> Intervals:
        return Intervals.union(self.trace.start_ps[ids], self.trace.end_ps(ids), GLUE_PS)

    def recurrence(self, moments: Intervals) -> Recurrence:
        return Recurrence(moments.within(self.steps.start_ps, self.steps.end_ps))

    def sampled_recurrence(self, moments: Intervals) -> Recurrence:
        """Samples miss a line in some steps. It is occasional only if its steps take longer."""
        found, steps = self.recurrence(moments), self.steps
        if not (found.is_occasional and self.execution.lines.are_recorded(self.host)):
            return found
        took_ps = steps.length_ps - self.waiting.within(steps.start_ps, steps.end_ps)
        excess_ps = np.median(took_ps[found.struck]) - np.median(np.delete(took_ps, found.struck))
        is_even = 2 * excess_ps < np.median(found.by_step_ps[found.struck])
        return Recurrence(np.full(len(steps), int(found.by_step_ps.mean()))) if is_even else found

    def longest(self, ids: Array) -> int:
        """Of those after warm-up, if there are any."""
        is_steady = self.steps.at(self.trace.start_ps[ids]) >= 0
        ids = ids[is_steady] if is_steady.any() else ids
        return int(ids[self.trace.duration_ps[ids].argmax()])

    @cached_property
    def ops(self) -> Array:
        """The outermost."""
        return self.trace.outermost(self.driving(self.execution.work.host_ops))

    @cached_property
    def training(self) -> Array:
        """The backward pass's outermost ops, and the optimizer's steps."""
        return self.driving(self.execution.op_calls.training)

    @cached_property
    def learnt_from(self) -> Array:
        """The forward ops that a backward pass goes back over."""
        return self.driving(self.execution.op_calls.forward)

    @cached_property
    def syncs(self) -> Array:
        return self.driving(union(self.execution.waits.syncs, self.execution.work.unseen_waits))

    @cached_property
    def waiting(self) -> Intervals:
        """For the device, for other threads' work or for other ranks."""
        return self.execution.graph.hosts[self.host].blocked | Intervals.of(self.trace, self.syncs)

    @cached_property
    def in_framework(self) -> Intervals:
        """When the loop starts one op after another."""
        execution, trace = self.execution, self.trace
        others = (
            execution.work.on_cpu,
            trace.in_category(NAMES.runtime_calls),
            execution.work.launch_sources(self.host),
            execution.threads.named(NAMES.dispatch, self.host),
        )
        return self.bridged(joined([self.ops, *map(self.driving, others)]))

    @cached_property
    def in_model(self) -> Intervals:
        """When those ops are known to be the model's."""
        execution, trace, ops = self.execution, self.trace, self.ops
        frames = union(execution.threads.calls(NAMES.module_call, self.host), self.training)
        # Python inside an op, as a custom op or an autograd function has, is that op's work.
        inner = union(self.learnt_from, self.driving(self.owners.users))
        is_models = trace.at_or_above(ops, frames) >= 0
        is_models |= is_among(ops, trace.at_or_above(inner, ops))
        if not len(self.training) and execution.work.computes_on_cpu(self.host):
            is_models |= trace.duration_ps[ops] > GLUE_PS // 5
        if not execution.lines.are_recorded(self.host):
            return self.bridged(ops[is_models])
        is_models |= trace.is_named(ops, pytorch.MODEL_OP)
        is_models |= self.in_callees(libraries.RUNS_MODEL).at(trace.middle_ps(ops)) >= 0
        if len(self.training) and not len(execution.op_calls.updates(self.host)[0]):
            # With no optimizer, the loop updates the weights itself.
            is_models |= trace.is_named(ops, pytorch.IN_PLACE_OP)
        # Other frameworks run the model's ops elsewhere, and are only handed them here.
        dispatches = execution.threads.calls(NAMES.dispatch, self.host)
        found = self.bridged(union(ops[is_models], dispatches))
        return found if self.computes else found | self._model_without_ops()

    def in_callees(self, names: Patterns) -> Intervals:
        lines = self.execution.lines
        callees = lines.on_loop(lines.callees, self.host)
        callees = callees[self.trace.is_named(callees, names)]
        # Under a trainer, the optimizer's step calls all of the user's code.
        return Intervals.of(self.trace, excluding(callees, self._around_training(callees)))

    def _around_training(self, callees: Array) -> Array:
        lines = self.execution.lines
        leading_back = self.trace.ancestor(lines.on_loop(lines.event, self.host), callees)
        return leading_back[self.trace.is_named(leading_back, libraries.UPDATES)]

    def _model_without_ops(self) -> Intervals:
        """An estimator's learning, and linear algebra."""
        lines, python = self.execution.lines, self.execution.python
        ids = lines.on_loop(lines.event, self.host)
        multiplies = [libraries.MULTIPLIES_MATRICES(each.text or "") for each in python.functions]
        ids = ids[np.array(multiplies)[python.function_of(ids)]]
        return Intervals.of(self.trace, ids) | self.in_callees(libraries.IS_MODEL)

    def launched_ps(self, start_ps: Array, end_ps: Array) -> Array:
        """How much computing is started within each range."""
        time_ps, so_far_ps = self._launches
        return so_far_ps[time_ps.searchsorted(end_ps)] - so_far_ps[time_ps.searchsorted(start_ps)]

    @cached_property
    def _launches(self) -> tuple[Array, Array]:
        trace, work = self.trace, self.execution.work
        queues = self.execution.graph.hosts[self.host].queues
        ops = ints() if work.has_device(self.host) else work.of_kind(Kind.compute, self.host)
        ops = self.driving(ops[~trace.is_named(ops, NAMES.input_op)])
        # Work for a pool counts as launched when its call ends, which is just outside that call.
        handed_ps = (each.launched_ps - (each.event < 0) for each in queues)
        time_ps = joined([trace.start_ps[ops], *handed_ps])
        took_ps = joined([trace.self_ps[ops], *(each.end_ps - each.start_ps for each in queues)])
        order = np.argsort(time_ps, kind="stable")
        return time_ps[order], appended(0, np.cumsum(took_ps[order]))

    @property
    def computes(self) -> bool:
        """Whether any computing was recorded in the steps."""
        if self.execution.work.has_device(self.host):
            return True
        return bool(self.launched_ps(self.steps.start_ps, self.steps.end_ps).any())

    def alike(self, ids: Array) -> Array:
        """A code for each function, and for each other name but for its numbers."""
        trace, function = self.trace, self.execution.python.function_of(ids)
        name = codes(trace.name[ids])
        plain = [
            nvtx.without_number(trace.names[each]) for each in trace.name[ids[first_rows(name)]]
        ]
        return codes(np.where(function >= 0, function, -1 - codes(np.array(plain, object))[name]))

    def are_core(self, ids: Array) -> Array:
        """Which events hold a step, its backward pass or its optimizer, or else its computing."""
        trace, marks = self.trace, self.execution.host_steps[self.host].marks
        start_ps, end_ps = trace.start_ps[ids], trace.end_ps(ids)
        found = marks.fit_within(start_ps, end_ps) | is_among(ids, self.execution.threads.markers)
        if len(self.training):
            begun_ps = np.sort(trace.start_ps[self.training])
            return found | (begun_ps.searchsorted(start_ps) < begun_ps.searchsorted(end_ps))
        launched_ps = self.launched_ps(start_ps, end_ps)
        enough_ps = max(_CORE_SHARE * np.median(self.launched_ps(marks.start_ps, marks.end_ps)), 1)
        if marks.passes:
            # Whatever runs the model is the job itself, be it in one step only, as prefill is.
            return found | is_among(ids, marks.event) | (launched_ps >= enough_ps)
        name = self.alike(ids)
        pair = codes(name, np.searchsorted(marks.start_ps, start_ps, "right"))
        is_heavy = np.bincount(pair, launched_ps) >= enough_ps
        heavy_steps = np.bincount(name[first_rows(pair)], is_heavy)
        # What computes in most steps is the job also in one that happens to compute little.
        return found | ((launched_ps > 0) & (2 * heavy_steps > len(marks.event))[name])
