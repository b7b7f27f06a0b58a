"""The table of where each step's time went. Every share that is shown is a sum over its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..execution.graph.critical_path import Path
from ..execution.graph.graph import Graph
from ..execution.graph.replay import Change, Replay, speedup
from ..execution.steps.bounds import HostSteps
from ..execution.work import Kind
from ..trace.arrays import Array, appended, groups, joined, ranges, sum_by, union
from ..trace.intervals import Intervals
from .activities import SET_APART, Activities, Activity

# What a loop may be doing when it launches work that says nothing of that work.
_NO_PURPOSE = (
    *(Activity.first_use, Activity.profiler, Activity.unknown, Activity.collective),
    *(Activity.waiting_for_core, Activity.garbage_collection),
)
_OF_KIND = {
    Kind.collective: Activity.collective,
    Kind.copy: Activity.copy,
    Kind.input: Activity.input,
}


class Stake(NamedTuple):
    share: float
    most_share: float
    """With the rows that are hidden."""


class Forecast(NamedTuple):
    share: float
    speedup: float


@dataclass(eq=False)
class Ledger:
    """One host's. A row is a stretch of the critical path, and every moment of a step is in one."""

    steps: HostSteps
    replay: Replay
    start_ps: Array
    end_ps: Array
    own_ps: Array
    """Its length, less the profiler's own cost and what happens only once."""
    on_host: Array
    """The host on which it lies: another, while this one waits for it in a collective."""
    node: Array
    """The item of a queue that runs then or is next to, or -1 on a loop."""
    is_running: Array
    """Whether that item runs or, on a loop without a device, an op."""
    activity: Array
    device_idle: Array
    is_hidden: Array
    """A loop while its device has work anyway, or a transfer while its device computes."""

    @property
    def host(self) -> int:
        return self.steps.host

    @cached_property
    def counted_ps(self) -> Array:
        """What each row adds to a share: nothing during warm-up."""
        return self.own_ps * (self.steps.steady.at(self.start_ps) >= 0)

    @cached_property
    def total_ps(self) -> int:
        return max(int(self.counted_ps.sum()), 1)

    def share(self, rows: Array) -> float:
        return float(self.counted_ps[rows].sum() / self.total_ps)

    @cached_property
    def shares(self) -> dict[Activity, float]:
        totals_ps = sum_by(self.activity, self.counted_ps, len(Activity))
        return {
            each: float(totals_ps[each] / self.total_ps) for each in Activity if totals_ps[each]
        }

    @property
    def profiler_share(self) -> float:
        return self.left_out_share(~np.isin(self.activity, SET_APART))

    def left_out_share(self, rows: Array) -> float:
        """What the other shares leave out of some rows, as a share of the steps with it."""
        is_steady = self.steps.steady.at(self.start_ps) >= 0
        left_out_ps = (self.end_ps - self.start_ps - self.own_ps)[is_steady & rows].sum()
        return float(left_out_ps / (left_out_ps + self.total_ps))

    def stretches(self, rows: Array) -> Intervals:
        return Intervals.union(self.start_ps[rows], self.end_ps[rows])

    def on_loop(self, host: int) -> Array:
        """The rows that lie on a host's own threads."""
        return (self.node < 0) & (self.on_host == host)

    def touched_ps(self, change: Change) -> Array:
        """For each row, how much of its counted time a change has a bearing on."""
        gone = np.zeros(len(self.node))
        # A gap goes with the kernel after it, unless that was waiting for something else.
        follows_on = self.own_ps <= self.replay.graph.gap_ps[self.node]
        if len(change.work):
            growth = self.replay.growth(Change(work=change.work))
            gone = -growth[self.node] * (self.node >= 0)
            follows_on |= self.replay.is_emptied(growth)[self.node]
        found_ps = gone * (self.is_running | follows_on) * self.counted_ps
        for host, chosen in change.host_time.items():
            rows = np.flatnonzero(self.on_loop(host) & (self.counted_ps > 0))
            both = Intervals(self.start_ps[rows], self.end_ps[rows]) & chosen
            left_out_ps = self.replay.discounts[host].within(both.start_ps, both.end_ps)
            row = np.searchsorted(self.start_ps, both.start_ps, "right") - 1
            found_ps += np.bincount(row, both.length_ps - left_out_ps, len(found_ps))
        return np.minimum(found_ps, self.counted_ps)

    def stake(self, change: Change) -> Stake:
        touched_ps = self.touched_ps(change)
        shares = (each.sum() / self.total_ps for each in (touched_ps[~self.is_hidden], touched_ps))
        return Stake(*(min(float(each), 1.0) for each in shares))

    def share_during(self, stretches: Intervals) -> float:
        """Of this host's own loop."""
        return self.stake(Change({self.host: stretches})).share

    def forecast(self, cure: Change, stake: Stake, hosts: Sequence[int]) -> Forecast:
        """By the replay, for the slowest of the `hosts` that share a fault.

        A cure saves no more than its rows. It may save hidden ones, by letting the host run ahead
        of the device, and then those count towards its share too.
        """
        if not (stake.most_share and cure):
            return Forecast(stake.share, 1.0)
        before_ps, after_ps = (
            self.replay.steady_ps(e)[list(hosts)].max() for e in (Change(), cure)
        )
        saved_share = float(np.clip(1 - 1 / speedup(before_ps, after_ps), 0, stake.most_share))
        return Forecast(max(stake.share, saved_share), 1 / (1 - saved_share))


def build(replay: Replay, steps: HostSteps, path: Path, activities: list[Activities]) -> Ledger:
    parts = []
    for host, at in groups(path.on_host):
        own = Path(*(column[at] for column in path))
        on_loop = (own.node < 0) | _awaits_input(replay, activities[host], own)
        parts.append(_of_loop(replay, activities[host], Path(*(each[on_loop] for each in own))))
        parts.append(_of_queues(replay, activities[host], Path(*(each[~on_loop] for each in own))))
    dtypes = (np.int64,) * 5 + (bool, np.int8, bool, bool)
    columns = [joined([each[i] for each in parts], dtype) for i, dtype in enumerate(dtypes)]
    order = np.argsort(columns[0], kind="stable")
    return Ledger(steps, replay, *(column[order] for column in columns))


def _awaits_input(replay: Replay, activities: Activities, path: Path) -> Array:
    """With no launch on record, a queue that is empty while the loop fetches waits for that."""
    loop, graph = activities.loop, replay.graph
    fetching = loop.execution.fetching(loop.host)
    if not len(fetching):
        return np.zeros(len(path.node), bool)
    event = graph.event[path.node]
    is_unlinked = ~path.is_running & (event >= 0) & (graph.work.launch[event] < 0)
    return is_unlinked & (fetching.within(path.start_ps, path.end_ps) > 0)


def _of_loop(replay: Replay, activities: Activities, path: Path) -> tuple[Array, ...]:
    """Cut wherever the activity changes, and wherever the computing starts or stops."""
    host, work = activities.loop.host, replay.graph.work
    # On a CPU it is the loop's own ops that compute.
    on_cpu, loop = work.computes_on_cpu(host), activities.loop
    busy = Intervals.of(work.trace, loop.driving(work.on_cpu)) if on_cpu else work.busy(host)
    cuts_ps = union(activities.changes_ps, busy.start_ps, busy.end_ps)
    whole, start_ps, end_ps = cut(path.start_ps, path.end_ps, cuts_ps)
    own_ps = end_ps - start_ps - replay.discounts[host].within(start_ps, end_ps)
    own_ps = np.clip(
        own_ps, 0, np.maximum(path.start_ps[whole] + path.most_ps[whole] - start_ps, 0)
    )
    is_busy = busy.at(start_ps) >= 0
    on_loop = np.full(len(whole), host), np.full(len(whole), -1), is_busy & on_cpu
    return (
        start_ps,
        end_ps,
        own_ps,
        *on_loop,
        activities.at(start_ps),
        ~is_busy & work.has_device(host),
        is_busy & work.has_device(host),
    )


def _of_queues(replay: Replay, activities: Activities, path: Path) -> tuple[Array, ...]:
    """Work, and the gap before it, is part of whatever the loop launched it for."""
    graph, host = replay.graph, activities.loop.host
    path, is_hidden = _beside_compute(graph, host, path)
    work, event, launched_ps = graph.work, graph.event[path.node], graph.handed_ps(host, path.node)
    is_linked = (event < 0) | (work.launch[event] >= 0)
    activity = np.where(is_linked, activities.at(launched_ps), Activity.forward).astype(np.int8)
    activity[np.isin(activity, _NO_PURPOSE) | ((event < 0) & (activity == Activity.input))] = (
        Activity.forward
    )
    for kind, its_own in _OF_KIND.items():
        activity[path.is_running & (event >= 0) & (work.kind[event] == kind)] = its_own
    own_ps = np.clip(path.end_ps - path.start_ps, 0, np.maximum(path.most_ps, 0))
    is_idle = ~path.is_running & work.has_device(host)
    is_idle[is_idle] = work.busy(host).at(path.start_ps[is_idle]) < 0
    # The replay closes a gap that a first use made, which is no fault of the profiler's.
    slack = np.flatnonzero(2 * own_ps < path.end_ps - path.start_ps)
    meanwhile = activities.at((path.start_ps[slack] + path.end_ps[slack]) // 2)
    is_once = np.isin(meanwhile, (Activity.first_use, Activity.compilation))
    activity[slack[is_once]] = meanwhile[is_once]
    return (*path[:2], own_ps, *path[3:], activity, is_idle, is_hidden)


def _beside_compute(graph: Graph, host: int, path: Path) -> tuple[Path, Array]:
    """With transfers cut where their device starts or stops computing, and the pieces it hides."""
    work, trace, event = graph.work, graph.trace, graph.event[path.node]
    is_transfer = np.isin(work.kind[event], (Kind.collective, Kind.copy))
    is_transfer &= path.is_running & (event >= 0)
    hidden = Intervals()
    for device in work.devices(host) if is_transfer.any() else ():
        own = is_transfer & (trace.process_of(event) == trace.process_of(device[:1])[0])
        computing = Intervals.of(trace, device[work.kind[device] == Kind.compute])
        hidden |= Intervals.union(path.start_ps[own], path.end_ps[own]) & computing
    whole, start_ps, end_ps = cut(path.start_ps, path.end_ps, union(hidden.start_ps, hidden.end_ps))
    return Path(start_ps, end_ps, *(each[whole] for each in path[2:])), hidden.at(start_ps) >= 0


def cut(start_ps: Array, end_ps: Array, cuts_ps: Array) -> tuple[Array, Array, Array]:
    """Stretches cut at some moments: the stretch that each piece is of, its start and its end."""
    first = np.searchsorted(cuts_ps, start_ps, "right")
    counts = np.searchsorted(cuts_ps, end_ps) - first + 1
    whole, after = np.repeat(np.arange(len(first)), counts), ranges(first, counts)
    from_ps = np.maximum(appended(-1, cuts_ps)[after], start_ps[whole])
    return whole, from_ps, np.minimum(appended(cuts_ps, 2**62)[after], end_ps[whole])
