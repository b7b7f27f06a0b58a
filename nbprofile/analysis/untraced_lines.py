"""The lines that a long block ran outside its trace, which only its history holds."""

from __future__ import annotations

import pandas as pd

from ..attribution.code import source_code
from ..attribution.code.source_code import Source
from ..execution.history import History, lines_and_callee
from ..frameworks import python, recorders
from ..trace.frames import us
from ..trace.intervals import Intervals


def frame(history: History, covered: Intervals) -> pd.DataFrame:
    """A row for each line of each stack. `covered` is the time for which the trace has lines."""
    if not history.is_by_time:
        covered |= history.steps[history.is_traced]
    rows = []
    for stack, took_ps in history.lines_during(history.folds - covered).items():
        names, callee = lines_and_callee(stack)
        # Starting and collecting a trace lie outside it, and are no work of the job's.
        if any(name.startswith(recorders.OWN_CALLEE) for _, name in stack):
            continue
        found = [source_code.locate(python.parse_line(each, history.source)) for each in names]
        # A recursion passes through a line several times.
        for place, source in {each.place: each for each in found}.items():
            own_ps = took_ps * (place == found[-1].place)
            rows.append((place, *source, us(own_ps), us(took_ps), callee))
    return pd.DataFrame(rows, columns=["place", *Source._fields, "self_us", "total_us", "callee"])
