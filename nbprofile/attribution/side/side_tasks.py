"""What a loop does on the side: Python outside the model, evaluation, and slow calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...execution.graph.queues import busy
from ...frameworks import NAMES, pytorch
from ...trace.arrays import Array, appended, best_by, codes, excluding, groups, ints, union
from ...trace.intervals import Intervals
from ..loop import GLUE_PS, Loop
from . import side_lines
from .aside import Aside
from .slow_calls import SlowCalls

# Less than this share of the steps' time is not worth telling from what is around it.
_LEAST_SHARE = 0.03

MadeOf = Literal["python", "evaluation", "cpu_ops", "slow_calls", "unrecorded"]


@dataclass(frozen=True, eq=False)
class SideTask:
    made_of: MadeOf
    calls: Array
    """Empty where no call of its own was recorded."""
    stretches: Intervals
    key: str
    """The same for the same task on another host."""
    caller: int = -1
    """For one with no call: the user's line or function that it is in, or -1."""
    collecting: Intervals = field(default_factory=Intervals)
    """The part of `stretches` that is Python's automatic collections."""


class _Finder:
    def __init__(self, loop: Loop, aside: Aside, free: Intervals) -> None:
        self._loop, self._trace, self._free = loop, loop.trace, free
        # A block that does nothing still spends some microseconds on its own lines.
        has_lines = loop.execution.lines.are_recorded(loop.host)
        self._least_ps = max(_LEAST_SHARE * free.total_ps, GLUE_PS * has_lines)
        self._fetching = loop.execution.fetching(loop.host)
        self._aside, self._evaluating = aside, aside.evaluating
        self.found: list[SideTask] = []

    def add(self, made_of: MadeOf, calls: Array, stretches: Intervals, caller: int = -1) -> None:
        if stretches.total_ps <= self._least_ps:
            return
        named = self._loop.longest(calls) if len(calls) else caller
        name = self._trace.labels[self._trace.name[named]] if named >= 0 else ""
        function = self._loop.execution.python.function(named)
        key = f"{made_of} {function or name}"
        self.found.append(SideTask(made_of, calls, stretches, key, caller))
        self._free -= stretches

    def _long(self, ids: Array) -> Iterator[Array]:
        """The outermost that are no part of the job's core, by name."""
        trace, loop = self._trace, self._loop
        ids = trace.outermost(ids[~loop.are_core(ids)]) if len(ids) else ids
        name = loop.alike(ids)
        free_ps = self._free.within(trace.start_ps[ids], trace.end_ps(ids))
        is_long = (np.bincount(name, free_ps) > self._least_ps)[name]
        for _, at in groups(name[is_long]):
            yield ids[is_long][at]

    def by_name(self, ids: Array, model: Intervals, least_ps: int = 0) -> None:
        """`model` is when the loop runs the model, as far as these calls let that be told."""
        loop = self._loop
        for calls in self._long(ids):
            stretches = Intervals.of(self._trace, calls) & self._free
            if self._evaluates(calls, stretches):
                self.add("evaluation", calls, stretches)
                continue
            # A function that also runs the model, or fetches its batch, has to go on doing so.
            stretches = stretches - loop.in_model - self._fetching - self._evaluating
            own = stretches - model - loop.waiting
            if own.total_ps > self._least_ps and loop.recurrence(own).each_ps >= least_ps:
                self.add("python", calls, stretches)

    def by_line(self) -> None:
        loop, trace, times = self._loop, self._trace, self._aside.times
        ids = loop.execution.lines.on_loop(loop.execution.lines.event, loop.host)
        # Samples join some runs of a line and part others, so one run speaks for all.
        ids = ids[~np.isin(trace.name[ids], trace.name[ids[loop.are_core(ids)]])]
        for calls in self._long(ids):
            stretches = times.within(calls) & self._free
            if self._evaluates(calls, stretches):
                self.add("evaluation", calls, stretches)
        side = self._aside.stretches & self._free
        for calls in side_lines.find(loop, times, side, self._free):
            self.add("python", calls, times.within(calls) & side)

    def _evaluates(self, calls: Array, stretches: Intervals) -> bool:
        """Where no backward pass tells, it is computing that only some steps do."""
        trace, loop = self._trace, self._loop
        learning = union(loop.learnt_from, loop.compiled.learning)
        if (stretches.at(trace.middle_ps(learning)) >= 0).any():
            return False
        if 2 * (stretches & self._evaluating).total_ps > stretches.total_ps:
            return True
        if not loop.sampled_recurrence(stretches).is_occasional:
            return False
        # Saving a model also copies much, and an optimizer may have a slow step.
        models = loop.ops[trace.is_named(loop.ops, pytorch.MODEL_OP)]
        if len(models) and not stretches.count(trace.start_ps[models]).any():
            return False
        launched_ps = loop.launched_ps(trace.start_ps[calls], trace.end_ps(calls))
        step = loop.steps.at(trace.start_ps[calls[launched_ps > 0]])
        step = np.unique(step[step >= 0])
        if 2 * len(step) > len(loop.steps) or launched_ps.sum() <= self._least_ps:
            return False
        # Samples may catch in only some steps what all of them compute.
        by_step_ps = loop.launched_ps(loop.steps.start_ps, loop.steps.end_ps)
        excess_ps = by_step_ps[step].sum() - len(step) * np.median(np.delete(by_step_ps, step))
        return not len(step) or bool(2 * excess_ps > launched_ps.sum())

    def of_calls(self, made_of: MadeOf, calls: Array) -> None:
        trace = self._trace
        blocked = self._loop.execution.graph.hosts[self._loop.host].blocked
        stretches = (Intervals.of(trace, calls) & self._free) - self._fetching - blocked
        is_in = stretches.within(trace.start_ps[calls], trace.end_ps(calls)) > 0
        self.add(made_of, calls[is_in], stretches)

    def by_caller(self, made_of: MadeOf, stretches: Intervals) -> None:
        """Stretches in no call of their own, by the user's line or function that they are in."""
        loop, stretches = self._loop, stretches & self._free
        frame = loop.owners.running_at(loop.host, stretches.end_ps - 1)
        if loop.execution.lines.are_recorded(loop.host):
            frame = self._aside.times.line_at(stretches.middle_ps)
        function = np.where(frame >= 0, loop.execution.python.function_of(frame), -1)
        for _, at in groups(function):
            own = stretches[at]
            if made_of == "unrecorded" and loop.recurrence(own).is_occasional:
                own = own | self._unusual_ops(own)
            self.add(made_of, ints(), own, int(frame[at[0]]))

    def evaluation_by_line(self) -> None:
        """Stretches that begin with the same call are one line's, where most samples put them."""
        trace, execution = self._trace, self._loop.execution
        stretches, calls = self._evaluating & self._free, execution.lines.calls(self._loop.host)
        line = self._aside.times.line_at(stretches.middle_ps)
        function = np.where(line >= 0, execution.python.function_of(line), -1)
        first = trace.end_ps(calls).searchsorted(stretches.start_ps, "right")
        alike = codes(appended(trace.name[calls], -1)[first])
        site = codes(alike, function)
        votes = np.bincount(site, stretches.length_ps * (line >= 0))[site]
        for each, at in groups(function[best_by(alike, votes, len(alike))[alike]]):
            self.add("evaluation", union(line[(function == each) & (line >= 0)]), stretches[at])

    def _unusual_ops(self, gaps: Intervals) -> Intervals:
        """A task that is known only by its gaps also has ops, which other steps lack."""
        trace, loop = self._trace, self._loop
        usual = loop.steps[loop.recurrence(gaps).by_step_ps == 0]
        names = trace.name[loop.ops[usual.at(trace.start_ps[loop.ops]) >= 0]]
        unusual = loop.ops[~np.isin(trace.name[loop.ops], names)] if len(usual) else ints()
        return Intervals.of(trace, unusual) & self._free

    def gaps(self) -> Intervals:
        """Long stretches between ops in which the loop is not seen to do or wait for anything."""
        trace, loop = self._trace, self._loop
        execution = loop.execution
        if not loop.computes or execution.work.lacks_kernels(loop.host):
            return Intervals()
        left = self._free - loop.in_framework - loop.waiting - self._fetching
        left = left[left.length_ps >= GLUE_PS]
        # A loop that records nothing while its work runs may just as well be waiting for it.
        running = busy(execution.graph.hosts[loop.host].queues) if len(left) else left
        left = left[running.within(left.start_ps, left.end_ps) < 0.9 * left.length_ps]
        has_lines = execution.lines.are_recorded(loop.host)
        if execution.host_steps[loop.host].is_whole_run and not has_lines:
            last = trace.track_bounds[execution.threads.loop[loop.host] + 1] - 1
            left = left[left.end_ps <= trace.start_ps[last]]
        return left


def find(loop: Loop, slow: SlowCalls, aside: Aside, free: Intervals) -> list[SideTask]:
    """Within `free`, the user's code has the first claim, then spans, then other calls."""
    execution, trace = loop.execution, loop.trace
    track = execution.threads.loop[loop.host]
    if not free.total_ps or (track < 0 and not execution.lines.are_recorded(loop.host)):
        return []
    ids = trace.events_of(ints([track] if track >= 0 else []))
    ids = ids[~trace.is_in(ids, NAMES.bookkeeping + NAMES.host_ops + NAMES.runtime_calls)]
    spans = ids[trace.is_in(ids, NAMES.annotations)]
    apart = trace.on_host(trace.on_tracks(lambda each: each.kind == "async"), loop.host)
    spans = union(
        spans[~trace.is_named(spans, NAMES.own_annotation)],
        apart[~execution.threads.in_workers[trace.track[apart]]],
    )
    finder = _Finder(loop, aside, free)
    if execution.lines.are_recorded(loop.host):
        finder.by_line()
    else:
        finder.by_name(execution.threads.on_loop(loop.owners.users, loop.host), Intervals())
    # Without stacks, the ops in a span cannot be told from the model's.
    finder.by_name(spans, loop.in_framework)
    if not execution.lines.are_recorded(loop.host):
        # What a runtime does inside a call of the model is that call's.
        dispatches = execution.threads.calls(NAMES.dispatch, loop.host)
        others = excluding(ids[trace.ancestor(ids, dispatches) < 0], loop.owners.users)
        finder.by_name(others, loop.in_framework, GLUE_PS)
        finder.by_caller("evaluation", aside.evaluating)
    else:
        finder.evaluation_by_line()
    finder.of_calls("cpu_ops", slow.cpu_ops)
    finder.of_calls("slow_calls", slow.recurring)
    finder.by_caller("unrecorded", finder.gaps())
    return finder.found
