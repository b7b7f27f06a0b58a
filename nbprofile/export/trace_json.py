"""A trace as Trace Event JSON."""

from __future__ import annotations

import gzip
import os
import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from ..analysis.spans import asynchronous
from ..frameworks.recorders import RECORDING
from ..sources.stores import Address
from ..trace.arrays import Array, Interner, appended, first_rows, ints
from ..trace.frames import us
from ..trace.model import Links, Trace
from ..trace.progress import progress
from .target import address_of, replacing
from .trace_event import Event

_BATCH_EVENTS = 20_000
# Perfetto counts in nanoseconds.
_TICK_PS = 1000


def write(trace: Trace, links: list[Links], path: str | os.PathLike[str]) -> None:
    """Compressed if `path` ends in .gz."""
    writer = _Writer(trace)
    is_packed = Address.of(address_of(path)).path.endswith(".gz")
    with (
        replacing(path) as draft,
        gzip.open(draft, "wb", compresslevel=3) if is_packed else open(draft, "wb") as file,
        progress("Writing the trace"),
    ):
        file.write(msgspec.json.encode(writer.header())[:-1] + b',"traceEvents":[\n')
        for number, batch in enumerate(filter(None, writer.batches(links))):
            file.write((b",\n" if number else b"") + msgspec.json.encode(batch)[1:-1])
        file.write(b"\n]}\n")


def _batched(size: int) -> Iterator[slice]:
    return (slice(first, first + _BATCH_EVENTS) for first in range(0, size, _BATCH_EVENTS))


class _Writer:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._processes = Interner[tuple[str, str]]()
        # From 1, because Perfetto takes 0 for the idle task.
        self._pid = ints([1 + self._processes[each.host, each.process] for each in trace.tracks])
        self._counter_pids = [1 + self._processes[c.host, c.process] for c in trace.counters]
        # Past the pids, because a thread that has a process's number is taken for its main one.
        self._tid = np.arange(len(trace.tracks)) + len(self._processes) + 1
        self._names = np.array(trace.names, object)
        self._categories = np.array(trace.categories, object)
        self._async, self._roots = asynchronous(trace)
        self._is_async = np.zeros(len(trace), bool)
        self._is_async[self._async] = True
        # Counters can begin before the first event, and Perfetto drops negative times.
        self._zero_ps = min([0, *(int(counter.time_ps[0]) for counter in trace.counters)])

    def header(self) -> dict[str, Any]:
        base_ns = max(0, (self._trace.origin_ps + self._zero_ps) // 1000)
        header: dict[str, Any] = {"displayTimeUnit": "ns", "baseTimeNanoseconds": base_ns}
        if rank := re.fullmatch(r"rank (\d+)", ",".join(self._trace.hosts)):
            header["distributedInfo"] = {"rank": int(rank[1])}
        return header

    def batches(self, links: list[Links]) -> Iterator[list[Event]]:
        yield list(self._metadata())
        trace = self._trace
        # Perfetto rounds a start and a duration apart, and drops what then overlaps. Rounding both
        # ends keeps them in order, but only a track on which everything nests can be written so.
        is_fine = np.zeros(len(trace.tracks), bool)
        is_fine[trace.track[(trace.start_ps % _TICK_PS | trace.duration_ps % _TICK_PS) > 0]] = True
        is_fine[list(trace.crossed_tracks)] = False
        by_ends = is_fine[trace.track] & (trace.duration_ps >= _TICK_PS)
        yield from self._complete(np.flatnonzero(~self._is_async & ~by_ends))
        yield from self._pairs(np.flatnonzero(~self._is_async & by_ends), "BEi")
        yield from self._pairs(self._async, "ben", self._roots + 1)
        yield from self._counters()
        yield from self._flows(links)

    def _metadata(self) -> Iterator[Event]:
        several = len(self._trace.hosts) > 1
        windows, properties = dict(self._trace.windows), dict(self._trace.properties)
        for pid, (host, process) in enumerate(self._processes, 1):
            # Viewers show only the name, and pass over the other arguments.
            args: dict[str, Any] = {"name": process}
            if several:
                args = {"name": f"{host}: {process}", "host": host}
            if host in windows:
                args["windows"] = us(windows.pop(host) - self._zero_ps).tolist()
            if (host, RECORDING) in properties:
                args["recording"] = properties.pop((host, RECORDING))
            yield Event("M", "process_name", "", pid, 0, 0, args=args)
        threads = zip(self._trace.tracks, self._pid.tolist(), self._tid.tolist(), strict=True)
        for track, pid, tid in threads:
            args = {"name": track.name, "kind": track.kind}
            yield Event("M", "thread_name", "", pid, tid, 0, args=args)

    def _records(self, phase: Any, ids: Array, time_ps: Array, **more: Any) -> list[Event]:
        """Each of `phase` and `more` is a value for all records, or an array with one for each."""
        trace = self._trace
        columns = {
            "ph": phase,
            "name": self._names[trace.name[ids]],
            "cat": self._categories[trace.category[ids]],
            "pid": self._pid[trace.track[ids]],
            "tid": self._tid[trace.track[ids]],
            "ts": us(time_ps - self._zero_ps),
        } | more
        fields = map(columns.get, Event.__struct_fields__)
        lists = (each.tolist() if isinstance(each, np.ndarray) else repeat(each) for each in fields)
        return list(map(Event, *lists))

    def _args(self, ids: Array) -> Array:
        found = self._trace.args.dicts(ids)
        return np.fromiter((args or None for args in found), object, len(found))

    def _complete(self, everything: Array) -> Iterator[list[Event]]:
        trace = self._trace
        for part in _batched(len(everything)):
            ids = everything[part]
            duration_us = us(trace.duration_ps[ids])
            yield self._records(
                "X", ids, trace.start_ps[ids], dur=duration_us, args=self._args(ids)
            )

    def _pairs(
        self, everything: Array, phases: str, family: Array | None = None
    ) -> Iterator[list[Event]]:
        """`phases` are those of a begin, an end and an instant."""
        trace, (begin, end, instant) = self._trace, list(phases)
        lasting = np.flatnonzero(trace.duration_ps[everything] > 0)[::-1]
        # Where times are equal the order of the records decides: ends first, innermost first.
        rows = np.concatenate([lasting, np.arange(len(everything))])
        ids, is_end = everything[rows], np.arange(len(rows)) < len(lasting)
        time_ps = np.where(is_end, trace.end_ps(ids), trace.start_ps[ids])
        phase = np.where(is_end, end, np.where(trace.duration_ps[ids] > 0, begin, instant))
        order = np.argsort(time_ps, kind="stable")
        for part in _batched(len(order)):
            at = order[part]
            args = np.full(len(at), None)
            args[~is_end[at]] = self._args(ids[at][~is_end[at]])
            id_ = None if family is None else family[rows[at]]
            yield self._records(phase[at], ids[at], time_ps[at], id=id_, args=args)

    def _counters(self) -> Iterator[list[Event]]:
        for counter, pid in zip(self._trace.counters, self._counter_pids, strict=True):
            for part in _batched(len(counter.value)):
                times_us = us(counter.time_ps[part] - self._zero_ps).tolist()
                yield [
                    Event("C", counter.name, "", pid, 0, time_us, args={"value": value})
                    for time_us, value in zip(times_us, counter.value[part].tolist(), strict=True)
                ]

    def _flows(self, links: list[Links]) -> Iterator[list[Event]]:
        anchor_ps = _anchors(self._trace) if links else ints()
        first_id = 1
        for each in links:
            # The format ties a flow to a place on a thread, which an async event does not have.
            tied = np.flatnonzero(~self._is_async[each.source] & ~self._is_async[each.target])
            for part in _batched(len(tied)):
                at = tied[part]
                shared = {"name": each.kind, "cat": each.kind, "id": first_id + at}
                source, target = each.source[at], each.target[at]
                yield self._records("s", source, anchor_ps[source], **shared)
                yield self._records("f", target, anchor_ps[target], bp="e", **shared)
            first_id += len(each.source)


def _anchors(trace: Trace) -> Array:
    """For each event, its first moment outside its children: a flow binds to what is innermost."""
    children = np.flatnonzero(trace.parent >= 0)
    children = children[np.argsort(trace.parent[children], kind="stable")]
    parent, start_ps = trace.parent[children], trace.start_ps[children]
    after_ps = trace.end_ps(children) + _TICK_PS
    is_last = appended(parent[1:] != parent[:-1], True)
    next_ps = np.where(is_last, trace.end_ps(parent), np.roll(start_ps, -1))
    is_covered = np.zeros(len(trace), bool)
    is_covered[parent[start_ps == trace.start_ps[parent]]] = True
    gaps = np.flatnonzero(is_covered[parent] & (after_ps < next_ps))
    gaps = gaps[first_rows(parent[gaps])]
    anchor_ps = trace.start_ps.copy()
    anchor_ps[parent[gaps]] = after_ps[gaps]
    return anchor_ps
