"""The lines on which a loop does something other than run its model."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..frameworks import recorders
from ..trace.arrays import Array, codes, first_rows, groups, is_among, union
from ..trace.intervals import Intervals
from .loop import Loop

# Samples blur the edges of a line, so one with this share of its time on the side is wholly there.
_PURE_SHARE = 0.75
# What holds this share of the steps' time only leads to the code that tells more.
_WHOLE_SHARE = 0.9
# Lines of one function that are at most this far apart may be one piece of code.
_NEIGHBOURING_LINES = 3


def find(loop: Loop, side: Intervals, free: Intervals) -> Iterator[Array]:
    """The outermost lines or callees that lie on the `side`, in groups that one cure would take."""
    trace, lines = loop.trace, loop.execution.lines
    ids = lines.on_loop(union(lines.event, lines.callees), loop.host)
    is_line = is_among(ids, lines.event)
    site = codes(trace.name[trace.at_or_above(ids, lines.event)], trace.name[ids])
    side_ps, free_ps = (
        np.bincount(site, each.within(trace.start_ps[ids], trace.end_ps(ids)))
        for each in (side, free)
    )
    # A line leads to other lines, and a callee, such as a trainer's, to other callees too.
    leads_on = np.where(
        is_line,
        is_among(ids, trace.ancestor(ids[is_line], ids[is_line])),
        is_among(ids, trace.parent[ids]),
    )
    is_whole = (free_ps > _WHOLE_SHARE * free.total_ps) & (np.bincount(site, leads_on) > 0)
    is_pure = (side_ps > _PURE_SHARE * free_ps) & ~is_whole
    ids, site = ids[is_pure[site]], site[is_pure[site]]
    is_outer = trace.ancestor(ids, ids) < 0
    ids, site = ids[is_outer], codes(site[is_outer])
    for _, at in groups(_pieces(loop, ids, site, side)[site]):
        yield ids[at]


def _pieces(loop: Loop, ids: Array, site: Array, side: Intervals) -> Array:
    """A number for each site, shared with its neighbours if they do the same kind of thing.

    That is so for the lines of a loop in plain Python, and for those that draw one figure.
    """
    trace, python = loop.trace, loop.execution.python
    described = []
    for number, at in groups(site):
        function, stretches = python.function(int(ids[at[0]])), Intervals.of(trace, ids[at]) & side
        if function and (package := _main_package(loop, ids[at], stretches)) is not None:
            is_occasional = loop.recurrence(stretches).is_occasional
            described.append(
                ((function.file, function.name, is_occasional, package), function.line, number)
            )
    piece, last = np.arange(len(first_rows(site))), None
    for kind, line, number in sorted(described):
        if last and last[0] == kind and line - last[1] <= _NEIGHBOURING_LINES:
            piece[number] = piece[last[2]]
        last = kind, line, number
    return piece


def _main_package(loop: Loop, calls: Array, stretches: Intervals) -> str | None:
    """Empty for plain Python, and None for a line that calls a function of the user's."""
    trace, lines, python = loop.trace, loop.execution.lines, loop.execution.python
    ids = lines.on_loop(union(lines.event, lines.callees), loop.host)
    ids = ids[trace.ancestor(ids, calls) >= 0]
    function = python.function_of(ids)
    outer = python.functions[python.function_of(calls[:1])[0]]
    is_other = [each.name != outer.name and not each.is_anonymous for each in python.functions]
    is_callee = trace.is_in(ids, [recorders.CALLEE])
    in_others = Intervals.of(trace, ids[~is_callee & np.array(is_other)[function]])
    if 2 * (in_others & stretches).total_ps > stretches.total_ps:
        return None
    callees = trace.outermost(ids[is_callee])
    packages = np.array([name.partition(":")[0] for name in trace.names], object)[
        trace.name[callees]
    ]
    package = codes(packages)
    totals_ps = np.bincount(
        package, stretches.within(trace.start_ps[callees], trace.end_ps(callees)), 1
    )
    return (
        str(packages[package == totals_ps.argmax()][0])
        if 2 * totals_ps.max() > stretches.total_ps
        else ""
    )
