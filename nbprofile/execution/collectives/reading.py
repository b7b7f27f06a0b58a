"""From a trace's events to the parts of collectives."""

from __future__ import annotations

from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from ...frameworks import NAMES, rank_marks, recorders, xla
from ...frameworks.hardware import collectives as names
from ...frameworks.hardware.collectives import Collective
from ...hlo.collectives import exchange
from ...hlo.events import split_name
from ...trace.arrays import Array, appended, codes, first_rows, groups, position, union
from ...trace.model import Trace
from ..steps.marks import StepFinder
from ..threads import Threads
from ..work import Kind, Work
from .parts import IS_POINT_TO_POINT, PART, Rank

_GATHERS = (Collective.all_gather, Collective.gather)


def ranks(trace: Trace) -> list[Rank]:
    jobs = (names.job_of(trace.properties.get((host, names.JOB), {})) for host in trace.hosts)
    return [
        Rank(rank_marks.rank_of(host), *job, recorders.is_cut(trace))
        for host, job in zip(trace.hosts, jobs, strict=True)
    ]


def events(work: Work) -> Array:
    """Those that move data. The calls that only queue them are left out."""
    trace = work.trace
    ids = union(work.on_devices, work.modules.events.among(work.on_cpu))
    return union(ids[work.kind[ids] == Kind.collective], trace.outermost(work.thread_collectives))


def read(work: Work, threads: Threads, ranks: list[Rank]) -> Array:
    """In time order within each host."""
    trace, ids = work.trace, events(work)
    # A TPU starts a transfer in one op and awaits it in another.
    is_line = trace.is_in(ids, NAMES.device_ops)
    ids = ids[~(is_line & trace.is_named(ids, names.ASYNC_START))]
    ids = ids[np.lexsort((trace.start_ps[ids], trace.host_of(ids)))]
    parts = np.zeros(len(ids), PART)
    if not len(ids):
        return parts
    parts["event"], parts["host"], parts["lane"] = ids, trace.host_of(ids), trace.track[ids]
    parts["start_ps"], parts["end_ps"] = trace.start_ps[ids], trace.end_ps(ids)
    parts["on_device"] = ~trace.is_thread[trace.track[ids]] | trace.is_in(ids, NAMES.kernels)
    parts["device"], parts["step"] = _devices(trace, parts), _steps(work, threads, ids)
    _describe_calls(work, parts)
    parts["thread"] = _worker_threads(trace, parts)
    _describe_instructions(work, parts)
    return parts


def _hash(text: str) -> int:
    digest = blake2b(text.encode(errors="replace"), digest_size=7).digest()
    return 1 + int.from_bytes(digest, "little") if text else 0


def _mapped(values: Array, function: Callable[[Any], Any], dtype: Any) -> Array:
    """The function is called once for each distinct value."""
    code, distinct = pd.factorize(values)
    result: Array = np.array([function(each) for each in distinct], dtype)[code]
    return result


def _devices(trace: Trace, parts: Array) -> Array:
    ids, number = parts["event"], np.zeros(len(parts), np.int64)
    # XLA's devices on a CPU share their threads.
    device, on_cpu = trace.process_of(ids), ~parts["on_device"]
    device[on_cpu] = trace.arg(ids[on_cpu], xla.TPU_ORDINAL_KEY).ints()[0]
    for _, at in groups(2 * parts["host"] + parts["on_device"]):
        number[at] = np.unique(device[at], return_inverse=True)[1]
    return number


def _steps(work: Work, threads: Threads, ids: Array) -> Array:
    trace, step = work.trace, np.full(len(ids), -1)
    launch = np.where(trace.is_thread[trace.track[ids]], ids, work.launch[ids])
    finder = StepFinder(work, threads, [])
    for host, at in groups(trace.host_of(ids)):
        if len(trace.on_host(threads.markers, host)) and (marks := finder.find(host)):
            at = at[launch[at] >= 0]
            mark = np.searchsorted(marks.start_ps, trace.start_ps[launch[at]], "right") - 1
            step[at] = appended(marks.number, -1)[mark]
    return step


def _describe_calls(work: Work, parts: Array) -> None:
    """From a kernel's own arguments or else those of the ops around its launch."""
    trace, ids = work.trace, parts["event"]
    launch, calls = work.launch[ids], trace.on_threads(trace.named(NAMES.collective_op))

    def around(among: Array) -> Array:
        found = np.where(launch >= 0, trace.ancestor(launch, among), -1)
        return np.where(found >= 0, found, ids)

    op, stating = around(calls), around(trace.named(names.PARAMETERS_OP.__eq__))
    keys = (names.NAME_KEY, names.DTYPE_KEY, names.GROUP_SIZE_KEY, names.SEQUENCE_KEY)
    said = trace.args.get(
        np.where(trace.arg(stating, names.NAME_KEY).texts() != "", stating, ids),
        (*keys, *names.COUNT_KEYS, *names.GROUP_KEYS, *names.PEER_KEYS),
    )

    def kinds(of: Array) -> Array:
        return _mapped(trace.name[of], lambda name: names.kind_of(trace.names[name]), np.int8)

    own, called = kinds(ids), kinds(op)
    stated = _mapped(said[names.NAME_KEY].texts(), names.kind_of, np.int8)
    kind = parts["kind"] = np.where(stated, stated, np.where(called, called, own))
    by_name = _mapped(trace.name[ids], lambda name: _hash(trace.names[name]), np.int64)
    parts["signature"] = np.where(own, own, np.where(kind, kind, by_name))
    name, members = (said[key].texts() for key in names.GROUP_KEYS)
    parts["group"] = _mapped(name + members, _hash, np.int64)
    parts["group_size"] = np.clip(said[names.GROUP_SIZE_KEY].ints()[0], 0, 2**31 - 1)
    parts["sequence"] = said[names.SEQUENCE_KEY].ints(-1)[0]
    peer = np.maximum(*(said[key].ints(-1)[0] for key in names.PEER_KEYS))
    unknown = np.flatnonzero(IS_POINT_TO_POINT[kind] & (peer < 0))
    peer[unknown] = _peers(trace, np.where(launch >= 0, launch, ids)[unknown], calls)
    parts["peer"] = np.clip(peer, -1, 2**31 - 1)

    count = np.fmax(*(said[key].floats() for key in names.COUNT_KEYS))
    size = count * _mapped(said[names.DTYPE_KEY].texts(), names.element_bytes, float)
    unknown = np.flatnonzero(np.isnan(size))
    size[unknown] = _input_bytes(trace, op[unknown])
    # A scatter's inputs are the root's alone.
    size[unknown[kind[unknown] == Collective.scatter]] = np.nan
    parts["bytes"] = np.where(kind == Collective.barrier, 0, np.where(size >= 0, size, np.nan))
    parts["is_share"][unknown] = np.isin(kind[unknown], _GATHERS)


def _input_bytes(trace: Trace, ops: Array) -> Array:
    shapes, types = trace.args.get(ops, [names.SHAPES_KEY, names.TYPES_KEY]).values()
    alike = codes(shapes.texts(), types.texts())
    first = first_rows(alike)
    sizes = map(names.input_bytes, shapes.objects()[first], types.objects()[first])
    result: Array = np.fromiter(sizes, float)[alike]
    return result


def _peers(trace: Trace, ids: Array, calls: Array) -> Array:
    """From the call that each began in."""
    outer = trace.ancestor(ids, trace.outermost(calls))
    peers = np.full(len(ids), -1)
    # Gloo's record of a send outlasts the call, and so is not inside it.
    for track, at in groups(trace.track[ids]):
        own = calls[trace.track[calls] == track]
        before = appended(own, -1)[np.searchsorted(own, ids[at]) - 1]
        outer[at] = np.where(outer[at] >= 0, outer[at], before)
    values = trace.arg(outer[outer >= 0], names.VALUES_KEY).objects()
    peers[outer >= 0] = [names.peer_of(each) for each in values]
    return peers


def _worker_threads(trace: Trace, parts: Array) -> Array:
    tids = _mapped(parts["lane"], lambda track: names.thread_id(trace.tracks[track].name), np.int32)
    # A send or a receive runs on its caller's thread.
    on_worker = trace.is_named(parts["event"], NAMES.host_collective)
    return np.where(on_worker & ~IS_POINT_TO_POINT[parts["kind"]], tids, 0)


def _describe_instructions(work: Work, parts: Array) -> None:
    trace, ran = work.trace, work.modules.events
    row = position(ran.event, parts["event"])
    rows = np.flatnonzero(row >= 0)
    for op, at in groups(ran.op[row[rows]]):
        at, event = rows[at], int(parts["event"][rows[at[0]]])
        name, module = trace.names[trace.name[event]], ran.module[op]
        opcode, sent, size = exchange(work.modules, module, ran.instruction[op], name)
        category = str(trace.args.of(event).get(xla.HLO_CATEGORY_KEY, ""))
        kinds = map(names.kind_of, (opcode, category, ran.instruction[op], name))
        kind = next(filter(None, kinds), Collective.other)
        # Processes number the same program differently.
        label = _hash(f"{split_name(module)[0]} {ran.instruction[op]}")
        parts["signature"][at] = parts["lane"][at] = label
        parts["kind"][at], parts["bytes"][at], parts["group_size"][at] = kind, sent, size
        parts["is_share"][at] = kind in _GATHERS
        parts["is_tail"][at] = names.ASYNC_DONE(name)
