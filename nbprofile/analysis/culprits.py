"""Which of the user's functions explains some time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..execution.python_calls import PythonCalls
from ..trace.arrays import Array
from ..trace.intervals import Intervals
from ..trace.model import Trace

# A callee that explains this much of what its caller does is the better answer.
_MOST = 0.6


class Culprit(NamedTuple):
    calls: Array
    longest: int
    share: float
    """Of the time to be explained."""


def innermost(trace: Trace, python: PythonCalls, calls: Array, during: Intervals) -> Culprit | None:
    """Among `calls`, the deepest function that explains most of what any of them does."""
    spent_ps = during.within(trace.start_ps[calls], trace.end_ps(calls))
    calls, spent_ps = calls[spent_ps > 0], spent_ps[spent_ps > 0]
    if not len(calls):
        return None
    function = python.function_of(calls)
    totals_ps = np.bincount(function, spent_ps * ~python.is_recursive(calls))
    depths = np.bincount(function, trace.depth[calls] * (spent_ps / totals_ps[function]))
    chosen = np.argmax(np.where(totals_ps >= _MOST * totals_ps.max(), depths, -1))
    own = function == chosen
    share = (Intervals.of(trace, calls[own]) & during).total_ps / max(during.total_ps, 1)
    return Culprit(calls[own], int(calls[own][spent_ps[own].argmax()]), share)
