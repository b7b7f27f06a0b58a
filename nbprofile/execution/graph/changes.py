"""What it means for events to take another time: all that is inside them does."""

from __future__ import annotations

import numpy as np

from ...frameworks import NAMES
from ...trace.arrays import Array, appended, excluding, groups, is_among, joined, union
from ...trace.intervals import Intervals
from ..input.fetches import Fetches, waiting
from .graph import Graph
from .replay import Change


def of_events(graph: Graph, fetches: list[Fetches], ids: Array, scale: float = 0.0) -> Change:
    """`ids` are ascending."""
    trace, change = graph.trace, Change(scale=scale)
    for host, at in groups(trace.host_of(ids)):
        own, lane = ids[at], graph.hosts[host]
        is_driving = np.isin(trace.track[own], graph.threads.driving(host))
        change |= of_loop(graph, host, Intervals.of(trace, own[is_driving]), scale)
        others = own[~is_driving]
        queued = joined([lane.pool_ops, *(each.event[each.event >= 0] for each in lane.queues)])
        inside = queued[trace.at_or_above(queued, others) >= 0]
        # A module's run, or a step, is on a line of its own beside the ops that it holds.
        spans = others[
            trace.is_in(others, NAMES.module_runs + NAMES.device_steps + NAMES.bookkeeping)
        ]
        for device, rows in groups(trace.process_of(spans)):
            there = queued[trace.process_of(queued) == device]
            inside = appended(
                inside, there[Intervals.of(trace, spans[rows]).at(trace.start_ps[there]) >= 0]
            )
        # Other threads matter to the loop while it waits for their batches.
        waits = waiting(fetches, host)
        background = Intervals.of(trace, excluding(trace.on_threads(others), queued))
        change |= Change({host: background & waits}, np.unique(inside), scale)
    return change


def less(graph: Graph, change: Change, taken: Change) -> Change:
    """What is left to change once another change has `taken` its part."""
    if not taken:
        return change
    trace, waits = graph.trace, excluding(change.skipped_waits, taken.skipped_waits)
    for host, stretches in taken.host_time.items():
        own = trace.on_host(waits, host)
        waits = excluding(waits, own[stretches.at(trace.start_ps[own]) >= 0])
    host_time = {host: each - taken.time_on(host) for host, each in change.host_time.items()}
    left = ~is_among(change.work, taken.work)
    return Change(host_time, change.work[left], change.scale, waits, change.scale_of_work()[left])


def of_loop(graph: Graph, host: int, stretches: Intervals, scale: float = 0.0) -> Change:
    """Stretches of a host's loop, with the work that they launch and see the end of."""
    trace, lane, inside = graph.trace, graph.hosts[host], []
    for queue in lane.queues:
        stretch = stretches.at(queue.launched_ps)
        is_inside = (stretch >= 0) & (queue.end_ps <= appended(stretches.end_ps, 0)[stretch])
        if queue.event[0] >= 0:
            inside.append(queue.event[is_inside])
        else:
            pool = Intervals(queue.start_ps, queue.end_ps)[is_inside]
            inside.append(lane.pool_ops[pool.at(trace.start_ps[lane.pool_ops]) >= 0])
    skipped = lane.waits[(stretches.at(trace.start_ps[lane.waits]) >= 0) & (scale == 0)]
    return Change({host: stretches}, union(joined(inside)), scale, skipped)
