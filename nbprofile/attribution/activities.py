"""What a host's loop is doing at each moment."""

from __future__ import annotations

from dataclasses import replace
from enum import IntEnum, auto
from functools import cached_property, reduce
from operator import or_

import numpy as np

from ..execution.graph.replay import Discount
from ..execution.input import fetches
from ..frameworks import NAMES, python
from ..trace.arrays import Array, appended, ints, is_among, run_starts, union
from ..trace.intervals import Intervals
from . import overhead
from .loop import Loop
from .over_time import stalls
from .over_time.block import Block
from .over_time.pauses import Pauses
from .side import side_tasks
from .side.aside import Aside
from .side.side_tasks import SideTask
from .side.slow_calls import SlowCalls


class Activity(IntEnum):
    forward = 0
    backward = auto()
    optimizer = auto()
    evaluation = auto()
    input = auto()
    collective = auto()
    copy = auto()
    compilation = auto()
    first_use = auto()
    garbage_collection = auto()
    waiting_for_core = auto()
    python = auto()
    profiler = auto()
    unknown = auto()


MODEL = (Activity.forward, Activity.backward, Activity.optimizer)
# Shares may leave these out, though they are no cost of the profiler's.
SET_APART = (
    Activity.first_use,
    Activity.compilation,
    Activity.garbage_collection,
    Activity.waiting_for_core,
)
# Collections that take this many times as long as the code that sets them off are the fault.
_COLLECTOR_TIMES = 3
# A collection that takes this share of them all is as good as the only one.
LONE_SHARE = 0.7


class Activities:
    def __init__(self, loop: Loop) -> None:
        self.loop, self._execution, self._trace = loop, loop.execution, loop.trace
        self.slow_calls = SlowCalls(loop.execution, loop.host)
        self.aside = Aside(loop)
        self.pauses, self.block = Pauses(loop), Block.of(loop)
        self._compiling = loop.execution.compiling(loop.host)

    @property
    def compiles_again(self) -> bool:
        return self._execution.host_steps[self.loop.host].compiles_again

    @cached_property
    def first_use(self) -> Intervals:
        """Of a device, a library or a source of batches. Warm-up may be over by then."""
        loop = self.loop
        starting = fetches.starting(self._execution.fetches, loop.host) & loop.steps
        return (Intervals.of(self._trace, self.slow_calls.first_uses) | starting) - self._compiling

    @cached_property
    def _in_profiler(self) -> Intervals:
        loop = self.loop
        job = union(
            loop.ops, loop.training, self._execution.threads.calls(NAMES.dispatch, loop.host)
        )
        own = overhead.own_calls(self._execution, loop.owners, loop.host, job)
        return own - self._execution.fetching(loop.host)

    @cached_property
    def _left_out(self) -> Intervals:
        whole = self._in_profiler | self.first_use | self.pauses.for_others
        whole = reduce(or_, (own for own, is_lone in self.collections if is_lone), whole)
        return whole if self.compiles_again else whole | self._compiling

    @cached_property
    def tracing(self) -> overhead.Tracing:
        return overhead.tracing(self._execution, self.loop.owners, self.loop.host, self._left_out)

    @cached_property
    def discount(self) -> Discount:
        """The profiler's own cost, what happens only once, and waits for others' cores."""
        blocked = self._execution.graph.hosts[self.loop.host].blocked
        return Discount(self._left_out - blocked, self.tracing.stretches, self.tracing.share)

    @cached_property
    def stalls(self) -> list[stalls.Stall]:
        """Those of the whole block, where the trace has too little of it to count them."""
        return stalls.find(self.block) if self.block and self.block.outlasts_trace else []

    @cached_property
    def _free(self) -> Intervals:
        """The time of the steps for which the job's own code answers."""
        pauses = self.pauses.every
        return self.loop.steps - (self._in_profiler | self.first_use | self._compiling | pauses)

    @cached_property
    def side_tasks(self) -> list[SideTask]:
        found = side_tasks.find(self.loop, self.slow_calls, self.aside, self._free)
        for at, task in enumerate(found):
            if len(own := self._set_off(task.stretches, Intervals.of(self._trace, task.calls))):
                found[at] = replace(task, stretches=task.stretches | own, collecting=own)
        return found

    def _set_off(self, own: Intervals, whole: Intervals) -> Intervals:
        """The collections within what is much of the step anyway. Its cure takes them too."""
        if not len(self.pauses.collecting) or 3 * own.total_ps <= self._free.total_ps:
            return Intervals()
        found = Intervals.of(self._trace, self.pauses.collections[0]) & self.loop.steps & whole
        return found if found.total_ps < _COLLECTOR_TIMES * own.total_ps else Intervals()

    @cached_property
    def collecting_for_tasks(self) -> Intervals:
        fetching = self._execution.fetching(self.loop.host)
        of_input = self._set_off(fetching & self._free, fetching)
        return reduce(or_, (each.collecting for each in self.side_tasks), of_input)

    @cached_property
    def collections(self) -> list[tuple[Intervals, bool]]:
        """The automatic and the explicit ones that no line answers for, and whether one is alone.

        Any job has a full collection now and then, and one alone does not tell how often.
        """
        free = self.during(Activity.garbage_collection) - self.collecting_for_tasks
        found = []
        for ids in self.pauses.collections:
            own = Intervals.of(self._trace, ids) & free & self.loop.steps
            # Waits for a core may have cut one into pieces.
            whole = own | self.pauses.for_core
            most_ps = own.within(whole.start_ps, whole.end_ps).max(initial=0)
            found.append((own, bool(most_ps > LONE_SHARE * own.total_ps)))
        return found

    def _tasks(self, *made_of: str) -> Intervals:
        own = (each.stretches for each in self.side_tasks if each.made_of in made_of)
        return reduce(or_, own, Intervals())

    def _layers(self) -> list[tuple[Activity, Intervals]]:
        """Each hides those before it."""
        execution, trace, loop = self._execution, self._trace, self.loop
        host, threads = loop.host, execution.threads
        calls = threads.on_loop(trace.in_category(NAMES.python_calls + NAMES.annotations), host)
        calls = calls[~is_among(calls, threads.markers)]
        calls = union(calls, execution.lines.on_loop(execution.lines.event, host))
        backward = loop.training[~trace.is_named(loop.training, NAMES.optimizer_step)]
        unseen = loop.syncs[:0] if execution.work.has_device(host) else loop.syncs
        unseen = unseen[:0] if execution.work.computes_on_cpu(host) else unseen
        return [
            (Activity.python, Intervals.of(trace, calls)),
            (Activity.forward, loop.in_framework),
            (Activity.backward, loop.bridged(backward)),
            (Activity.optimizer, execution.op_calls.updates(host)[1]),
            (Activity.unknown, self._tasks("unrecorded") - Intervals.of(trace, calls)),
            (Activity.python, self._tasks("python")),
            (Activity.evaluation, self._tasks("evaluation")),
            (Activity.collective, Intervals.of(trace, threads.calls(NAMES.collective_op, host))),
            (Activity.unknown, Intervals.of(trace, unseen)),
            (Activity.python, self.pauses.for_gil),
            (Activity.input, execution.fetching(host)),
            (Activity.garbage_collection, self.pauses.collecting),
            (
                Activity.garbage_collection,
                Intervals.of(trace, threads.calls(python.GARBAGE_COLLECTION, host)),
            ),
            (Activity.waiting_for_core, self.pauses.for_core),
            (Activity.first_use, self.first_use),
            (Activity.compilation, self._compiling),
            (Activity.profiler, self._in_profiler - self._compiling),
        ]

    @cached_property
    def _painted(self) -> tuple[Array, Array]:
        layers = self._layers()
        edges = (ps for _, each in layers for ps in (each.start_ps, each.end_ps))
        from_ps = union(ints([-1]), *edges)
        activity = np.full(len(from_ps), Activity.unknown, np.int8)
        for each, moments in layers:
            activity[moments.at(from_ps) >= 0] = each
        changes = run_starts(activity)
        return from_ps[changes], activity[changes]

    @property
    def changes_ps(self) -> Array:
        """The moments at which one activity gives way to another."""
        return self._painted[0]

    def at(self, time_ps: Array) -> Array:
        from_ps, activity = self._painted
        return activity[np.maximum(np.searchsorted(from_ps, time_ps, "right") - 1, 0)]

    def during(self, *wanted: Activity) -> Intervals:
        from_ps, activity = self._painted
        own = np.isin(activity, wanted)
        return Intervals.union(from_ps[own], appended(from_ps[1:], self._trace.span_ps)[own])
