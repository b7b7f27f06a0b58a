"""Framework ops: on the host as recorded, and on a device through the work that they launched."""

from __future__ import annotations

import numpy as np

from ...frameworks import vocabulary as words
from ...frameworks.op_names import parse_op
from ...trace import nesting
from ...trace.arrays import Array, codes, first_rows, nearest_marked, position, union
from ...trace.model import Links, Trace
from .runs import OpRuns


class HostOps:
    def __init__(self, trace: Trace, ops: Array) -> None:
        self._trace = trace
        # These are no ops, but as in the frameworks' own tables they come out of an op's self time.
        others = trace.in_category(words.GPU_CALLS | words.ANNOTATIONS | words.ITERATORS)
        ids = union(ops, others)
        track, duration_ps = trace.track[ids], trace.duration_ps[ids]
        # Nested afresh, so that a Python frame which straddles an op cannot hide it.
        parent = nesting.parents(track, trace.end_ps(ids), duration_ps > 0)
        self_ps = nesting.self_times(track, trace.start_ps[ids], duration_ps, parent)[0]
        code = codes(trace.name[ops] * np.int64(len(trace.categories)) + trace.category[ops])
        keys = [_describe(trace, event) for event in ops[first_rows(code)].tolist()]
        self.runs = OpRuns.by_key(ops, code, keys, self_ps[position(ids, ops)])
        # An op that calls itself, as overloads do, takes its time once.
        parent = parent[position(ids, self.runs.event)]
        repeats = (parent >= 0) & (trace.name[ids[parent]] == trace.name[self.runs.event])
        self.runs.total_ps = np.where(repeats, 0, trace.duration_ps[self.runs.event])

    def around(self, ids: Array, outermost: bool = False) -> Array:
        """For each event, the run of the op that it happens in, or -1."""
        trace, events = self._trace, self.runs.event
        if not len(events) or not len(ids):
            return np.full(len(ids), -1)
        both = union(events, ids)
        is_op = position(events, both) >= 0
        parent = nesting.parents(trace.track[both], trace.end_ps(both), is_op)
        found = parent[position(both, ids)]
        if outermost:
            found = np.append(nearest_marked(parent, parent < 0), -1)[found]
        return np.where(found >= 0, position(events, both[found]), -1)


def _describe(trace: Trace, event: int) -> tuple[str, str]:
    name, category = trace.names[trace.name[event]], trace.categories[trace.category[event]]
    if category in words.ONNX_OPS:
        return name.removesuffix("_kernel_time"), str(trace.args.of(event).get("op_name", ""))
    if category in words.TORCH_OPS:
        return name, name.rpartition("::")[2]
    return parse_op(name) or (name, "")


def named_op(recorded: str) -> tuple[str, str]:
    """From the forms `name:type#key=value#` and `jit(f)/scope/op`, in which arguments name ops."""
    recorded = recorded.partition("#")[0]
    if recorded.startswith("XlaModule:") or (":" not in recorded and "/" not in recorded):
        return "", ""
    return parse_op(recorded if ":" in recorded else f"{recorded}:") or ("", "")


def device_ops(
    trace: Trace, work: Array, self_ps: Array, known: Array, host: HostOps, launches: Links
) -> OpRuns:
    """`known` holds, for each event of `work`, the op name that its HLO gives, or ""."""
    keys = [key for key in words.OP_NAME_KEYS if trace.args.may_have(key)]
    text = known.copy()
    for column in trace.args.get(work, keys).values() if keys else ():
        said = column.texts()
        code = codes(said)
        usable = np.array([bool(named_op(each)[0]) for each in said[first_rows(code)]], bool)
        text = np.where((text == "") & usable[code], said, text)
    code = codes(text)
    names = [named_op(each) for each in text[first_rows(code)]]

    # Otherwise the op is the one that the launch happened in.
    launch = np.full(len(trace), -1, np.int32)
    launch[launches.target] = launches.source
    run = np.full(len(work), -1)
    unnamed = np.flatnonzero((text == "") & (launch[work] >= 0))
    run[unnamed] = host.around(launch[work[unnamed]].astype(np.int64))
    code[run >= 0] = len(names) + host.runs.op[run[run >= 0]]
    keys_ = [*names, *zip(host.runs.name, host.runs.type, strict=True)]
    runs = OpRuns.by_key(work, code, keys_, self_ps)

    # An op runs as often as it was called on the host or, failing that, as its commonest kernel.
    run = run[position(work, runs.event)]
    distinct = first_rows(codes(run))
    called = np.bincount(runs.op[distinct[run[distinct] >= 0]], minlength=len(runs.name))
    runs.calls = np.where(called > 0, called, runs.commonest(trace.name))
    return runs
