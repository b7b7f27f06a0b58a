"""Each rank's part in each collective: its size, its waiting, and the bandwidth that it reached."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..attribution.ranks.record import by_device
from ..execution.collectives.matching import Matching
from ..execution.model import Execution
from ..frameworks.hardware.collectives import Collective
from ..trace.arrays import Array, appended, groups, ints
from ..trace.frames import us

# nccl-tests' factors from bytes a second to bus bandwidth, as multiples of (n - 1) / n. The other
# kinds have a factor of 1.
_RING_FACTORS = {
    Collective.all_reduce: 2,
    Collective.all_gather: 1,
    Collective.reduce_scatter: 1,
    Collective.all_to_all: 1,
    Collective.gather: 1,
    Collective.scatter: 1,
}


def _sizes(matching: Matching, rows: Array) -> Array:
    return np.where(matching.group_size[rows] > 0, matching.group_size[rows], np.nan)


def total_bytes(matching: Matching, rows: Array) -> Array:
    """As nccl-tests count: the whole of what is gathered or scattered, not one rank's share."""
    parts = matching.parts[rows]
    result: Array = parts["bytes"] * np.where(parts["is_share"], _sizes(matching, rows), 1)
    return result


def bus_bytes(matching: Matching, rows: Array) -> Array:
    """What crosses each rank's link."""
    parts, size = matching.parts[rows], _sizes(matching, rows)
    ring = ints([_RING_FACTORS.get(kind, 0) for kind in Collective])[parts["kind"]]
    is_known = ~np.isin(parts["kind"], (Collective.other, Collective.barrier)) & ~parts["is_tail"]
    factor = np.where(ring > 0, ring * (size - 1) / size, 1)
    return np.where(is_known, total_bytes(matching, rows) * factor, np.nan)


def frame(execution: Execution) -> pd.DataFrame:
    """Indexed as the matching's parts, and ordered by collective."""
    matching, hosts = execution.collectives, execution.trace.hosts
    parts, duration_ps = matching.parts, matching.duration_ps
    hidden_ps, step = np.zeros(len(parts), np.int64), np.full(len(parts), -1)
    for host, at in groups(parts["host"]):
        for rows, cover in by_device(execution, host):
            hidden_ps[rows] = cover.within(matching.start_ps[rows], matching.end_ps[rows])
        if not (steps := execution.host_steps[host]).is_whole_run:
            step[at] = appended(steps.marks.number, -1)[steps.step_at(matching.start_ps[at])]
    wait_us = np.where(matching.is_matched, us(matching.wait_ps), np.nan)
    moving_s, every = (duration_ps - matching.wait_ps) / 1e12, np.arange(len(parts))
    return pd.DataFrame(
        {
            "collective": matching.collective,
            "host": pd.Series(np.array(hosts, object)[parts["host"]], dtype=str),
            "kind": pd.Series(np.array([k.name for k in Collective])[parts["kind"]], dtype=str),
            "group_size": _sizes(matching, every),
            "bytes": total_bytes(matching, every),
            "start_us": us(matching.start_ps),
            "duration_us": us(duration_ps),
            "wait_us": wait_us,
            "transfer_us": us(duration_ps) - wait_us,
            "exposed_us": us(duration_ps - hidden_ps),
            "bus_bytes_per_s": bus_bytes(matching, every)
            / np.where(moving_s > 0, moving_s, np.nan),
            "event": parts["event"],
            "step": step,
            "is_last": matching.is_matched & (matching.last == every),
        }
    ).sort_values("collective", kind="stable")
