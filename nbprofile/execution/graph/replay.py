"""The graph run again with some durations changed, which gives each step's time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...trace.arrays import Array, appended, codes, ints, is_among, joined, max_by, position, union
from ...trace.intervals import Intervals
from .graph import Graph, HostLane
from .longest_paths import NO_EDGE, LongestPaths

# A share that is only rounding.
_NOTHING_LEFT = 1e-3


@dataclass(frozen=True, eq=False)
class Discount:
    """Time of a host's loop that the recording has and the job, once under way, has not."""

    whole: Intervals
    partly: Intervals
    share: float = 0
    """Of the stretches that are left out `partly`."""

    def before(self, time_ps: Array) -> Array:
        return self.whole.before(time_ps) + ints(self.partly.before(time_ps) * self.share)

    def within(self, from_ps: Array, to_ps: Array) -> Array:
        return self.before(to_ps) - self.before(from_ps)


@dataclass(frozen=True, eq=False)
class Change:
    """Some time that is spent, and how many times as long it would take."""

    host_time: Mapping[int, Intervals] = field(default_factory=dict)
    """By host: stretches of its loop. Waiting within them stays as its cause makes it."""
    work: Array = field(default_factory=ints)
    """Kernels, copies, collectives, and ops that a pool of threads runs."""
    scale: float = 0.0
    skipped_waits: Array = field(default_factory=ints)
    """Calls that would not wait any more."""
    work_scale: Array | None = None
    """For each of `work`, where they do not all have `scale`."""

    def __bool__(self) -> bool:
        return bool(len(self.work) or len(self.skipped_waits) or any(self.host_time.values()))

    def time_on(self, host: int) -> Intervals:
        return self.host_time.get(host, Intervals())

    def scale_of_work(self) -> Array:
        return np.full(len(self.work), self.scale) if self.work_scale is None else self.work_scale

    def __or__(self, other: Change) -> Change:
        if other is self:
            return self
        hosts = {*self.host_time, *other.host_time}
        both = {host: self.time_on(host) | other.time_on(host) for host in hosts}
        skipped = union(self.skipped_waits, other.skipped_waits)
        work = union(self.work, other.work)
        work_scale = np.full(len(work), np.inf)
        for each in (self, other):
            np.minimum.at(work_scale, position(work, each.work), each.scale_of_work())
        return Change(both, work, (self if self.host_time else other).scale, skipped, work_scale)


class Holdups(NamedTuple):
    """By node, as replayed."""

    node: Array
    """The node on another lane that it starts after, or -1 if it just follows on."""
    lead_ps: Array
    """From the end of what it starts after, on whichever lane, to its own start."""
    end_ps: Array


class Replay:
    """Every replay leaves out the `discounts`, of which there is one for each host."""

    def __init__(self, graph: Graph, discounts: list[Discount]) -> None:
        self.graph, self._trace, self.discounts = graph, graph.trace, discounts
        self._duration_ps = graph.end_ps - graph.start_ps
        self._source, self._target, self._lag_ps = graph.source, graph.target, graph.lag_ps
        self._join_ranks()
        is_first = appended(graph.is_first, np.ones(self._meetings, bool))
        time_ps = appended(graph.end_ps, self._meeting_ps)
        self._paths = LongestPaths(is_first, self._source, self._target, time_ps)
        self._moments_ps = [self.busy_ps(h, lane.time_ps) for h, lane in enumerate(graph.hosts)]

    def _join_ranks(self) -> None:
        """A collective moves its data once the last rank has come. Until then it only waits.

        Each meeting is a lane of one node. Its edges make up for the clocks of the ranks.
        """
        graph = self.graph
        meetings = graph.meetings
        first, node, meeting = meetings.first, meetings.node, codes(meetings.collective)
        self._meetings = int(meeting.max(initial=-1)) + 1
        self._meeting_ps = max_by(meeting, meetings.begins_ps, self._meetings, 0)
        offset_ps = self._meeting_ps[meeting] - meetings.begins_ps
        self._duration_ps[meetings.waiting] -= meetings.waited_ps
        hub = len(graph.lane) + meeting
        # A rank arrives when all that its collective comes after has ended.
        row = np.full(len(graph.lane), -1)
        row[first] = np.arange(len(first))
        edges, follows = np.flatnonzero(row[graph.target] >= 0), ~graph.is_first[first]
        into, held = row[graph.target[edges]], meetings.is_held
        self._source = joined([graph.source, graph.source[edges], first[follows] - 1, hub[held]])
        self._target = joined([graph.target, hub[into], hub[follows], node[held]])
        arrivals_ps = [
            graph.lag_ps[edges] + offset_ps[into],
            (graph.gap_ps[first] + offset_ps)[follows],
        ]
        self._lag_ps = joined([graph.lag_ps, *arrivals_ps, -offset_ps[held]])

    def busy_ps(self, host: int, time_ps: Array) -> Array:
        """How long a host's loop has been at work by each moment."""
        waited_ps = self.graph.hosts[host].blocked.before(time_ps)
        return time_ps - waited_ps - self.discounts[host].before(time_ps)

    def growth(self, change: Change) -> Array:
        """By node: how much longer it takes, as a share of its duration."""
        graph = self.graph
        by_event = np.zeros(len(self._trace) + 1)
        by_event[change.work] = change.scale_of_work() - 1
        growth = by_event[graph.event]
        for lane in graph.hosts:
            if by_event[lane.pool_ops].any():
                growth[graph.nodes_of(lane.queues[-1])] = self._pool_growth(lane, by_event)
        return growth

    def is_emptied(self, growth: Array) -> Array:
        """A pool's stretch that has no ops left need not be woken, and wakes nobody."""
        return (self.graph.event < 0) & (growth < _NOTHING_LEFT - 1)

    def _run(self, change: Change) -> _Times:
        graph, duration_ps, gap_ps = self.graph, self._duration_ps, self.graph.gap_ps.copy()
        for host, (lane, busy_ps) in enumerate(zip(graph.hosts, self._moments_ps, strict=True)):
            if chosen := change.time_on(host):
                edges = (self.busy_ps(host, ps) for ps in (chosen.start_ps, chosen.end_ps))
                busy_ps = busy_ps + ints((change.scale - 1) * Intervals(*edges).before(busy_ps))
            gap_ps[lane.first : lane.first + len(busy_ps)] = np.diff(busy_ps, prepend=0)
        none_ps, lag_ps = np.zeros(self._meetings, np.int64), self._lag_ps
        if len(change.work):
            growth = self.growth(change)
            duration_ps = duration_ps + ints(growth * duration_ps)
            # A kernel that goes takes the gap before it along.
            gap_ps[(growth == -1) & (graph.event >= 0) & ~graph.is_first] = 0
            # Between its ops a pool makes and frees their buffers, which shrink with them.
            shrinks = (growth < 0) & (graph.event < 0) & ~graph.is_first
            gap_ps[shrinks] += ints(growth[shrinks] * gap_ps[shrinks])
            is_gone = appended(self.is_emptied(growth), none_ps > 0)
            lag_ps = np.where(
                is_gone[self._source] | is_gone[self._target], np.minimum(lag_ps, 0), lag_ps
            )
        lag_ps = lag_ps + appended(duration_ps, none_ps)[self._target]
        if len(change.skipped_waits):
            lag_ps[np.flatnonzero(is_among(graph.wait, change.skipped_waits))] = NO_EDGE
        end_ps = self._paths.ends(appended(gap_ps + duration_ps, none_ps), lag_ps)
        return _Times(gap_ps, duration_ps, end_ps)

    @cached_property
    def _unchanged(self) -> _Times:
        return self._run(Change())

    def holdups(self) -> Holdups:
        graph, (gap_ps, _, end_ps) = self.graph, self._unchanged
        size = len(gap_ps)
        follows_ps = np.where(graph.is_first, 0, np.roll(end_ps[:size], 1)) + gap_ps
        ready_ps = end_ps[graph.source] + graph.lag_ps
        latest_ps = max_by(graph.target, ready_ps, size, NO_EDGE)
        binds = np.flatnonzero(
            (ready_ps == latest_ps[graph.target]) & (ready_ps > follows_ps[graph.target])
        )
        node, lead_ps = np.full(size, -1), gap_ps.copy()
        node[graph.target[binds]] = graph.source[binds]
        lead_ps[graph.target[binds]] = graph.lag_ps[binds]
        return Holdups(node, lead_ps, end_ps[:size])

    def _pool_growth(self, lane: HostLane, growth_by_event: Array) -> Array:
        """For each of the pool's stretches, the mean growth of its ops, weighted by their time."""
        trace, pool = self._trace, lane.queues[-1]
        ops = self.graph.work.modules.events.own_ops(self._trace, lane.pool_ops)
        weight = trace.self_ps[ops] / np.maximum(trace.duration_ps[ops], 1)
        time_ps = appended(trace.start_ps[ops], trace.end_ps(ops))
        order = np.argsort(time_ps, kind="stable")

        def spent(weight: Array) -> Array:
            running = np.cumsum(appended(weight, -weight)[order])
            so_far = appended(0, np.cumsum(running[:-1] * np.diff(time_ps[order])))
            result: Array = np.interp(pool.end_ps, time_ps[order], so_far) - np.interp(
                pool.start_ps, time_ps[order], so_far
            )
            return result

        spent_ps = spent(weight)
        growth = np.maximum(spent(weight * growth_by_event[ops]) / np.maximum(spent_ps, 1), -1)
        # A stretch with no op is the pause before the next one, and goes with it.
        with_ops = np.flatnonzero(spent_ps >= 1)
        following = np.searchsorted(with_ops, np.arange(len(growth)))
        result: Array = appended(growth[with_ops], 0)[following]
        return result

    def steady_ps(self, change: Change) -> Array:
        """By host, the time of the steps after warm-up."""
        _, duration_ps, end_ps = self._run(change) if change else self._unchanged
        totals_ps = (
            _durations(lane, end_ps, duration_ps)[lane.steps.is_counted].sum()
            for lane in self.graph.hosts
        )
        return np.fromiter(totals_ps, float)


class _Times(NamedTuple):
    gap_ps: Array
    duration_ps: Array
    end_ps: Array


def _durations(lane: HostLane, node_end_ps: Array, node_duration_ps: Array) -> Array:
    start_ps, end_ps = np.split(node_end_ps[lane.bounds].max(axis=0), 2)
    if lane.opening >= 0:
        start_ps[0] = node_end_ps[lane.opening] - node_duration_ps[lane.opening]
    end_ps = np.maximum.accumulate(end_ps)
    return np.maximum(end_ps - np.maximum(start_ps, appended(0, end_ps[:-1])), 0)


def speedup(before_ps: Array, after_ps: Array) -> Array:
    """At most a thousand, so that steps of which nothing is left still give a number."""
    return np.where(before_ps > 0, before_ps / np.maximum(after_ps, before_ps / 1000 + 1e-9), 1.0)
