"""The stretches in which a device has nothing to do, by what held it up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..execution.work import Activity
from ..trace.arrays import Array, groups, joined
from ..trace.frames import from_rows, us
from ..trace.intervals import Intervals
from ..trace.model import PS_PER_US, Links, Trace
from .input.verdict import HostInput

INPUT, COMPILING, SYNC = "Waiting for input", "Compiling", "After a synchronisation"
LAUNCHING, HOST, QUEUED = (
    "Waiting for the next launch",
    "Host busy with other work",
    "Work was already queued",
)
UNKNOWN = "Launch not recorded"
# A launch that comes later than this is late for some other reason than the cost of launching.
_LAUNCH_GAP_PS = 1000 * PS_PER_US
# A synchronisation that returns sooner than this had nothing to wait for.
_BLOCKED_PS = 20 * PS_PER_US


@dataclass(eq=False)
class Gaps:
    """One device's. `event` is the work that ends each gap, and each cause has its part of each."""

    host: int
    process: str
    start_ps: Array
    event: Array
    by_cause_ps: dict[str, Array]
    sync: Array
    """The synchronisation that returned within each gap, or -1."""
    work: Array


def analyse(activity: Activity, launches: Links, inputs: list[HostInput]) -> list[Gaps]:
    trace, work = activity.trace, activity.device_work
    if not len(work):
        return []
    launch = np.full(len(trace), -1, np.int32)
    launch[launches.target] = launches.source
    return [
        _on_device(activity, work[at], launch, inputs)
        for _, at in groups(trace.track_process[trace.track[work]])
    ]


def _on_device(activity: Activity, work: Array, launch: Array, inputs: list[HostInput]) -> Gaps:
    trace = activity.trace
    host, track = int(trace.host_of(work[:1])[0]), trace.tracks[trace.track[work[0]]]
    work = trace.in_time_order(work)
    busy = Intervals.of(trace, work)
    start_ps, end_ps = busy.end_ps[:-1], busy.start_ps[1:]
    event = work[np.searchsorted(trace.start_ps[work], end_ps)]

    waiting = Intervals.of(
        trace, joined([each.calls for each in inputs if each.host == track.host])
    )
    stalled = waiting | Intervals.of(trace, trace.on_host(activity.compilations, host))
    input_ps, stalled_ps = waiting.within(start_ps, end_ps), stalled.within(start_ps, end_ps)
    left_ps = end_ps - start_ps - stalled_ps

    # While the host was blocked it could have been queueing this work, but no more than that.
    syncs = trace.on_host(activity.syncs, host)
    syncs = syncs[trace.duration_ps[syncs] > _BLOCKED_PS]
    sync = np.full(len(event), -1)
    gap = np.searchsorted(end_ps, trace.end_ps(syncs))
    syncs, gap = syncs[gap < len(event)], gap[gap < len(event)]
    drained = (trace.end_ps(syncs) >= start_ps[gap] - _BLOCKED_PS) & (
        trace.start_ps[syncs] < start_ps[gap]
    )
    sync[gap[drained]] = syncs[drained]
    sync_ps = np.minimum(left_ps, trace.duration_ps[sync]) * (sync >= 0)
    left_ps -= sync_ps

    source = launch[event]
    is_late = (source >= 0) & (trace.end_ps(source) > start_ps)
    is_short = end_ps - start_ps < _LAUNCH_GAP_PS
    by_cause_ps = {
        INPUT: input_ps,
        COMPILING: stalled_ps - input_ps,
        SYNC: sync_ps,
        LAUNCHING: left_ps * (is_late & is_short),
        HOST: left_ps * (is_late & ~is_short),
        QUEUED: left_ps * ((source >= 0) & ~is_late),
        UNKNOWN: left_ps * (source < 0),
    }
    return Gaps(host, track.process, start_ps, event, by_cause_ps, sync, work)


def table(trace: Trace, devices: list[Gaps]) -> tuple[pd.DataFrame, list[Array]]:
    """A row for each device and cause, and for each row the work that ended its gaps."""
    found = [
        (each, cause, ps) for each in devices for cause, ps in each.by_cause_ps.items() if ps.any()
    ]
    found.sort(key=lambda item: -item[2].sum())
    rows = [
        (
            cause,
            f"{trace.hosts[each.host]} {each.process}" if len(trace.hosts) > 1 else each.process,
            ps.sum() / (trace.end_ps(each.work).max() - trace.start_ps[each.work[0]]),
            us(ps.sum()),
            np.count_nonzero(ps),
            us(ps.max()),
            each.event[ps.argmax()],
            {
                "window": [
                    us(each.start_ps[ps.argmax()]),
                    us(trace.start_ps[each.event[ps.argmax()]]),
                ]
            },
        )
        for each, cause, ps in found
    ]
    columns = {"cause": str, "device": str, "share": float, "idle_us": float, "gaps": np.int64}
    frame = from_rows(rows, columns | {"longest_us": float, "event": np.int64, "go": object})
    return frame, [each.event[ps > 0] for each, _, ps in found]
