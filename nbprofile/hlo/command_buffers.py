"""Kernels that XLA replayed as a command buffer (a CUDA graph), which name only that buffer."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from ..frameworks import GPU_WORK, NAMES, xla
from ..trace.arrays import Array, Interner, appended, codes, first_rows, groups
from ..trace.model import PS_PER_US, Trace
from .events import HloEvents
from .kernel_order import Kernel, Schedule
from .model import Program

_GRAPH_KEYS = ("cuda_graph_id", "hip_graph_id", "graph_id")
# A kernel may start this long before the one that it follows has ended.
_EARLY_START_PS = 10 * PS_PER_US


def replayed(trace: Trace, events: HloEvents) -> Array:
    """Which ops stand for a command buffer."""
    marked = np.array([name.startswith("command_buffer") for name in events.instruction], bool)
    is_call = np.array([name.partition(".")[0] == "call" for name in events.instruction], bool)
    rows = np.flatnonzero(is_call[events.op] & trace.is_in(events.event, NAMES.kernels))
    for key in filter(trace.args.may_have, _GRAPH_KEYS):
        marked[events.op[rows[trace.arg(events.event[rows], key).ints()[0] != 0]]] = True
    return marked


def joined(
    trace: Trace, events: HloEvents, program_of: Callable[[str], Program | None]
) -> HloEvents:
    """With each such kernel under its own instruction, where that is certain."""
    is_buffer = replayed(trace, events)
    if not is_buffer.any():
        return events
    ops = Interner(
        {op: i for i, op in enumerate(zip(events.module, events.instruction, strict=True))}
    )
    stated = np.where(is_buffer, "", np.array(events.instruction, object))

    @cache
    def schedule_of(module: str) -> Schedule | None:
        program = program_of(module)
        return Schedule(program) if program else None

    def ops_of(rows: Array, is_ordered: bool, after: str) -> Array:
        ids, op = events.event[rows], events.op[rows].copy()
        module = events.module[op[is_buffer[op]][0]]
        if (schedule := schedule_of(module)) is None:
            return op
        at = np.flatnonzero(~trace.is_in(ids, NAMES.fills))
        kernels = [Kernel(trace.names[trace.name[ids[i]]], stated[op[i]]) for i in at.tolist()]
        found = schedule.by_order(kernels, after) if is_ordered else schedule.by_name(kernels)
        for first, last, each in zip(
            appended(0, at + 1).tolist(), at.tolist(), found, strict=False
        ):
            if each is not None:
                # A library clears its workspace just before its kernel.
                own = op[first if is_ordered and each.opcode == "custom-call" else last : last + 1]
                own[is_buffer[own]] = ops[module, each.name]
        return op

    op, known = events.op.copy(), dict[tuple[bytes, bytes, bool, str], Array]()
    for rows, before in _launches(trace, events, is_buffer):
        ids = events.event[rows]
        context = _ran_in_turn(trace, ids), stated[events.op[before]] if before >= 0 else ""
        key = trace.name[ids].tobytes(), events.op[rows].tobytes(), *context
        if key not in known:
            known[key] = ops_of(rows, *context)
        op[rows] = known[key]
    code, names = codes(op), list(ops)
    used = [names[each] for each in op[first_rows(code)].tolist()]
    modules, instructions = map(list, zip(*used, strict=True))
    return HloEvents(events.event, code, events.self_ps, modules, instructions)


def _launches(trace: Trace, events: HloEvents, is_buffer: Array) -> list[tuple[Array, int]]:
    """Each launch of a buffer: its rows in time order, and its module's last before it, or -1."""
    rows = np.flatnonzero(trace.is_in(events.event, GPU_WORK))
    rows = rows[np.argsort(trace.start_ps[events.event[rows]], kind="stable")]
    ids = events.event[rows]
    call, has_call = trace.arg(ids, xla.NAMES.correlation_keys[0]).ints()
    modules = codes(np.array(events.module, object))[events.op]
    launch = codes(trace.process_of(ids), trace.window_of(ids), modules[rows], call)
    is_wanted = has_call & np.isin(launch, launch[is_buffer[events.op[rows]]])
    # Events are ordered by stream and then by time, so that is the row before.
    follows = appended(False, np.diff(codes(trace.track[events.event], modules)) == 0)
    rows = rows[is_wanted]
    launches = (rows[at] for _, at in groups(launch[is_wanted]))
    return [(own, int(own[0]) - 1 if follows[own[0]] else -1) for own in launches]


def _ran_in_turn(trace: Trace, ids: Array) -> bool:
    """Where a graph's branches run side by side, their times do not give the schedule's order."""
    start_ps, end_ps = trace.start_ps[ids], trace.end_ps(ids)
    if (start_ps[1:] >= end_ps[:-1] - _EARLY_START_PS).all():
        return True
    is_compute = ~trace.is_named(ids, NAMES.collective_kernel)
    return bool((start_ps[is_compute][1:] >= end_ps[is_compute][:-1] - _EARLY_START_PS).all())
