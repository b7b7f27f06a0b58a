"""The host's own work that holds up the loop: once, in every step, or now and then."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...attribution.activities import Activities
from ...attribution.code.library_calls import LibraryCalls
from ...attribution.ledger import Ledger
from ...attribution.loop import Loop
from ...attribution.side.side_tasks import SideTask
from ...execution.graph import changes
from ...execution.graph.replay import Change
from ...trace.intervals import Intervals
from .. import tasks, thresholds
from ..claim import Claim, Outside, Sight
from ..tasks import Task


class FirstUse(NamedTuple):
    total_ps: int


class Model(NamedTuple):
    library_calls: LibraryCalls


def first_use(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[FirstUse]]:
    loop, calls = activities.loop, activities.slow_calls.first_uses
    total_ps = (Intervals.of(loop.trace, calls) - loop.execution.compiling(loop.host)).total_ps
    if (share := total_ps / max(loop.trace.span_ps, 1)) > thresholds.ONE_OFF_SHARE:
        sight = Sight(int(calls[loop.trace.duration_ps[calls].argmax()]), calls)
        yield Claim(FirstUse(total_ps), sight, outside=Outside(share, 1, True))


def named(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Task]]:
    return _claims(activities, [e for e in activities.side_tasks if e.made_of != "unrecorded"])


def unnamed(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Task]]:
    return _claims(activities, [e for e in activities.side_tasks if e.made_of == "unrecorded"])


def leading_line(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Model]]:
    """A job without a framework that wastes nothing is still told where its time goes."""
    loop, lines = activities.loop, activities.loop.execution.lines
    if taken or loop.computes:
        return
    if culprit := loop.owners.culprit(lines.on_loop(lines.event, loop.host), loop.steps):
        calls = loop.owners.library_calls(culprit.calls, loop.steps)
        yield Claim(
            Model(calls),
            Sight(culprit.longest, culprit.calls),
            loop.owners.source(culprit.longest),
            outside=Outside(
                ledger.share_during(
                    Intervals.of(loop.trace, culprit.calls) - activities.pauses.for_core
                )
            ),
        )


def _claims(activities: Activities, found: list[SideTask]) -> Iterator[Claim[Task]]:
    loop = activities.loop
    for each in found:
        task = tasks.describe(loop, each)
        # The work that a slow call launches has to stay.
        cure = Change({loop.host: each.stretches})
        if each.made_of not in ("cpu_ops", "slow_calls"):
            # It may be interrupted between launching some work and seeing the end of it.
            whole = each.stretches | activities.pauses.every | activities.discount.whole
            whole = whole[each.stretches.within(whole.start_ps, whole.end_ps) > 0]
            cure = changes.of_loop(loop.execution.graph, loop.host, whole)
            cure = replace(cure, host_time={loop.host: each.stretches})
        yield Claim(
            task,
            task.sight,
            task.source,
            cure,
            least_speedup=_least_speedup(loop, task),
            key=each.key,
        )


def _least_speedup(loop: Loop, task: Task) -> float:
    """More is asked of what may be the job's own work: a trainer's, or a line's large ops."""
    stretches, is_gap = task.task.stretches, task.task.made_of == "unrecorded"
    is_doubtful = is_gap and (task.is_line or not task.source.file)
    if task.is_line and task.task.made_of == "python":
        large = loop.ops[loop.trace.duration_ps[loop.ops] > thresholds.LARGE_OP_PS]
        is_doubtful = (
            2 * (Intervals.of(loop.trace, large) & stretches).total_ps > stretches.total_ps
        )
    if is_doubtful and not task.recurrence.is_occasional:
        return thresholds.WORTH_WITHOUT_A_NAME
    return thresholds.WORTH_CURING
