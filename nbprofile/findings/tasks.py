"""What a side task is, as far as the recording tells. Two rules share this."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..analysis.costs.fixed import REPEATS
from ..attribution.code import source_code
from ..attribution.code.library_calls import LibraryCalls
from ..attribution.code.ownership import Culprit
from ..attribution.code.source_code import Source
from ..attribution.loop import Loop
from ..attribution.recurrence import Recurrence
from ..attribution.side.side_tasks import SideTask
from ..frameworks import NAMES, recorders
from ..frameworks.python import Function
from ..trace.arrays import excluding, ints, union
from ..trace.intervals import Intervals
from .claim import Sight


class Task(NamedTuple):
    task: SideTask
    recurrence: Recurrence
    sight: Sight
    source: Source
    library_calls: LibraryCalls = LibraryCalls()
    outer: Function | None = None
    """The user's function that it is under, or the library's function that it is."""
    is_users: bool = False
    is_line: bool = False
    """Whether `source` is a line that the watch saw."""
    is_update: bool = False
    """Whether it is the optimizer's."""
    repeats_ops: bool = False
    """Whether it is a loop that runs the same few ops many times in each step."""
    neighbours: tuple[int, int] = (-1, -1)
    """For one with no call of its own: the events before and after it, or -1."""
    span: int = -1
    """For the same: the innermost span around it."""


def describe(loop: Loop, task: SideTask) -> Task:
    by_step_ps = loop.sampled_recurrence(task.stretches - task.collecting).by_step_ps
    # A collection falls in one step, but is of the objects that all have made.
    recurrence = Recurrence(by_step_ps + task.collecting.total_ps // max(len(by_step_ps), 1))
    named = task.calls if len(task.calls) else ints([task.caller])
    if named[0] >= 0 and loop.trace.is_in(named, recorders.OF_WATCH).all():
        return _of_lines(loop, task, recurrence)
    if not len(task.calls):
        return _of_gaps(loop, task, recurrence)
    trace, owners, calls = loop.trace, loop.owners, task.calls
    if task.made_of in ("cpu_ops", "slow_calls"):
        totals_ps = np.bincount(trace.name[calls], trace.duration_ps[calls])
        event = loop.longest(calls[trace.name[calls] == totals_ps.argmax()])
        is_update = (
            loop.execution.op_calls.updates(loop.host)[1].at(trace.start_ps[[event]])[0] >= 0
        )
        source = owners.source(event)
        return Task(task, recurrence, Sight(event, calls), source, is_update=bool(is_update))
    event, called = loop.longest(calls), owners.library_calls(calls, task.stretches)
    outer = owners.python.function(event)
    if not owners.is_user_code(ints([event]))[0]:
        source = owners.source(event, source_code.calls(outer.name if outer else ""))
        return Task(task, recurrence, Sight(event, calls), source, called, outer)
    users = trace.on_host(owners.users, loop.host)
    inside = users[trace.at_or_above(users, calls) >= 0]
    if task.made_of != "python":
        # The model that evaluation runs is not at fault, so only its callers may be named.
        models = trace.outermost(loop.execution.threads.calls(NAMES.module_call, loop.host))
        callers = Intervals.of(trace, models).within(trace.start_ps[inside], trace.end_ps(inside))
        inside = union(calls, inside[(callers > 0) & (trace.ancestor(inside, models) < 0)])
    culprit = owners.culprit(inside, task.stretches) or Culprit(calls, event, 1)
    callee = source_code.calls(owners.main_callee(ints([culprit.longest])))
    source = source_code.locate(owners.python.function(culprit.longest), callee)
    sight = Sight(loop.longest(culprit.calls), culprit.calls)
    return Task(task, recurrence, sight, source, called, outer, is_users=True)


def _of_gaps(loop: Loop, task: SideTask, recurrence: Recurrence) -> Task:
    """With no call to name, it is told by what was recorded on either side."""
    trace, threads, (from_ps, to_ps) = loop.trace, loop.execution.threads, task.stretches.widest
    ids = trace.events_of(threads.driving(loop.host))
    ids = excluding(ids[~trace.is_in(ids, NAMES.bookkeeping)], threads.markers)
    before, after = ids[trace.end_ps(ids) <= from_ps], ids[trace.start_ps[ids] >= to_ps]
    neighbours = (
        int(before[trace.end_ps(before).argmax()]) if len(before) else -1,
        int(after[trace.start_ps[after].argmin()]) if len(after) else -1,
    )
    first = trace.track_bounds[threads.loop[loop.host]]
    events = ints([each for each in neighbours[::-1] if each >= 0] or [first])
    if task.made_of == "evaluation":
        events = loop.ops[task.stretches.at(trace.start_ps[loop.ops]) >= 0]
    source = source_code.locate(loop.execution.python.function(task.caller))
    sight = Sight(int(events[0]), events, (from_ps, to_ps))
    spans = ids[trace.is_in(ids, NAMES.annotations)]
    spans = spans[(trace.start_ps[spans] <= from_ps) & (trace.end_ps(spans) >= to_ps)]
    # An optimizer that is given a closure, as under Lightning, runs the whole step.
    is_whole = np.isin(spans, trace.ancestor(loop.learnt_from, spans))
    spans = spans[~(is_whole & trace.is_named(spans, NAMES.optimizer_step))]
    span = int(spans[trace.duration_ps[spans].argmin()]) if len(spans) else -1
    return Task(task, recurrence, sight, source, neighbours=neighbours, span=span)


def _of_lines(loop: Loop, task: SideTask, recurrence: Recurrence) -> Task:
    owners, lines = loop.owners, loop.execution.lines
    every = lines.on_loop(lines.event, loop.host)
    if task.made_of == "evaluation":
        # The model that evaluation runs is not at fault, so only its callers may be named.
        every = owners.outside_models(loop.host)
    if len(task.calls):
        # Samples let the neighbouring lines reach into its time.
        is_own = loop.trace.at_or_above(every, task.calls) >= 0
        every = union(every[is_own], loop.trace.at_or_above(task.calls, every))
    culprit = owners.culprit(every, task.stretches)
    if culprit is None:
        return _of_gaps(loop, task, recurrence)
    outer = owners.python.function(loop.longest(task.calls)) if len(task.calls) else None
    return Task(
        task,
        recurrence,
        Sight(culprit.longest, union(culprit.calls, task.calls)),
        source_code.locate(owners.python.function(culprit.longest)),
        owners.library_calls(task.calls if len(task.calls) else culprit.calls, task.stretches),
        outer,
        is_users=True,
        is_line=True,
        repeats_ops=_repeats_ops(loop, task.stretches),
    )


def _repeats_ops(loop: Loop, stretches: Intervals) -> bool:
    trace, calls = loop.trace, loop.execution.lines.calls(loop.host)
    names = trace.name[calls[stretches.at(trace.start_ps[calls]) >= 0]]
    return bool(np.bincount(names, minlength=1).max() >= REPEATS * max(len(loop.steps), 1))
