"""How long each kind of span and each of its steps took."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..frameworks import xla
from ..trace.arrays import Array, codes, excluding, first_rows, ints, ranges, run_starts, sum_by
from ..trace.frames import us
from ..trace.model import Trace


def asynchronous(trace: Trace) -> tuple[Array, Array]:
    """The events that belong to no thread's stack, in order, and the outermost one around each."""
    ids = trace.on_tracks(lambda track: track.kind == "async")
    # XLA leaves its async events on their threads, marked with an argument.
    if trace.crossed_tracks and trace.args.may_have(xla.ASYNC_KEY):
        crossed = ints(sorted(trace.crossed_tracks))
        first = trace.track_bounds[crossed]
        near = ranges(first, trace.track_bounds[crossed + 1] - first)
        alone = excluding(near[trace.depth[near] == 0], trace.parent[near])
        ids = np.union1d(
            ids, alone[trace.args.get(alone, [xla.ASYNC_KEY])[xla.ASYNC_KEY].ints()[0] != 0]
        )
    is_root = trace.depth[ids] == 0
    return ids, np.where(is_root, ids, trace.ancestor(ids, ids[is_root]))


def table(trace: Trace) -> pd.DataFrame:
    """A row for each span, whose `step` is "", then one for each of its steps, as they first ran.

    The span with the most time comes first. `event` is the row's slowest occurrence.
    """
    ids, roots = asynchronous(trace)
    # What never takes any time is an instant, not a span.
    takes_time = np.isin(trace.name[roots], trace.name[roots[trace.duration_ps[roots] > 0]])
    ids, roots = ids[takes_time], roots[takes_time]
    by_time = np.lexsort((ids, trace.start_ps[ids]))
    ids, roots = ids[by_time], roots[by_time]
    span, step = trace.name[roots], np.where(ids == roots, -1, trace.name[ids])
    row, duration_ps = codes(span, step), trace.duration_ps[ids]
    span, step = span[first_rows(row)], step[first_rows(row)]

    by_duration = np.lexsort((duration_ps, row))
    first = np.flatnonzero(run_starts(row[by_duration]))
    count = np.bincount(row)
    sorted_us = us(duration_ps[by_duration])

    def quantile(share: float) -> Array:
        at = (count - 1) * share
        low, high = (sorted_us[first + edge(at).astype(np.int64)] for edge in (np.floor, np.ceil))
        return low + (high - low) * (at % 1)

    total_us = sum_by(row, us(duration_ps), len(count))
    names = np.array([*trace.names, ""], object)
    frame = pd.DataFrame(
        {
            "span": pd.Series(names[span], dtype=str),
            "step": pd.Series(names[step], dtype=str),
            "count": count,
            "median_us": quantile(0.5),
            "p95_us": quantile(0.95),
            "total_us": total_us,
            "event": ids[by_duration[first + count - 1]],
        }
    )
    span_us = sum_by(span, total_us * (step < 0), len(trace.names))[span]
    return frame.iloc[np.lexsort((step >= 0, span, -span_us))].reset_index(drop=True)
