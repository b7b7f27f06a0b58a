"""A rank that the others wait for, and what it does meanwhile."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.input.causes import HostInput, worst
from ...attribution.code import source_code
from ...attribution.code.source_code import Source
from ...attribution.loop import Loop
from ...attribution.ranks import slower_work
from ...attribution.ranks.causes import Cause
from ...attribution.ranks.pace import Paces
from ...attribution.ranks.slower_work import SlowerWork
from ...attribution.ranks.stragglers import Ranks
from ...execution.collectives.faults import Hang
from ...execution.graph.replay import Change
from ...trace.arrays import ints, joined, union
from ...trace.intervals import Intervals
from .. import tasks, thresholds
from ..claim import Claim, Outside, Sight, Urgency
from ..tasks import Task
from .input import source_of

Detail = Task | HostInput | SlowerWork | None


class Straggler(NamedTuple):
    paces: Paces
    causes: list[Cause]
    """Of the devices that are late for one reason, the worst first."""
    detail: Detail


def find(ranks: Ranks, inputs: list[HostInput], host: int) -> Iterator[Claim[Straggler | Hang]]:
    loop = ranks.attribution.activities[host].loop
    if ranks.hang and host == ranks.hang.hosts[0]:
        yield _hang(loop, ranks, ranks.hang)
    for alike in ranks.causes:
        if alike[0].host == host and (paces := ranks.paces) is not None:
            detail, sight, source = _detail(loop, inputs, alike[0])
            others = (each.task.calls for each in alike[1:] if each.task)
            yield Claim(
                Straggler(paces, alike, detail),
                sight._replace(events=joined([sight.events, *others])),
                source,
                ranks.cure,
                least_speedup=(
                    thresholds.WORTH_CURING if paces.take_turns else thresholds.WORTH_FOR_ALL_RANKS
                ),
                key=alike[0].key,
            )


def _detail(loop: Loop, inputs: list[HostInput], cause: Cause) -> tuple[Detail, Sight, Source]:
    execution, trace, owners = loop.execution, loop.trace, loop.owners
    if cause.task:
        task = tasks.describe(loop, cause.task)
        return task, task.sight, task.source
    if cause.doing in ("compute", "copy"):
        work = slower_work.compare(execution, *cause.work)
        event = loop.longest(work.events)
        # A hook, or an op that is written in Python, runs the user's code inside the op.
        users = trace.on_host(owners.users, cause.host)
        users = users[trace.ancestor(users, work.events) >= 0]
        culprit = owners.culprit(users, Intervals.of(trace, work.events))
        inner = culprit.longest if culprit and culprit.share > 0.5 else event
        return work, Sight(event, work.events), owners.source(inner)
    found = worst([each for each in inputs if each.host == cause.host])
    if cause.doing == "input" and found and found.causes:
        stage = found.causes[0]
        return found, Sight(stage.event, stage.events), source_of(found, owners)
    ids = trace.on_host(execution.work.compilations, cause.host)
    if cause.doing != "compilation":
        ids = execution.host_steps[cause.host].marks.event
        ids = ids if ids[0] >= 0 else execution.collectives.parts["event"]
    spent_ps = cause.stretches.within(trace.start_ps[ids], trace.end_ps(ids))
    event = int(ids[spent_ps.argmax()])
    source = owners.source(event) if cause.doing == "compilation" else Source()
    return None, Sight(event, ids[spent_ps > 0]), source


def _hang(loop: Loop, ranks: Ranks, hang: Hang) -> Claim[Hang]:
    """The wait ends with a timeout or with the recording, so there is no cure to replay."""
    execution, trace = loop.execution, loop.trace
    waiting = execution.collectives.parts["event"][hang.rows]
    during = Intervals.of(trace, waiting)
    culprit = loop.owners.culprit(loop.owners.frames(loop.host), during)
    ledger = ranks.attribution.ledgers[int(trace.host_of(waiting)[0])]
    share = min(ledger.share(during.at(ledger.start_ps) >= 0), 0.999)
    event = culprit.longest if culprit else int(waiting[0])
    return Claim(
        hang,
        Sight(event, union(waiting, ints([event]))),
        source_code.locate(culprit and execution.python.function(culprit.longest)),
        rows=Change(dict.fromkeys(range(len(trace.hosts)), during), union(waiting)),
        key="hang",
        outside=Outside(share, 1 / (1 - share)),
        urgency=Urgency.will_end,
    )
