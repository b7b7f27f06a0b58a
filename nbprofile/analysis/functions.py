"""Time by Python function."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..attribution.code import source_code
from ..attribution.model import Attribution
from ..frameworks import notebook
from ..trace.arrays import best_by, groups, position, sum_by
from ..trace.frames import us


def table(attribution: Attribution) -> pd.DataFrame:
    """Indexed as `execution.python.functions`. Self time leaves out callees, but not ops."""
    execution = attribution.execution
    trace, python = execution.trace, execution.python
    calls, size = python.event, python.traced_count
    functions, cells = python.functions[:size], notebook.stored(trace)
    function, duration_ps = python.function_of(calls), trace.duration_ps[calls]
    caller = position(calls, trace.ancestor(calls, calls))
    self_ps = np.maximum(duration_ps - sum_by(caller, duration_ps, len(calls) + 1)[:-1], 0)
    critical_ps = np.zeros(len(calls), np.int64)
    for host, at in groups(trace.host_of(calls)):
        at = at[np.isin(trace.track[calls[at]], execution.threads.driving(host))]
        ledger = attribution.ledgers[host]
        on_path = ledger.stretches(ledger.on_loop(host))
        critical_ps[at] = on_path.within(trace.start_ps[calls[at]], trace.end_ps(calls[at]))
    counts = ~python.is_recursive(calls)
    longest = calls[best_by(function, duration_ps, size)]
    frame = pd.DataFrame(
        {
            "function": pd.Series([each.name for each in functions], dtype=str),
            "file": pd.Series(
                [source_code.shown_file(each, cells) for each in functions], dtype=str
            ),
            "line": np.array([source_code.shown_line(each, cells) for each in functions], np.int64),
            "is_user_code": attribution.owners.is_user_code(longest),
            "calls": np.bincount(function, minlength=size),
            "total_us": us(sum_by(function, duration_ps * counts, size)),
            "self_us": us(sum_by(function, self_ps, size)),
            "critical_us": us(sum_by(function, critical_ps * counts, size)),
            "event": longest,
        }
    )
    return frame.sort_values("total_us", ascending=False, kind="stable")
