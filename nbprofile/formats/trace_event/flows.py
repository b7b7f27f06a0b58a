"""Flow events, tied to the events that they start from and lead to."""

from __future__ import annotations

import numpy as np

from ...trace.arrays import Array, codes, groups, ints, matches, run_starts
from ...trace.model import Links, Trace
from .hosts import Hosts
from .records import Records


def link(
    trace: Trace, records: Records, hosts: Hosts, rows: Array, time_ps: Array, event_record: Array
) -> list[Links]:
    """`rows` are the s, t and f records; `event_record` has each event's first record."""
    event = _bind(trace, records, rows, time_ps, event_record)
    identity = (labels.code[rows] for labels in (records.key, records.category, records.name))
    # Each rank numbers its flows by itself.
    flow = codes(*identity, hosts.of_records(records, rows))
    is_start, is_end = records.phase.among(["s"])[rows], records.phase.among(["f"])[rows]
    # An id can be used again, so a flow's points go by time. But where it is used only once the
    # start comes first regardless: a GPU's clock can lag the host's.
    is_reused = np.bincount(flow[is_start], minlength=len(flow))[flow] > 1
    order = np.lexsort(
        (is_end, ~is_start, time_ps, is_end & ~is_reused, ~is_start | is_reused, flow)
    )
    joins = ~run_starts(flow[order])[1:] & ~is_start[order][1:] & ~is_end[order][:-1]
    source, target = order[:-1][joins], order[1:][joins]
    bound = (event[source] >= 0) & (event[target] >= 0)
    trace.notices.add(
        "unattached_flows",
        int((~bound).sum()),
        "Flows start or end where there is no event, and were left out.",
    )
    source, target = source[bound], target[bound]
    links = [
        Links(records.category.texts[category] or "flow", event[source[at]], event[target[at]])
        for category, at in groups(records.category.code[rows[source]])
    ]
    return links + _carried(trace, records, event_record)


def _bind(trace: Trace, records: Records, rows: Array, time_ps: Array, record: Array) -> Array:
    """The innermost event around each point, or for an unbound end the next event to start."""
    threads = ints([i for i, track in enumerate(trace.tracks) if track.kind != "async"])
    sample = record[trace.track_bounds[threads]]
    thread, point = matches(
        [records.pid.code[sample], records.tid.code[sample]],
        [records.pid.code[rows], records.tid.code[rows]],
    )
    wants_next = records.phase.among(["f"])[rows] & ~records.binds_enclosing[rows]
    event = np.full(len(rows), -1)
    for track, at in groups(threads[thread]):
        first, stop = trace.track_bounds[track : track + 2]
        starts, points = trace.start_ps[first:stop], point[at]
        before = np.searchsorted(starts, time_ps[points], "right") - 1
        after = np.searchsorted(starts, time_ps[points], "left")
        found = np.where(wants_next[points], after, before)
        event[points] = np.where((found >= 0) & (found < len(starts)), first + found, -1)
    open_ = np.flatnonzero((event >= 0) & ~wants_next)
    while len(open_):
        ids, at_ps = event[open_], time_ps[open_]
        parent = trace.parent[ids]
        # With a coarse clock an instant can share the start of the span that was meant.
        is_bystander = (trace.duration_ps[ids] == 0) & (trace.start_ps[parent] == at_ps)
        climbs = (trace.end_ps(ids) < at_ps) | (is_bystander & (parent >= 0))
        event[open_[climbs]] = parent[climbs]
        open_ = open_[climbs & (parent >= 0)]
    return event


def _carried(trace: Trace, records: Records, event_record: Array) -> list[Links]:
    """Flows given as `bind_id` on the events themselves."""
    if not records.bound_flows:
        return []
    event_of = np.full(len(records.whole_us), -1)
    event_of[event_record] = np.arange(len(trace))
    points = [(int(event_of[each[0]]), *each[1:]) for each in records.bound_flows]
    points = [point for point in points if point[0] >= 0]
    latest: dict[tuple[str, str], int] = {}
    pairs = []
    for event, id_, is_in, is_out in sorted(points, key=lambda point: trace.start_ps[point[0]]):
        flow = trace.tracks[trace.track[event]].host, id_
        if is_in and flow in latest:
            pairs.append((latest[flow], event))
        if is_out:
            latest[flow] = event
    return [Links("flow", *ints(pairs).reshape(-1, 2).T)]
