"""Parents, depths and self times, from events ordered by start, longer first.

An event's parent is the innermost earlier event of its group that contains it, bounds included.
"""

from __future__ import annotations

from bisect import bisect_right

import numpy as np

from .arrays import Array, appended, run_starts, running_max, sum_by

_NEVER = np.iinfo(np.int64).max


def parents(group: Array, end_ps: Array, can_hold: Array) -> Array:
    """Each event's parent, or -1. Groups are contiguous; only `can_hold` events are parents."""
    holders = np.flatnonzero(can_hold)
    # An earlier event never starts later, so the parent is the nearest one that ends no sooner.
    # The extra last entry is what -1 points at: it contains everything.
    reach = appended(end_ps[holders], _NEVER)
    above = np.arange(-1, len(holders) - 1)
    above[run_starts(group[holders])] = -1
    # What outlasts all before it has no parent, which spares a climb past every earlier root.
    above[1:][reach[1:-1] > np.maximum.accumulate(reach[:-2])] = -1
    guess = np.cumsum(can_hold) - 1
    others = np.flatnonzero(~can_hold)
    guess = guess[others]
    guess[appended(group[holders], -1)[guess] != group[others]] = -1
    if not (
        _climb(above, reach[:-1], above, reach) and _climb(guess, end_ps[others], above, reach)
    ):
        return _parents_by_stack(group, end_ps, can_hold)
    ids = appended(holders, -1).astype(np.int32)
    parent = np.empty(len(group), np.int32)
    parent[holders], parent[others] = ids[above], ids[guess]
    return parent


def latest_running(start_ps: Array, end_ps: Array, time_ps: Array) -> Array:
    """For each moment, the last of the spans that runs then, or -1. They may overlap in any way."""
    order = np.argsort(appended(start_ps, time_ps), kind="stable")
    is_span = order < len(start_ps)
    parent = parents(np.zeros(len(order), bool), appended(end_ps, time_ps + 1)[order], is_span)
    found = np.empty(len(time_ps), np.int64)
    found[order[~is_span] - len(start_ps)] = appended(order, -1)[parent[~is_span]]
    return found


def _climb(guess: Array, end_ps: Array, above: Array, reach: Array) -> bool:
    """Move each guess up until it contains its event. Gives up if that grows past linear work."""
    open_ = np.flatnonzero(reach[guess] < end_ps)
    budget = 48 * len(guess) + 10_000
    while len(open_) and budget > 0:
        budget -= len(open_) + 100
        guess[open_] = higher = above[guess[open_]]
        open_ = open_[reach[higher] < end_ps[open_]]
    return not len(open_)


def _parents_by_stack(group: Array, end_ps: Array, can_hold: Array) -> Array:
    """Linear whatever the shape: for many events that follow a very deep nest."""
    parent, ends = [], end_ps.tolist()
    stack: list[int] = []
    rows = zip(run_starts(group).tolist(), can_hold.tolist(), strict=True)
    for event, (is_first, holds) in enumerate(rows):
        if is_first:
            stack.clear()
        # Ends never rise along the stack, so the container is found by bisection.
        kept = bisect_right(stack, -ends[event], key=lambda held: -ends[held])
        parent.append(stack[kept - 1] if kept else -1)
        if holds:
            stack[kept:] = [event]
    return np.array(parent, np.int32)


def depths(parent: Array) -> Array:
    depth = appended(parent >= 0, False).astype(np.int32)
    above = appended(parent, np.int32(-1))
    open_ = np.flatnonzero(above.take(parent) >= 0)
    while len(open_):
        next_ = above[open_]
        depth[open_] += depth[next_]
        above[open_] = next_ = above[next_]
        open_ = open_[next_ >= 0]
    return depth[:-1]


def siblings(ids: Array, track: Array, parent: Array) -> tuple[Array, Array]:
    """Reorder `ids` so that siblings follow each other, and mark the first of each set."""
    above = parent[ids]
    key = np.where(above >= 0, above, -1 - track[ids].astype(np.int32))
    order = np.argsort(key, kind="stable")
    return ids[order], run_starts(key[order])


def self_times(
    track: Array, start_ps: Array, duration_ps: Array, parent: Array
) -> tuple[Array, Array]:
    """Each duration less the union of its children; and the siblings that overlap, as two rows."""
    spans, first = siblings(np.flatnonzero(duration_ps), track, parent)
    start, covered = start_ps[spans], duration_ps[spans]
    end = start + covered
    overlapping = np.empty((2, 0), np.int64)
    if ((start[1:] < end[:-1]) & ~first[1:]).any():
        latest_end = running_max(end, first)
        covered_until = np.where(first, start, np.roll(latest_end, 1))
        covered = np.maximum(end - np.maximum(start, covered_until), 0)
        later = np.flatnonzero(start < covered_until)
        ends_latest = np.flatnonzero(end == latest_end)
        earlier = ends_latest[np.searchsorted(ends_latest, later) - 1]
        overlapping = spans[np.stack([earlier, later])]
    # Roots add to the extra last entry.
    return duration_ps - sum_by(parent[spans], covered, len(parent) + 1)[:-1], overlapping
