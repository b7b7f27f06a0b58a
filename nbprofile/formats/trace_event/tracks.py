"""Naming processes and threads from metadata, and placing async spans on tracks of their own."""

from __future__ import annotations

from typing import get_args

import numpy as np

from ...frameworks.xla_categories import track_kind
from ...trace import limits
from ...trace.arrays import Array, codes, first_rows, run_starts, running_max
from ...trace.build import tell_apart
from ...trace.model import Track, TrackKind
from .records import Records


class Names:
    """What the metadata records call each process and thread."""

    def __init__(self, records: Records) -> None:
        self._said: dict[tuple[str, str, str], str] = {}
        # An export says what kind of track each thread is, by pid and tid code.
        self.stated_kinds: dict[int, TrackKind] = {}
        kinds = {"process_name": "name", "process_labels": "labels", "thread_name": "name"}
        rows = np.flatnonzero(records.phase.among(["M"]) & records.name.among(list(kinds)))
        for row, args in zip(rows.tolist(), records.args.dicts(rows), strict=True):
            kind = records.name.at(row)
            tid = records.tid.at(row) if kind == "thread_name" else ""
            if kind == "thread_name" and args.get("kind") in get_args(TrackKind):
                thread = int(records.pid.code[row]) << 32 | int(records.tid.code[row])
                self.stated_kinds[thread] = args["kind"]
            if value := args.get(kinds[kind]):
                self._said[kind, records.pid.at(row), tid] = str(value).strip()

    def processes(self, pids: list[str]) -> dict[str, str]:
        """A distinct name for each pid: PyTorch calls the host and every GPU "python"."""
        pids = list(dict.fromkeys(pids))
        names = [self._said.get(("process_name", p, "")) or _plain("process", p) for p in pids]
        labels = [self._said.get(("process_labels", pid, ""), pid) for pid in pids]
        scopes = [None] * len(pids)
        distinct = tell_apart(tell_apart(names, scopes, labels), scopes, pids)
        return dict(zip(pids, distinct, strict=True))

    def thread(self, pid: str, tid: str) -> str:
        return self._said.get(("thread_name", pid, tid)) or _plain("thread", tid)


def _plain(noun: str, id_: str) -> str:
    return f"{noun} {id_}".strip() if not id_ or id_.lstrip("-").isdigit() else id_


def async_roots(family: Array, start_ps: Array, duration_ps: Array) -> Array:
    """For each async event, the position of the outermost one around it, or its own."""
    order = np.lexsort((-duration_ps, start_ps, family))
    first, end_ps = run_starts(family[order]), (start_ps + duration_ps)[order]
    is_root = first | (end_ps > np.roll(running_max(end_ps, first), 1))
    roots = np.empty(len(order), np.int64)
    roots[order] = order[is_root][np.cumsum(is_root) - 1]
    return roots


def assign(
    records: Records,
    owner: Array,
    is_async: Array,
    is_gpu_work: Array,
    host: str,
    names: Names,
    processes: dict[str, str],
) -> tuple[list[Track], Array]:
    """The tracks, and each event's. `owner` is its record, or for an async event its root's."""
    pid = records.pid.code[owner].astype(np.int64)
    thread = pid << 32 | records.tid.code[owner]
    if names.stated_kinds:
        # Such a thread is a whole track, so its async events stay on it.
        is_async = is_async & ~np.isin(thread, list(names.stated_kinds))
    lane = np.where(is_async, -1 - records.name.code[owner], records.tid.code[owner])
    track = codes(pid << 32 | lane.view(np.uint32))
    first = first_rows(track)
    limits.check("track count", len(first), limits.MAX_TRACKS)
    has_gpu_work = np.bincount(track[is_gpu_work], minlength=len(first)) > 0
    found: list[tuple[str, str, TrackKind]] = []
    ids = []
    for event, on_gpu in zip(first.tolist(), has_gpu_work.tolist(), strict=True):
        row = owner[event]
        process = processes[records.pid.at(row)]
        if is_async[event]:
            found.append((process, records.name.at(row) or "async", "async"))
            ids.append("async")
        else:
            name = names.thread(records.pid.at(row), records.tid.at(row))
            kind: TrackKind = "stream" if on_gpu else track_kind(process, name)
            found.append((process, name, names.stated_kinds.get(int(thread[event]), kind)))
            ids.append(records.tid.at(row))
    distinct = tell_apart([name for _, name, _ in found], [process for process, *_ in found], ids)
    tracks = [
        Track(host, p, name, kind) for (p, _, kind), name in zip(found, distinct, strict=True)
    ]
    return tracks, track.astype(np.int32)
