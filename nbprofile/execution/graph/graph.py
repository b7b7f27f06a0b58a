"""What ran after what, and what waited for what, over threads, streams, devices and ranks.

Nodes lie on lanes, in order. Each queue is a lane of its items. Each host has a lane of moments:
its launches, the ends of its waits and the bounds of its steps. Waiting takes no time on that lane;
it is an edge from what is waited for, so that it shrinks when its cause does.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...frameworks import recorders
from ...trace.arrays import Array, appended, ints, is_among, joined, max_by, run_starts, union
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US
from ..collectives.matching import Matching
from ..steps.bounds import HostSteps
from ..threads import Threads
from ..work import Work
from . import dependencies, meetings, queues
from .queues import NOT_LAUNCHED, PAUSE_PS, Queue
from .waits import SKEW_PS, WaitFinder, Waits, wake_ps

# What separates a node from a predecessor that was not the one to hold it up.
_NEXT_IN_QUEUE_PS, _ALONG_EDGE_PS = PS_PER_US // 2, 5 * PS_PER_US
# A launch that takes longer than this may itself be waiting for the device.
_PLAIN_LAUNCH_PS = 50 * PS_PER_US
_NEVER = 2**62


@dataclass(eq=False)
class HostLane:
    steps: HostSteps
    first: int
    """Its first node, which stands at the start of the recording."""
    time_ps: Array
    blocked: Intervals
    """When the loop waits for work that has not ended."""
    queues: list[Queue]
    pool_ops: Array
    waits: Array
    """The calls in which it may wait."""
    bounds: Array
    """Nodes, with a column for the start of each step and then for each end. The latest counts."""

    opening: int = -1
    """Where the device decides it: the node whose start is that of the first step."""

    def node_at(self, time_ps: Array) -> Array:
        return self.first + np.searchsorted(self.time_ps, time_ps)


class Graph:
    """Columns by node: `lane`, `start_ps`, `end_ps`, `event`, and `gap_ps` after the node before.

    Columns by edge: `source`, `target`, `lag_ps`, and `wait`, the call that waits along it or -1.
    """

    def __init__(
        self,
        work: Work,
        threads: Threads,
        waits: WaitFinder,
        steps: list[HostSteps],
        collectives: Matching,
    ) -> None:
        self._in_pools = meetings.in_pools(work, collectives)
        self._collectives = collectives
        self.work, self.threads, self.trace, self.waits = work, threads, work.trace, waits
        self._lanes: list[tuple[Array, Array, Array]] = []
        self._edges: list[tuple[Array, Array, Array]] = []
        self._size = 0
        self._first: dict[Queue, int] = {}
        self.hosts = [self._add_host(each) for each in steps]
        self.lane = np.repeat(np.arange(len(self._lanes)), [len(each[0]) for each in self._lanes])
        self.start_ps, self.end_ps, self.event = (
            joined([each[i] for each in self._lanes]) for i in range(3)
        )
        self.source, self.target, self.wait = (
            joined([each[i] for each in self._edges]) for i in range(3)
        )
        del self._lanes, self._edges
        self.is_first = run_starts(self.lane)
        self.is_moment = np.isin(self.lane, self.lane[ints([each.first for each in self.hosts])])
        self._set_lags()
        pools = {
            lane.steps.host: (lane.queues[-1], self._first[lane.queues[-1]], lane.pool_ops)
            for lane in self.hosts
            if len(lane.pool_ops)
        }
        self.meetings = meetings.on_queues(
            collectives, self.event, self.start_ps, self.end_ps
        ).plus(meetings.on_pools(work, collectives, self._in_pools, pools))

    def nodes_of(self, queue: Queue) -> Array:
        return self._first[queue] + np.arange(len(queue.event))

    def handed_ps(self, host: int, nodes: Array) -> Array:
        """For items of a host's queues, a moment within the call that handed each over."""
        own = self.hosts[host].queues
        # A pool's work counts as launched when its call ends, which is just outside that call.
        time_ps = joined([each.queued_ps - (each.event < 0) for each in own])
        result: Array = time_ps[nodes - (self._first[own[0]] if own else 0)]
        return result

    def mid_call_ps(self, host: int, nodes: Array) -> Array:
        """As `handed_ps`, but the middle of a dispatch, since samples of lines blur its edges."""
        time_ps, calls = self.handed_ps(host, nodes), self.waits.dispatches(host)
        call = calls.at(time_ps)
        return np.where(call >= 0, appended(calls.middle_ps, 0)[call], time_ps)

    def started_ps(self, host: int, ids: Array) -> Array:
        """A moment within each event or, for a pool's op, within the call that handed it over."""
        time_ps, lane = self.trace.middle_ps(ids), self.hosts[host]
        if (in_pool := is_among(ids, lane.pool_ops)).any():
            pool = lane.queues[-1]
            item = np.maximum(np.searchsorted(pool.start_ps, time_ps[in_pool], "right") - 1, 0)
            time_ps[in_pool] = self.mid_call_ps(host, self.nodes_of(pool)[item])
        return time_ps

    def _add_lane(self, start_ps: Array, end_ps: Array, event: Array) -> int:
        self._lanes.append((start_ps, end_ps, event))
        self._size += len(event)
        return self._size - len(event)

    def _add_edges(self, source: Array, target: Array, wait: Array | None = None) -> None:
        self._edges.append((source, target, np.full(len(source), -1) if wait is None else wait))

    def _add_host(self, steps: HostSteps) -> HostLane:
        host, work, trace = steps.host, self.work, self.trace
        streams = queues.streams(work, self.threads, host)
        own = streams + queues.communication(work, self.threads, host, self.waits.quiet(host))
        pool_ops = queues.pool_ops(work, self.threads, host)
        bursts = Intervals.union(trace.start_ps[pool_ops], trace.end_ps(pool_ops), PAUSE_PS)
        bursts = bursts[bursts.length_ps > 0]
        pool_ops = pool_ops if len(bursts) else pool_ops[:0]
        device, talking = queues.busy(streams), queues.busy(own[len(streams) :])
        emptied_ps = (each.emptied_ps for each in streams)
        talked_ps = (each.end_ps for each in own[len(streams) :])
        finishes_ps = union(device.end_ps, bursts.end_ps, *emptied_ps, *talked_ps)
        waits = self.waits.find(host, finishes_ps, device | talking | bursts)
        if len(bursts):
            cuts_ps = appended(waits.end_ps, meetings.cuts(self._collectives, self._in_pools, host))
            own.append(
                queues.pool(bursts, self.waits.dispatches(host), cuts_ps, work.programs[host])
            )
            if self.threads.loop[host] < 0:
                own[-1].launched_ps[:] = NOT_LAUNCHED
        for queue in own:
            self._first[queue] = self._add_lane(queue.start_ps, queue.end_ps, queue.event)
        for source, last, target, first in (
            *dependencies.inferred(streams),
            *dependencies.stated(trace, host, streams),
        ):
            self._add_edges(self._first[source] + last, self._first[target] + first)

        row, awaited, released_ps = self._bind(waits, own)
        bounds_ps = self._loop_bounds(steps)
        launches_ps = [each.launched_ps[each.launched_ps != NOT_LAUNCHED] for each in own]
        time_ps = union(ints([0]), bounds_ps, released_ps[row], *launches_ps)
        first_node = self._add_lane(time_ps, time_ps, np.full(len(time_ps), -1))
        blocked = Intervals.union(waits.start_ps, released_ps)
        lane = HostLane(
            steps,
            first_node,
            time_ps,
            blocked[blocked.length_ps > 0],
            own,
            pool_ops,
            union(waits.event[waits.event >= 0]),
            ints(),
        )
        self._add_edges(awaited, lane.node_at(released_ps[row]), waits.event[row])
        for queue in own:
            is_launched = queue.launched_ps != NOT_LAUNCHED
            self._add_edges(
                lane.node_at(queue.launched_ps[is_launched]), self.nodes_of(queue)[is_launched]
            )
        lane.bounds = self._bound_nodes(lane, bounds_ps)
        return lane

    def _bind(self, waits: Waits, own: list[Queue]) -> tuple[Array, Array, Array]:
        """Pairs of a wait's row and a node that it waits for, and when each wait stops blocking."""
        rows, nodes, ends_ps = [], [], []
        for queue in own:
            skew_ps = SKEW_PS if queue.event[0] >= 0 else 0
            queued = (
                np.searchsorted(queue.queued_ps, np.maximum(waits.end_ps, waits.start_ps + 1)) - 1
            )
            done = np.searchsorted(queue.end_ps, waits.done_ps + skew_ps, "right") - 1
            last = np.minimum(queued, done)
            # A queue that still has work was waited for only if some of it has just ended.
            just_ended = queue.end_ps[last] > np.maximum(
                waits.end_ps - wake_ps(waits.end_ps - waits.start_ps), waits.start_ps
            )
            row = np.flatnonzero((last >= 0) & ((last == queued) | just_ended))
            rows.append(row)
            nodes.append(self._first[queue] + last[row])
            ends_ps.append(queue.end_ps[last[row]])
        row = joined(rows)
        ended_ps = max_by(row, joined(ends_ps), len(waits.event), 0)
        return row, joined(nodes), np.clip(ended_ps, waits.start_ps, waits.end_ps)

    def _loop_bounds(self, steps: HostSteps) -> Array:
        trace, work, end_ps = self.trace, self.work, steps.marks.end_ps
        if steps.is_whole_run:
            # After its last op or line the host has nothing to do with how long the run takes.
            calls = (work.on_cpu, work.compilations, work.launch_sources(steps.host))
            lines = trace.on_host(trace.in_category(recorders.LINES), steps.host)
            last = joined([lines, *(self.threads.on_driving(each, steps.host) for each in calls)])
            end_ps = np.minimum(end_ps, trace.end_ps(last).max(initial=steps.marks.start_ps[0]))
        return appended(steps.marks.start_ps, end_ps)

    def _bound_nodes(self, lane: HostLane, bounds_ps: Array) -> Array:
        """A step is over when the loop has left it, and the work that it launched is done."""
        steps, trace = lane.steps, self.trace
        on_device = (
            not steps.is_whole_run and not trace.is_thread[trace.track[steps.marks.event[0]]]
        )
        marks_ps = appended(steps.marks.start_ps, steps.marks.end_ps)
        rows = []
        for queue in lane.queues:
            last = np.searchsorted(queue.start_ps if on_device else queue.queued_ps, marks_ps) - 1
            if queue.event[0] >= 0 and trace.is_thread[trace.track[queue.event[0]]]:
                # No step lasts for a thread's collective that it did not wait for.
                last[queue.end_ps[last] > appended(steps.start_ps, steps.end_ps)] = -1
            rows.append(np.where(last >= 0, self._first[queue] + last, lane.first))
        moments = lane.node_at(bounds_ps)
        start_ps = joined([queue.start_ps for queue in lane.queues])
        if on_device and rows:
            # Steps that a device marks follow its work alone.
            moments = np.full(len(moments), lane.first)
        # So does the start of a first step that is queued behind work which was not recorded.
        if rows and (on_device or marks_ps[0] < steps.start_ps[0] <= start_ps.min()):
            first = np.where(start_ps >= marks_ps[0], start_ps, _NEVER).argmin()
            lane.opening = int(self._first[lane.queues[0]] + first)
        return np.stack([moments, *rows])

    def _set_lags(self) -> None:
        """The predecessor that ended last keeps its distance. The others did not hold a node up."""
        slack_ps = self.start_ps[self.target] - self.end_ps[self.source]
        gap_ps = np.where(self.is_first, _NEVER, self.start_ps - np.roll(self.end_ps, 1))
        least_ps = -max_by(self.target, -slack_ps, self._size, -_NEVER)
        is_blocked = np.zeros(self._size, bool)
        for host in self.hosts:
            is_blocked[host.node_at(host.time_ps)] = host.blocked.at(host.time_ps - 1) >= 0
        is_blocked &= least_ps < PAUSE_PS
        # A kernel was also waiting for its launch if the one before ended during that launch.
        launch = np.where(self.event >= 0, self.work.launch[self.event], -1)
        is_own = (launch >= 0) & (launch != np.roll(launch, 1))
        launching_ps = self.trace.duration_ps[launch] * is_own
        launching_ps *= launching_ps < _PLAIN_LAUNCH_PS
        by_edge = np.where(self.is_moment, is_blocked, least_ps - launching_ps < gap_ps)
        binds = by_edge[self.target] & (slack_ps == least_ps[self.target])
        usual_ps = np.where(self.is_moment[self.target], 0, _ALONG_EDGE_PS)
        self.lag_ps = np.where(binds, slack_ps, np.minimum(slack_ps, usual_ps))
        gap_ps = np.where(by_edge, np.minimum(gap_ps, _NEXT_IN_QUEUE_PS), gap_ps)
        # A lane that nothing launches starts when it was recorded to.
        self.gap_ps = np.where(self.is_first, np.where(by_edge, 0, self.start_ps), gap_ps)
