"""All that is needed of one host to compare it with the others, small enough to send."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...execution.collectives.matching import Matching
from ...execution.collectives.parts import PART, Rank
from ...execution.graph.queues import PAUSE_PS
from ...execution.model import Execution
from ...execution.work import Kind
from ...trace.arrays import Array, appended, groups
from ...trace.intervals import Intervals
from ...trace.model import MAX_TIME_PS
from ..parts import Parts

# The last ones tie the hosts' steps together as well as all would, and they show a hang.
_MOST_PARTS = 600


class Timing(NamedTuple):
    """A host's steps. The arrays have an entry for each."""

    number: Array
    steps: Intervals
    is_counted: Array
    own_ps: Array
    """With a row for each device that communicates: the time that it spends on no collective."""
    input_ps: Array
    compute_ps: Array
    collective_ps: Array
    has_device: bool
    is_whole_run: bool


class Record(NamedTuple):
    rank: Rank
    origin_ps: int
    parts: Array
    timing: Timing


def by_device(execution: Execution, host: int) -> Iterator[tuple[Array, Intervals]]:
    """For each of a host's devices that communicate, its parts and the compute that hides them."""
    parts, work = execution.collectives.parts, execution.work
    rows, compute = execution.collectives.rows_of(host), work.of_kind(Kind.compute, host)
    # A thread's collectives serve all of the host's devices.
    device = np.where(parts["on_device"][rows], parts["device"][rows], -1)
    shared = rows[device < 0]
    for _, at in groups(device[device >= 0]):
        own = rows[device >= 0][at]
        yield appended(own, shared), work.seen_from(parts["event"][own], compute)
    if len(shared) == len(rows) > 0:
        waiting = Intervals() if work.has_device(host) else execution.waits.for_collectives(host)
        yield shared, work.seen_from(None, compute) - waiting


def timing(execution: Execution, host: int, parts: Parts) -> Timing:
    matching, steps = execution.collectives, execution.host_steps[host]
    bounds, own_ps = Intervals(steps.start_ps, steps.end_ps), []
    for rows, cover in by_device(execution, host):
        if steps.is_whole_run:
            # Recordings begin and end apart, but the ranks leave their collectives together.
            ends_ps = matching.end_ps[rows]
            bounds = Intervals(ends_ps.min(keepdims=True), ends_ps.max(keepdims=True))
        exposed = Intervals.union(matching.start_ps[rows], matching.end_ps[rows]) - cover
        own_ps.append(bounds.length_ps - exposed.within(bounds.start_ps, bounds.end_ps))
    has_device = execution.work.has_device(host)
    if own_ps and has_device and not steps.is_whole_run:
        # A device's waiting costs nothing while its host could not have gone faster anyway.
        launching = _launching(execution, host).within(steps.marks.start_ps, steps.marks.end_ps)
        own_ps = [np.maximum(each, np.minimum(launching, bounds.length_ps)) for each in own_ps]
    return Timing(
        steps.marks.number,
        bounds,
        steps.is_counted,
        np.array(own_ps, np.int64).reshape(len(own_ps), len(bounds)),
        parts["input"],
        parts["compute"],
        parts["collective"],
        has_device,
        steps.is_whole_run,
    )


def _launching(execution: Execution, host: int) -> Intervals:
    trace = execution.trace
    ops = execution.threads.on_driving(execution.work.host_ops, host)
    busy = Intervals.union(trace.start_ps[ops], trace.end_ps(ops), PAUSE_PS)
    return busy - execution.waits.blocking(host)


def of_host(execution: Execution, host: int, step_parts: Parts) -> Record:
    matching = execution.collectives
    rows = matching.rows_of(host)[-_MOST_PARTS:]
    parts = matching.parts[rows]
    parts["start_ps"], parts["end_ps"] = matching.start_ps[rows], matching.end_ps[rows]
    return Record(
        matching.ranks[host], execution.trace.origin_ps, parts, timing(execution, host, step_parts)
    )


def join(records: list[Record]) -> tuple[Matching, list[Timing]]:
    """Hosts that were read apart, on one clock."""
    origin_ps = min(each.origin_ps for each in records)
    shift_ps = np.array([min(each.origin_ps - origin_ps, MAX_TIME_PS) for each in records])
    shift_ps *= shift_ps.max() < MAX_TIME_PS
    parts = np.concatenate([each.parts for each in records], dtype=PART)
    parts["host"] = np.repeat(np.arange(len(records)), [len(each.parts) for each in records])
    for key in ("start_ps", "end_ps"):
        parts[key] += shift_ps[parts["host"]]
    matching = Matching(parts, [each.rank for each in records])
    return matching, [
        own._replace(steps=Intervals(own.steps.start_ps + ps, own.steps.end_ps + ps))
        for own, ps in zip((e.timing for e in records), shift_ps - matching.offset_ps, strict=True)
    ]
