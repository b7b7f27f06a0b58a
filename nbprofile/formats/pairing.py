"""Matching begins with ends, for formats that record the two apart."""

from __future__ import annotations

import numpy as np

from ..trace.arrays import Array, appended, groups, run_starts, running_max
from ..trace.notices import Notices

NO_NAME = -1


def pair(scope: Array, time_ps: Array, is_begin: Array, name: Array, notices: Notices) -> Array:
    """For each begin, the position of its end, or -1.

    An end closes the innermost open begin of its scope; one with a name, the innermost of that
    name. Records may come in any order; those of equal time keep theirs.
    """
    order = np.lexsort((time_ps, scope))
    scope, time_ps, is_begin, name = scope[order], time_ps[order], is_begin[order], name[order]
    step = np.where(is_begin, 1, -1)
    level = np.cumsum(step)
    first = run_starts(scope)
    level -= (level - step)[first][np.cumsum(first) - 1]
    # Within a scope, the begins and ends of one level take turns.
    rung = level + ~is_begin
    by_rung = np.lexsort((rung, scope))
    begin, end = by_rung[:-1], by_rung[1:]
    paired = is_begin[begin] & ~is_begin[end] & (scope[begin] == scope[end])
    paired &= rung[begin] == rung[end]
    begin, end = begin[paired], end[paired]
    closer = np.full(len(order), -1)
    closer[begin] = end
    misnamed = (name[end] != NO_NAME) & (name[end] != name[begin])
    troubled = np.flatnonzero(
        np.isin(scope, np.concatenate([scope[level < 0], scope[end[misnamed]]]))
    )
    for _, at in groups(scope[troubled]):
        rows = troubled[at]
        found = _pair_by_name(time_ps[rows].tolist(), is_begin[rows].tolist(), name[rows].tolist())
        closer[rows] = appended(rows, -1)[found]
    closed = int((closer >= 0).sum())
    notices.add(
        "unfinished_events",
        int(is_begin.sum()) - closed,
        "Events began but had not ended when the trace did. They run to its end.",
    )
    notices.add(
        "unmatched_ends",
        int((~is_begin).sum()) - closed,
        "Ends have no beginning, which probably came before the trace did. They were left out.",
    )
    result = np.empty(len(order), np.int64)
    result[order] = appended(order, -1)[closer]
    return result


def async_roots(family: Array, start_ps: Array, duration_ps: Array) -> Array:
    """For each async event, the position of the outermost one around it, or its own."""
    order = np.lexsort((-duration_ps, start_ps, family))
    first, end_ps = run_starts(family[order]), (start_ps + duration_ps)[order]
    is_root = first | (end_ps > np.roll(running_max(end_ps, first), 1))
    roots = np.empty(len(order), np.int64)
    roots[order] = order[is_root][np.cumsum(is_root) - 1]
    return roots


def _pair_by_name(times: list[int], begins: list[bool], names: list[int]) -> list[int]:
    closer = [-1] * len(times)
    stack: list[int] = []
    open_by_name: dict[int, list[int]] = {}
    # A zero-length event can be written end first.
    begun = {(times[i], names[i]): i for i, is_begin in enumerate(begins) if is_begin}
    spare_ends = begins.count(False) - begins.count(True)

    def innermost(candidates: list[int]) -> int | None:
        while candidates and closer[candidates[-1]] >= 0:
            candidates.pop()
        return candidates[-1] if candidates else None

    for i, name in enumerate(names):
        if begins[i]:
            stack.append(i)
            open_by_name.setdefault(name, []).append(i)
            continue
        begin = innermost(stack if name == NO_NAME else open_by_name.get(name, []))
        if begin is None and closer[twin := begun.get((times[i], name), i)] < 0 and twin > i:
            begin = twin
        # Some writers name ends freely. Unless there are ends to spare, this is such a one.
        if begin is None and spare_ends <= 0 and name not in open_by_name:
            begin = innermost(stack)
        if begin is None:
            spare_ends -= 1
        else:
            closer[begin] = i
    return closer
