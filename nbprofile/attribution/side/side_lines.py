"""The lines on which a loop does something other than run its model."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...frameworks import recorders
from ...frameworks.python import Function
from ...trace.arrays import Array, codes, groups, is_among
from ...trace.intervals import Intervals
from ..loop import Loop
from .line_times import LineTimes

# A line with this share of its time on the side is taken to be wholly there.
_PURE_SHARE = 0.9
# What holds this share of the steps' time only leads to the code that tells more.
_WHOLE_SHARE = 0.9
# Lines of one function that are at most this far apart may be one piece of code.
_NEIGHBOURING_LINES = 3
_ASSIGNED = re.compile(r"\s*(\w+) =")


def find(loop: Loop, times: LineTimes, side: Intervals, free: Intervals) -> Iterator[Array]:
    """The outermost lines or callees that lie on the `side`, in groups that one cure would take."""
    trace, ids = loop.trace, times.event
    is_line = is_among(ids, loop.execution.lines.event)
    site = codes(trace.name[trace.at_or_above(ids, ids[is_line])], trace.name[ids])
    side_ps, free_ps = (np.bincount(site, times.total_ps(each)) for each in (side, free))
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
    piece, last = np.arange(site.max(initial=-1) + 1), None
    described = (_described(loop, times, number, ids[at], side) for number, at in groups(site))
    for each in sorted(filter(None, described), key=lambda e: (e.line.file, e.line.line)):
        if last and last.leads_to(each):
            piece[each.site] = piece[last.site]
        last = each
    for _, at in groups(piece[site]):
        yield ids[at]


class _Line(NamedTuple):
    site: int
    line: Function
    package: str
    """That it spends most time in, or "" for plain Python."""
    is_occasional: bool

    def leads_to(self, other: _Line) -> bool:
        """As the lines of a loop in plain Python do, and those that draw one figure."""
        own, theirs = self.line, other.line
        is_near = own[:2] == theirs[:2] and theirs.line - own.line <= _NEIGHBOURING_LINES
        made = None if self.package else _ASSIGNED.match(own.text or "")
        feeds = made is not None and made[1] in re.findall(r"\w+", theirs.text or "")
        is_alike = self.package == other.package or feeds
        return is_near and is_alike and self.is_occasional == other.is_occasional


def _described(
    loop: Loop, times: LineTimes, site: int, ids: Array, side: Intervals
) -> _Line | None:
    """None for a callee, and for a line that calls another function of the user's."""
    trace, python, stretches = loop.trace, loop.execution.python, times.within(ids) & side
    if (line := python.function(int(ids[0]))) is None:
        return None
    inner = times.event[trace.ancestor(times.event, ids) >= 0]
    is_callee = trace.is_in(inner, [recorders.CALLEE])
    is_other = np.array([e.name != line.name and not e.is_anonymous for e in python.functions])
    in_others = times.within(inner[~is_callee & is_other[python.function_of(inner)]])
    if 2 * (in_others & stretches).total_ps > stretches.total_ps:
        return None
    calls = loop.owners.library_calls(ids, stretches)
    return _Line(site, line, calls.package(trace), loop.sampled_recurrence(stretches).is_occasional)
