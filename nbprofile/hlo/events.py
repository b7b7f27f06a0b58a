"""The events that are runs of an HLO instruction, on any kind of device."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..frameworks import GPU_WORK, NAMES
from ..trace.arrays import (
    Array,
    Interner,
    appended,
    codes,
    first_rows,
    groups,
    ints,
    position,
    sum_by,
    union,
)
from ..trace.intervals import Intervals
from ..trace.model import MAX_TIME_PS, Trace
from ..trace.nesting import parents

_INSTRUCTION_NAME = re.compile(r"[A-Za-z_][\w.-]*")
# A TPU op is named by its whole line of HLO text, or by the name alone.
_LEADING_NAME = re.compile(r"%?([^\s=]*)")
_NUMBERED = re.compile(r"(.*)\((-?\d{1,20})\)", re.DOTALL)


@dataclass
class HloEvents:
    """`event`, `op` and `self_ps` are parallel. `op` indexes `module` and `instruction`."""

    event: Array = field(default_factory=ints)
    """Event ids, ascending."""
    op: Array = field(default_factory=ints)
    self_ps: Array = field(default_factory=ints)
    """The duration less that of the HLO ops nested inside."""
    module: list[str] = field(default_factory=list)
    """The name in `Trace.programs` if the module is there, else what the events call it."""
    instruction: list[str] = field(default_factory=list)

    @cached_property
    def calls(self) -> Array:
        """The number of events of each op."""
        return np.bincount(self.op, minlength=len(self.module))

    @cached_property
    def total_self_ps(self) -> Array:
        return sum_by(self.op, self.self_ps, len(self.module))

    def among(self, ids: Array) -> Array:
        """Those of `ids` that ran an instruction."""
        return ids[position(self.event, ids) >= 0]

    def own_ops(self, trace: Trace, ids: Array) -> Array:
        """An op that calls a compiled program only waits for it, and is left out."""
        is_own = position(self.event, ids) >= 0
        if is_own.all() or not is_own.any():
            return ids
        others, running = ids[~is_own], Intervals.of(trace, ids[is_own])
        is_own[~is_own] = running.within(trace.start_ps[others], trace.end_ps(others)) == 0
        return ids[is_own]

    def op_of(self, event: int) -> tuple[str, str] | None:
        """The module and the instruction that an event ran."""
        row = position(self.event, ints([event]))[0]
        return None if row < 0 else (self.module[self.op[row]], self.instruction[self.op[row]])

    def of(self, module: str, instructions: Collection[str]) -> Array:
        """The ids of the events that ran any of these instructions."""
        pairs = zip(self.module, self.instruction, strict=True)
        wanted = np.array([m == module and name in instructions for m, name in pairs], bool)
        return self.event[wanted[self.op]]


def split_name(name: str) -> tuple[str, int | None]:
    """`jit_f(34)` as its bare name and its program id."""
    numbered = _NUMBERED.fullmatch(name)
    return (numbered[1], int(numbered[2]) % 2**64) if numbered else (name, None)


def hlo_events(trace: Trace) -> HloEvents:
    event = device_ops(trace)
    if trace.args.may_have("hlo_op"):
        event = union(event, trace.in_category(GPU_WORK), _cpu_ops(trace))
    if not len(event):
        return HloEvents()
    is_line_op = trace.category_mask(NAMES.device_ops)[trace.category[event]]
    args = trace.args.get(event, ["hlo_op", "hlo_module", "program_id"])
    named, module = args["hlo_op"].texts(), args["hlo_module"].texts()
    named[is_line_op] = np.array(trace.names, object)[trace.name[event[is_line_op]]]
    program, has_program = args["program_id"].ints()
    nameless = np.flatnonzero(is_line_op & ~has_program & (module == ""))
    module[nameless] = _enclosing_modules(trace, event[nameless])

    kept = np.flatnonzero(named != "")
    code = codes(named[kept], module[kept], program[kept], has_program[kept])
    resolve, ops = _ModuleNames(trace.programs), Interner[tuple[str, str]]()
    op_of_code = [
        ops[
            resolve(module[row], int(program[row]) % 2**64 if has_program[row] else None),
            _instruction_name(named[row], is_line_op[row]),
        ]
        for row in kept[first_rows(code)].tolist()
    ]
    return HloEvents(
        event[kept],
        ints(op_of_code)[code],
        _self_times(trace, event[kept], is_line_op[kept]),
        [module for module, _ in ops],
        [instruction for _, instruction in ops],
    )


def _self_times(trace: Trace, event: Array, is_line_op: Array) -> Array:
    duration_ps = trace.duration_ps[event]
    inside = position(event, trace.ancestor(event, event))
    # Fitting a TPU's times to the host's clock distorts lengths and nesting, so use its own.
    rows = np.flatnonzero(is_line_op)
    args = trace.args.get(event[rows], ["device_offset_ps", "device_duration_ps"])
    start_ps, length_ps = args["device_offset_ps"].floats(), args["device_duration_ps"].floats()
    timed = np.flatnonzero((length_ps >= 0) & (length_ps < MAX_TIME_PS))
    duration_ps[rows[timed]] = length_ps[timed]
    timed = timed[np.abs(start_ps[timed]) < MAX_TIME_PS]
    if len(timed):
        track = trace.track[event[rows[timed]]]
        order = np.lexsort((-length_ps[timed], start_ps[timed], track))
        rows, start_ps = rows[timed[order]], ints(start_ps[timed[order]])
        parent = parents(track[order], start_ps + duration_ps[rows], np.ones(len(rows), bool))
        inside[rows] = appended(rows, -1)[parent]
    # Ops that are inside no other add to the extra last entry.
    return np.maximum(duration_ps - sum_by(inside, duration_ps, len(event) + 1)[:-1], 0)


def _instruction_name(recorded: str, is_line_op: bool) -> str:
    if is_line_op and (leading := _LEADING_NAME.match(recorded)):
        return leading[1]
    # A kernel in a loop's body is recorded as `while.1::fusion.2`.
    return recorded.rpartition("::")[2]


def device_ops(trace: Trace) -> Array:
    """Events on op lines. Beside a GPU's streams, such a line only repeats the kernels."""
    ops = trace.in_category(NAMES.device_ops)
    gpus = trace.track_process[[track.kind == "stream" for track in trace.tracks]]
    return ops[~np.isin(trace.process_of(ops), gpus)]


def _cpu_ops(trace: Trace) -> Array:
    """Host events named after their `hlo_op`. A kernel's launch has one too, but another name."""

    def are_ops(ids: Array) -> Array:
        return trace.args.get(ids, ["hlo_op"])["hlo_op"].texts() == names[trace.name[ids]]

    names = np.array(trace.names, object)
    ids = trace.named(_INSTRUCTION_NAME.fullmatch)
    on_thread = np.array([track.kind == "thread" for track in trace.tracks], bool)
    ids = ids[on_thread[trace.track[ids]]]
    # The first and the last event of a name on a thread tell whether to decode the rest.
    sort = codes(trace.track[ids], trace.name[ids])
    last = np.zeros(sort.max(initial=-1) + 1, np.int64)
    last[sort] = ids
    ids = ids[(are_ops(ids[first_rows(sort)]) | are_ops(last))[sort]]
    return ids[are_ops(ids)]


def _enclosing_modules(trace: Trace, ops: Array) -> Array:
    """The module that each op's device was running. JSON traces record no program id."""
    found = np.full(len(ops), "", object)
    if not len(ops):
        return found
    runs, names = trace.in_category(NAMES.module_runs), np.array(trace.names, object)
    for number, rows in groups(trace.track_process[trace.track[ops]]):
        own = runs[trace.track_process[trace.track[runs]] == number]
        if len(own):
            own = own[np.argsort(trace.start_ps[own], kind="stable")]
            start_ps = trace.start_ps[ops[rows]]
            at = np.searchsorted(trace.start_ps[own], start_ps, "right") - 1
            within = (at >= 0) & (start_ps <= trace.end_ps(own[at]))
            found[rows[within]] = names[trace.name[own[at[within]]]]
    return found


class _ModuleNames:
    """Finds the embedded module that has a name and a program id, either of which may be absent."""

    def __init__(self, programs: Collection[str]) -> None:
        self._known: dict[tuple[str, int | None], list[str]] = {}
        for full in programs:
            bare, number = split_name(full)
            for key in {(bare, number), (bare, None), ("", number), (full, None)}:
                self._known.setdefault(key, []).append(full)

    def __call__(self, name: str, program: int | None) -> str:
        found = self._known.get((name, program), [])
        if len(found) == 1 and (name or program is not None):
            return found[0]
        return name if program is None else f"{name}({program})"
