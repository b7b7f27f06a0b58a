"""Where the ranks' lanes of the graph meet in a collective."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...trace.arrays import (
    Array,
    appended,
    best_by,
    codes,
    excluding,
    ints,
    max_by,
    position,
    ranges,
)
from ...trace.intervals import Intervals
from ..collectives.matching import Matching
from ..collectives.parts import MAY_LEAVE_EARLY
from ..work import Work
from .queues import Queue


class Meetings(NamedTuple):
    """But for the last two, the columns have a row for each rank's part."""

    collective: Array = ints()
    first: Array = ints()
    """The node at whose start the rank arrives."""
    node: Array = ints()
    """The node in which data begins to move. Only in a pool's lane is it another than `first`."""
    begins_ps: Array = ints()
    wait_ps: Array = ints()
    is_held: Array = np.zeros(0, bool)
    """False for a part that was over before the last rank came."""
    waiting: Array = ints()
    """Nodes, of whose durations `waited_ps` is only waiting."""
    waited_ps: Array = ints()

    def plus(self, other: Meetings) -> Meetings:
        return Meetings(*map(appended, self, other))


def on_queues(matching: Matching, event: Array, start_ps: Array, end_ps: Array) -> Meetings:
    """Those that are nodes of their own. The arguments are the graph's columns."""
    rows = np.flatnonzero(matching.is_matched)
    if not len(rows):
        return Meetings()
    by_event = np.argsort(event)
    at = position(event[by_event], matching.parts["event"][rows])
    rows, node = rows[at >= 0], by_event[at[at >= 0]]
    # A node may be shorter than its event, so the transfer is measured again.
    collective, duration_ps = matching.collective[rows], end_ps[node] - start_ps[node]
    transfer_ps = -max_by(collective, -duration_ps, matching.count, -(2**62))[collective]
    wait_ps = np.where(
        MAY_LEAVE_EARLY[matching.parts["kind"][rows]],
        np.minimum(matching.wait_ps[rows] * matching.meets[rows], duration_ps),
        duration_ps - transfer_ps,
    )
    begins_ps, is_held = start_ps[node] + wait_ps, matching.meets[rows]
    # A rank that has left says nothing of when the meeting was, and keeps its own distance to it.
    begins_ps = np.where(
        is_held, begins_ps, max_by(collective, begins_ps, matching.count, 0)[collective]
    )
    return Meetings(collective, node, node, begins_ps, wait_ps, is_held, node, wait_ps)


def in_pools(work: Work, matching: Matching) -> Array:
    """The parts that a pool of threads runs for other hosts. A host's last device speaks for it."""
    parts = matching.parts
    rows = np.flatnonzero(matching.spans_hosts & matching.meets & ~parts["on_device"])
    rows = rows[~np.isin(parts["event"][rows], work.thread_collectives)]
    own = codes(matching.collective[rows], parts["host"][rows])
    result: Array = rows[best_by(own, -matching.wait_ps[rows], int(own.max(initial=-1)) + 1)]
    return result


def cuts(matching: Matching, rows: Array, host: int) -> Array:
    """Where a pool's busy time must be cut, so that waiting has stretches of its own."""
    rows = rows[matching.parts["host"][rows] == host]
    return appended(matching.start_ps[rows], matching.start_ps[rows] + matching.wait_ps[rows])


def on_pools(
    work: Work, matching: Matching, rows: Array, pools: Mapping[int, tuple[Queue, int, Array]]
) -> Meetings:
    """`pools` gives, by host, the pool's queue, its first node and its ops."""
    found = Meetings()
    for host, (queue, first_node, ops) in pools.items():
        own = rows[matching.parts["host"][rows] == host]
        own = own[np.isin(matching.parts["event"][own], ops)]
        start_ps, wait_ps = matching.start_ps[own], matching.wait_ps[own]
        first, node = (
            np.searchsorted(queue.start_ps, ps, "right") - 1
            for ps in (start_ps, start_ps + wait_ps)
        )
        if not len(own) or (first < 0).any():
            continue
        compiled = work.modules.events.among(ops)
        others = Intervals.of(work.trace, excluding(compiled, matching.parts["event"]))
        idle = Intervals.union(start_ps, start_ps + wait_ps) - others
        waiting = np.unique(ranges(first, node - first))
        found = found.plus(
            Meetings(
                matching.collective[own],
                first_node + first,
                first_node + node,
                start_ps + wait_ps,
                wait_ps,
                np.ones(len(own), bool),
                first_node + waiting,
                idle.within(queue.start_ps[waiting], queue.end_ps[waiting]),
            )
        )
    return found
