"""When each node of a graph of lanes ends, given what each takes.

Alone, a lane's ends are the running sum of its costs. An edge can only push the rest of its lane
later, by a delay that is a running maximum. So Python loops over few edges: those between the
nodes at which one lane's delay matters to another.
"""

from __future__ import annotations

import numpy as np

from ...trace.arrays import Array, appended, codes, first_rows, max_by, running_max

NO_EDGE = -(2**61)


class LongestPaths:
    def __init__(self, is_first: Array, source: Array, target: Array, time_ps: Array) -> None:
        """`is_first` marks each lane's first node. `time_ps` says roughly when each node ends."""
        self._is_first, self._source, self._target = is_first, source, target
        size = len(is_first)
        self._first = np.maximum.accumulate(np.where(is_first, np.arange(size), 0))
        # A source has the delay of the last node before it that an edge leads to.
        is_entered = is_first.copy()
        is_entered[target] = True
        entry = np.maximum.accumulate(np.where(is_entered, np.arange(size), 0))[source]
        needed = np.union1d(entry, np.flatnonzero(is_first))
        self._entry = np.searchsorted(needed, entry)
        reached = np.searchsorted(needed, target)
        self._matters = np.flatnonzero(
            appended(self._first[needed], -1)[reached] == self._first[target]
        )
        follows = np.flatnonzero(~is_first[needed])
        tail = appended(self._entry[self._matters], follows - 1)
        head = appended(reached[self._matters], follows)
        pair = codes(tail * len(needed) + head)
        self._pair, self._follows = pair[: len(self._matters)], pair[len(self._matters) :]
        tail, head = tail[first_rows(pair)], head[first_rows(pair)]
        self._order = np.argsort(_ranks(tail, head, time_ps[needed])[tail], kind="stable")
        self._tail, self._head = tail[self._order].tolist(), head[self._order].tolist()
        self._count = len(needed)

    def ends(self, cost_ps: Array, lag_ps: Array) -> Array:
        """Both run from end to end: `cost_ps` from the node before, `lag_ps` from a source."""
        total_ps = np.cumsum(cost_ps)
        alone_ps = total_ps - (total_ps - cost_ps)[self._first]
        push_ps = alone_ps[self._source] + lag_ps - alone_ps[self._target]
        weight_ps = max_by(self._pair, push_ps[self._matters], len(self._order), NO_EDGE)
        weight_ps[self._follows] = np.maximum(weight_ps[self._follows], 0)
        delay = [0] * self._count
        for tail, head, weight in zip(
            self._tail, self._head, weight_ps[self._order].tolist(), strict=True
        ):
            if (pushed := delay[tail] + weight) > delay[head]:
                delay[head] = pushed
        pushed_ps = np.array(delay, np.int64)[self._entry] + push_ps
        result: Array = alone_ps + running_max(
            max_by(self._target, pushed_ps, len(cost_ps), 0), self._is_first
        )
        return result


def _ranks(tail: Array, head: Array, time_ps: Array) -> Array:
    """A topological order. A circle, which skewed clocks can make, opens at its earliest node."""
    order = np.argsort(tail, kind="stable")
    heads, bounds = (
        head[order].tolist(),
        np.searchsorted(tail[order], np.arange(len(time_ps) + 1)).tolist(),
    )
    waiting = np.bincount(head[head != tail], minlength=len(time_ps)).tolist()
    rank, count = [-1] * len(time_ps), 0
    by_time = np.argsort(time_ps, kind="stable").tolist()
    for root in [*(node for node in by_time if not waiting[node]), *by_time]:
        ready = [root]
        while ready:
            if rank[node := ready.pop()] >= 0:
                continue
            rank[node], count = count, count + 1
            for after in heads[bounds[node] : bounds[node + 1]]:
                waiting[after] -= 1
                if not waiting[after]:
                    ready.append(after)
    return np.array(rank, np.int64)
