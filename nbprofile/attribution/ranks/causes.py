"""What a late rank was doing that its peers were not, and what keeping pace would change."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...execution.graph import changes
from ...execution.graph.replay import Change
from ...execution.model import Execution
from ...execution.work import Kind
from ...trace.arrays import Array, groups, ints, joined
from ...trace.intervals import Intervals
from ..activities import Activities, Activity
from ..model import Attribution
from ..side.side_tasks import SideTask
from .pace import Paces

Doing = Literal["input", "side_task", "compilation", "compute", "copy", "host"]
# A cause explains at least this share of the lateness.
EXPLAINING_SHARE = 0.4


@dataclass(eq=False)
class Cause:
    """Of one late device's lateness."""

    row: int
    host: int
    doing: Doing
    excess_ps: float
    """Over the steps in which it is late."""
    cure: Change
    stretches: Intervals
    task: SideTask | None = None
    work: tuple[Array, Array] = (ints(), ints())
    """What it ran in those steps, and what its peers did."""

    @property
    def key(self) -> str:
        """The same for ranks that are late for the same reason."""
        return self.task.key if self.task else self.doing


class _Late(NamedTuple):
    """The steps in which a device is late, and for each a peer's host, device and step."""

    row: int
    host: int
    device: int
    step: Array
    late_ps: Array
    peers: list[tuple[int, int, Array, Array]]
    """A host, its device, positions in `step`, and that host's steps there."""


def find(attribution: Attribution, paces: Paces) -> Iterator[Cause]:
    for row in np.flatnonzero(paces.is_late.any(axis=1)).tolist():
        columns = np.flatnonzero(paces.is_late[row])
        peers = [
            (int(paces.host[peer]), int(paces.device[peer]), at, paces.step[peer, columns[at]])
            for peer, at in groups(paces.peer[columns])
        ]
        late_ps = np.maximum(paces.late_ps[row, columns], 0)
        host, device = int(paces.host[row]), int(paces.device[row])
        yield _explain(
            attribution, _Late(row, host, device, paces.step[row, columns], late_ps, peers)
        )


def _explain(attribution: Attribution, late: _Late) -> Cause:
    """An excess is the cause only as far as it is in the ledger: a busy device may hide it."""
    execution, ledger = attribution.execution, attribution.ledgers[late.host]
    enough_ps = EXPLAINING_SHARE * late.late_ps.sum()
    in_work = (_in_work(execution, late, kind) for kind in (Kind.compute, Kind.copy))
    for causes in (_in_loop(attribution, late), in_work):
        for cause in sorted(causes, key=lambda each: -each.excess_ps):
            if (
                cause.excess_ps >= enough_ps
                and 2 * ledger.touched_ps(cause.cure).sum() >= enough_ps
            ):
                return cause
    steps = execution.host_steps[late.host].loop[late.step]
    busy = steps - execution.graph.hosts[late.host].blocked
    cure = Change({late.host: _excess(busy, steps, late.late_ps)})
    return Cause(late.row, late.host, "host", float(late.late_ps.sum()), cure, busy)


def _excess(stretches: Intervals, steps: Intervals, amount_ps: Array) -> Intervals:
    """The same share of each stretch, so that they come to `amount_ps` in each step."""
    stretches &= steps
    share = amount_ps / np.maximum(stretches.within(steps.start_ps, steps.end_ps), 1)
    return stretches.trimmed(share[steps.at(stretches.start_ps)])


def _beside_model(activities: Activities) -> dict[str, tuple[Doing, Intervals, SideTask | None]]:
    found: dict[str, tuple[Doing, Intervals, SideTask | None]] = {
        "input": ("input", activities.during(Activity.input), None),
        "compilation": ("compilation", activities.during(Activity.compilation), None),
    }
    return found | {task.key: ("side_task", task.stretches, task) for task in activities.side_tasks}


def _in_loop(attribution: Attribution, late: _Late) -> Iterator[Cause]:
    execution = attribution.execution
    steps = execution.host_steps[late.host].loop[late.step]
    theirs = {host: _beside_model(attribution.activities[host]) for host, *_ in late.peers}
    for key, (doing, stretches, task) in _beside_model(attribution.activities[late.host]).items():
        excess_ps = stretches.within(steps.start_ps, steps.end_ps)
        for host, _, at, step in late.peers:
            if key in theirs[host]:
                there = execution.host_steps[host].loop[step]
                excess_ps[at] -= theirs[host][key][1].within(there.start_ps, there.end_ps)
        cure = changes.of_loop(execution.graph, late.host, _excess(stretches, steps, excess_ps))
        total_ps = float(excess_ps.sum())
        yield Cause(late.row, late.host, doing, total_ps, cure, stretches & steps, task)


def _work_of(
    execution: Execution, host: int, device: int, kind: Kind, step: Array
) -> tuple[Array, Array, Array]:
    """A device's work in some steps: the events, positions in `step`, and their durations."""
    trace, work, parts = execution.trace, execution.work, execution.collectives.parts
    ids, steps = work.of_kind(kind, host), execution.host_steps[host]
    own = parts[execution.collectives.rows_of(host)]
    own = own["event"][own["on_device"] & (own["device"] == device)]
    if len(own):
        ids = ids[trace.process_of(ids) == trace.process_of(own[:1])[0]]
    elif not work.has_device(host):
        ids = trace.outermost(work.modules.events.own_ops(trace, ids))
    at = Intervals(steps.start_ps, steps.end_ps)[step].at(trace.start_ps[ids])
    ids, at = ids[at >= 0], at[at >= 0]
    return ids, at, working_ps(execution, ids)


def working_ps(execution: Execution, ids: Array) -> Array:
    """Their durations, less any time in which an op only waits for a collective."""
    trace = execution.trace
    duration_ps: Array = trace.duration_ps[ids].copy()
    for host, at in groups(trace.host_of(ids)):
        if not execution.work.has_device(host):
            waits = execution.waits.for_collectives(host)
            duration_ps[at] -= waits.within(trace.start_ps[ids[at]], trace.end_ps(ids[at]))
    return duration_ps


def _in_work(execution: Execution, late: _Late, kind: Kind) -> Cause:
    trace, host = execution.trace, late.host
    ids, at, duration_ps = _work_of(execution, host, late.device, kind, late.step)
    own_ps, usual_ps, others = (
        np.bincount(at, duration_ps, len(late.step)),
        np.zeros(len(late.step)),
        [],
    )
    for peer, peers_device, rows, step in late.peers:
        theirs, there, took_ps = _work_of(execution, peer, peers_device, kind, step)
        usual_ps[rows] = np.bincount(there, took_ps, len(rows))
        others.append(theirs)
    in_loop = np.isin(trace.track[ids], execution.threads.driving(host))
    running = Intervals.of(trace, ids[in_loop]) - execution.graph.hosts[host].blocked
    trimmed = _excess(running, execution.host_steps[host].loop[late.step], own_ps - usual_ps)
    scale = np.minimum(usual_ps / np.maximum(own_ps, 1), 1)[at[~in_loop]]
    return Cause(
        late.row,
        host,
        "compute" if kind == Kind.compute else "copy",
        float((own_ps - usual_ps).sum()),
        Change({host: trimmed}, ids[~in_loop], work_scale=scale),
        Intervals.of(trace, ids),
        work=(ids, joined(others)),
    )
