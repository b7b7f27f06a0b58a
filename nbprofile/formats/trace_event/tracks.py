"""A track for each thread, and for async spans tracks of their own."""

from __future__ import annotations

import numpy as np

from ...frameworks.recorders import OF_WATCH
from ...frameworks.xla_categories import track_kind
from ...trace import limits
from ...trace.arrays import Array, codes, first_rows
from ...trace.build import tell_apart
from ...trace.model import Track, TrackKind
from .hosts import Hosts
from .metadata import Metadata
from .records import Records

# A host and a process name for each code of `Records.pid` that has events or counters.
Processes = dict[int, tuple[str, str]]


def processes(records: Records, rows: Array, hosts: Hosts, metadata: Metadata) -> Processes:
    used = np.flatnonzero(np.bincount(records.pid.code[rows])).tolist()
    host = hosts.of_process[used].tolist()
    names = metadata.processes([records.pid.texts[code] for code in used], host)
    return {code: (hosts.names[h], name) for code, h, name in zip(used, host, names, strict=True)}


def assign(
    records: Records,
    owner: Array,
    is_async: Array,
    is_gpu_work: Array,
    hosts: Hosts,
    metadata: Metadata,
    processes: Processes,
) -> tuple[list[Track], Array]:
    """The tracks, and each event's. `owner` is its record, or for an async event its root's."""
    if metadata.track_kinds:
        # A thread of a stated kind is a whole track, so its async events stay on it.
        is_async = is_async.copy()
        is_async[is_async] = ~_has_stated_kind(records, owner[is_async], metadata)
    lane = np.where(is_async, -1 - records.name.code[owner], records.tid.code[owner])
    track = codes(records.pid.code[owner].astype(np.int64) << 32 | lane.view(np.uint32))
    first = first_rows(track)
    limits.check("track count", len(first), limits.MAX_TRACKS)
    if len(hosts.names) > 1:
        by_host = np.argsort(hosts.of_records(records, owner[first]), kind="stable")
        first, track = first[by_host], np.argsort(by_host)[track]
    has_gpu_work = np.bincount(track[is_gpu_work], minlength=len(first)) > 0
    is_watch = _all_of_watch(records, owner, track, first)
    places, names, ids = [], [], []
    kinds: list[TrackKind] = []
    for event, on_gpu in zip(first.tolist(), has_gpu_work.tolist(), strict=True):
        row = owner[event]
        places.append(place := processes[records.pid.code[row]])
        if is_async[event]:
            names.append(records.name.at(row) or "async")
            kinds.append("async")
            ids.append("async")
        else:
            thread = records.pid.at(row), records.tid.at(row)
            names.append(metadata.thread(*thread))
            kind: TrackKind = "stream" if on_gpu else track_kind(place[1], names[-1])
            kind = "watch" if is_watch[track[event]] else kind
            kinds.append(metadata.track_kinds.get(thread, kind))
            ids.append(thread[1])
    rows = zip(places, tell_apart(names, places, ids), kinds, strict=True)
    return [Track(*place, name, kind) for place, name, kind in rows], track.astype(np.int32)


def _all_of_watch(records: Records, owner: Array, track: Array, first: Array) -> Array:
    """For each track, whether all its events have the categories of nbprofile's watch."""
    if set(OF_WATCH).isdisjoint(records.category.texts):
        return np.zeros(len(first), bool)
    return np.bincount(track[~records.category.among(OF_WATCH)[owner]], minlength=len(first)) == 0


def _has_stated_kind(records: Records, rows: Array, metadata: Metadata) -> Array:
    thread = codes(records.pid.code[rows], records.tid.code[rows])
    threads = [(records.pid.at(row), records.tid.at(row)) for row in rows[first_rows(thread)]]
    result: Array = np.array([each in metadata.track_kinds for each in threads], bool)[thread]
    return result
