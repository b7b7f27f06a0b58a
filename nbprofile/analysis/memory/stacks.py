"""The stack behind each allocation. Distinct stacks are few, so each is a tuple of frames."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from operator import add
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...attribution.code import source_code
from ...attribution.code.whose_code import is_users
from ...execution.model import Execution
from ...frameworks import NAMES, python
from ...frameworks.memory import allocators as keys
from ...frameworks.memory import training
from ...frameworks.ops.op_names import named_op
from ...frameworks.python import Function
from ...trace.arrays import (
    Array,
    Interner,
    appended,
    codes,
    first_rows,
    groups,
    ints,
    position,
    union,
)
from ...trace.model import PS_PER_US, Trace
from .readings import Allocator

# A snapshot and a trace note one allocation within microseconds, on clocks that may drift.
_SAME_MOMENT_PS = 5000 * PS_PER_US
_SPANS = NAMES.optimizer_step + NAMES.compiled_call
_LIBRARY_FOLDER = re.compile(r".*((site|dist)-packages|lib/python3\.\d+)/")


class Frame(NamedTuple):
    name: str
    """As a profiler names the call, the op or the annotation."""
    function: Function
    is_users: bool = False
    shown_file: str = ""

    @property
    def shown_line(self) -> int:
        return source_code.shown_line(self.function)

    @property
    def label(self) -> str:
        if not self.function.file:
            return training.short_name(self.name)
        return f"{self.function.name} ({posixpath.basename(self.shown_file)}:{self.shown_line})"

    @property
    def is_named(self) -> bool:
        """Every `source` passes over lambdas and comprehensions."""
        return not self.function.is_anonymous or self.function.name == "<module>"

    @property
    def source(self) -> str:
        return f"{self.shown_file}:{self.shown_line} in {self.function.name}"


Stack = tuple[Frame, ...]
_Names = tuple[str, ...]
_Join = Callable[[_Names, _Names], _Names]


class Stacks(NamedTuple):
    code: Array
    """For each event, its position in `distinct`."""
    distinct: list[Stack]
    event: Array
    """The events, with a snapshot's replaced by the trace's where that has them."""


def of_events(execution: Execution, each: Allocator, event: Array) -> Stacks:
    """An event of -1 has the empty stack."""
    trace, distinct = execution.trace, Interner[_Names]()
    code, rows = np.full(len(event), distinct[()]), np.flatnonzero(event >= 0)
    if each.origin != "snapshot":
        own, names = _in_trace(execution, event[rows])
    else:
        own, names = in_snapshot(trace, event[rows])
        if each.traced is not None:
            twin = _twins(trace, event[rows], each.traced)
            other, others = np.zeros(len(rows), np.int64), [()]
            other[twin >= 0], more = _in_trace(execution, twin[twin >= 0])
            own, names = _joined(own, names, other + (twin >= 0), others + more, _with_ops)
            event = event.copy()
            event[rows[twin >= 0]] = twin[twin >= 0]
    code[rows] = ints([distinct[stack] for stack in names])[own]
    frames = _frames({name for stack in distinct for name in stack})
    return Stacks(code, [tuple(map(frames.__getitem__, stack)) for stack in distinct], event)


def users_frame(stack: Stack) -> Frame | None:
    return next((frame for frame in reversed(stack) if frame.is_users and frame.is_named), None)


def in_snapshot(trace: Trace, event: Array) -> tuple[Array, list[_Names]]:
    texts = Interner[str]()
    # Equal stacks are one object, whose hash is known, so this is faster than factorising.
    found = map(texts.__getitem__, trace.arg(event, keys.STACK_KEY).texts().tolist())
    code = np.fromiter(found, np.int64, len(event))
    return code, [tuple(text.split("\n")) if text else () for text in texts]


def _twins(trace: Trace, event: Array, traced: Allocator) -> Array:
    """For each of a snapshot's events, the trace's event of the same request, or -1."""
    address, size = (c.ints(-1)[0] for c in trace.args.get(event, keys.SNAPSHOT_KEYS[:2]).values())
    own = pd.DataFrame({"address": address, "time_ps": trace.start_ps[event]})
    own = own[trace.is_named(event, {keys.ALLOC, keys.OUT_OF_MEMORY}.__contains__)]
    address, size = (
        c.ints(-1)[0] for c in trace.args.get(traced.event, keys.TORCH_BLOCK_KEYS).values()
    )
    theirs = pd.DataFrame({"address": address, "time_ps": trace.start_ps[traced.event]})
    found = pd.merge_asof(
        own.sort_values("time_ps", kind="stable").reset_index(),
        theirs.assign(twin=traced.event)[size > 0],
        on="time_ps",
        by="address",
        direction="nearest",
        tolerance=_SAME_MOMENT_PS,
    )
    twin = np.full(len(event), -1)
    twin[found["index"]] = found["twin"].fillna(-1)
    return twin


def _with_ops(own: _Names, traced: _Names) -> _Names:
    """A snapshot has the lines that ran, and a trace has the ops."""
    calls = tuple(name for name in own if _function(name).file)
    ops = traced[-1:] if traced and not _function(traced[-1]).file else own[len(calls) :]
    return calls + ops if calls else traced or own


def _joined(
    code: Array, names: list[_Names], other: Array, others: list[_Names], join: _Join = add
) -> tuple[Array, list[_Names]]:
    both = codes(code, other)
    pairs = zip(code[first := first_rows(both)].tolist(), other[first].tolist(), strict=True)
    return both, [join(names[one], others[two]) for one, two in pairs]


def _in_trace(execution: Execution, event: Array) -> tuple[Array, list[_Names]]:
    trace, ops = execution.trace, execution.op_calls
    if not len(event):
        return event, []
    code, names = _paths(trace, trace.parent[event])
    # Autograd's thread and XLA's have no stacks, but run for whatever the loop is calling.
    loop = int(execution.threads.loop[trace.host_of(event[:1])[0]])
    has_calls = np.array([any(_function(name).file for name in each) for each in names], bool)
    if loop >= 0 and (is_aside := (trace.track[event] != loop) & ~has_calls[code]).any():
        is_aside &= np.isin(trace.track[event], _helpers(execution, event))
        caller = np.where(is_aside, trace.innermost_at(loop, trace.start_ps[event]), -1)
        code, names = _joined(*_paths(trace, caller), code, names)
    run = ops.around(event, outermost=True)
    op = np.array([*ops.runs.name, ""], object)[appended(ops.runs.op, -1)[run]]
    stated = trace.arg(event, keys.XLA_OWNER_KEYS[0]).texts()
    number, texts = pd.factorize(np.where(stated == "", op, stated))
    leaves: list[_Names] = [(named_op(text)[0] or text,) if text else () for text in texts.tolist()]
    return _joined(code, names, number, leaves)


def _helpers(execution: Execution, event: Array) -> Array:
    """The tracks that work for the loop. All of XLA's do, and of PyTorch's only autograd's."""
    trace = execution.trace
    if trace.names[trace.name[event[0]]] in keys.XLA_EVENTS:
        return trace.track[event]
    return execution.threads.driving(int(trace.host_of(event[:1])[0]))


def _paths(trace: Trace, leaves: Array) -> tuple[Array, list[_Names]]:
    """The Python calls, modules and annotations from the top of its thread to each event."""
    ids = level = union(leaves[leaves >= 0])
    parts = [ids]
    while len(level := union(trace.parent[level][trace.parent[level] >= 0])):
        parts.append(level)
    ids = union(*parts)
    is_call = trace.is_in(ids, NAMES.python_calls)
    is_kept = trace.is_in(ids, NAMES.annotations) | trace.is_named(ids, _SPANS)
    is_kept[is_call] = trace.is_named(
        ids[is_call], lambda n: _function(n).file or NAMES.module_call(n)
    )
    is_kept &= ~trace.is_named(ids, NAMES.step_marker)
    above, name = position(ids, trace.parent[ids]), np.where(is_kept, trace.name[ids], -1)
    paths = Interner[_Names]()
    path = np.full(len(ids) + 1, paths[()])
    known: list[_Names] = [()]
    for _, at in groups(trace.depth[ids]):
        both = codes(path[above[at]], name[at])
        first, found = at[first_rows(both)], []
        for parent, own in zip(path[above[first]].tolist(), name[first].tolist(), strict=True):
            frame = (training.without_instance(trace.names[own]),) if own >= 0 else ()
            # JAX records each call twice, one inside the other.
            longer = known[parent] + frame * (known[parent][-1:] != frame)
            found.append(number := paths[longer])
            known += [longer] * (number == len(known))
        path[at] = ints(found)[both]
    return path[position(ids, leaves)], known


@lru_cache(maxsize=20_000)
def _function(name: str) -> Function:
    return python.parse(name)


def _frames(names: set[str]) -> dict[str, Frame]:
    functions = {name: _function(name) for name in names}
    users = {
        name
        for name, each in functions.items()
        if each.file and is_users(each) and not training.OWN_FILE.search(each.file)
    }
    # A snapshot has whole paths, where a trace has them from the project's folder on.
    paths = {posixpath.normpath(functions[n].file) for n in users if not functions[n].is_in_cell}
    folders = [posixpath.dirname(path) for path in paths if path.startswith("/")]
    project = posixpath.commonpath(folders).rstrip("/") + "/" if folders else ""
    shown: dict[str, str] = {}
    for each in functions.values():
        if each.file and each.file not in shown:
            file = posixpath.normpath(source_code.shown_file(each))
            shown[each.file] = _LIBRARY_FOLDER.sub("", file).removeprefix(project)
    return {
        name: Frame(name, each, name in users, shown.get(each.file, ""))
        for name, each in functions.items()
    }
