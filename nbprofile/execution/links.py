"""Links between events: those the file states, and those that equal arguments imply."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..frameworks.vocabulary import CORRELATION_KEYS, GPU_CALLS, GPU_WORK
from ..trace.arrays import Array, codes, first_rows, groups, joined, matches
from ..trace.frames import categorical
from ..trace.model import Links, Trace
from .iterators import element_links

LAUNCH = "launch"
_CONTEXT_KINDS = {2: "executor", 9: LAUNCH, 11: LAUNCH, 12: LAUNCH, 15: "thread_pool"}
# A context that this many producers and consumers share links nothing in particular.
_CROWD = 64
_ITERATOR_OPS = {
    "IteratorGetNextOp::DoCompute",
    "IteratorGetNextAsOptionalOp::DoCompute",
    "TpuExecuteOp",
}
_TPU_RUN_ID_MASK = 2**27 - 1


def all_links(trace: Trace, launches: Links) -> list[Links]:
    """Every link once. `launches` come first, so that a stated one takes their kind."""
    found = [launches, *trace.links, *_contexts(trace), _executor_ops(trace), element_links(trace)]
    kind = np.repeat(np.arange(len(found)), [len(each.source) for each in found])
    source, target = joined([e.source for e in found]), joined([e.target for e in found])
    kept = first_rows(codes(source * len(trace) + target))
    kept = kept[source[kept] != target[kept]]
    return [
        Links(found[i].kind, source[kept[at]], target[kept[at]]) for i, at in groups(kind[kept])
    ]


def frame(links: list[Links]) -> pd.DataFrame:
    which = np.repeat(np.arange(len(links)), [len(each.source) for each in links])
    return pd.DataFrame(
        {
            "source": joined([each.source for each in links]),
            "target": joined([each.target for each in links]),
            "kind": categorical([each.kind for each in links], which),
        }
    )


def launch_links(trace: Trace) -> Links:
    """From the host's call to the device work that it started."""
    work = trace.in_category(GPU_WORK)
    pairs = [_tpu_runs(trace)]
    if len(work):
        calls = trace.in_category(GPU_CALLS)
        # XLA gives its launches no category of their own.
        calls = calls if len(calls) else trace.on_tracks(lambda track: track.kind == "thread")
        pairs += [_equal(trace, calls, work, [key]) for key in CORRELATION_KEYS]
        is_work = trace.category_mask(GPU_WORK)
        for stated in trace.links:
            to_work = is_work[trace.category[stated.target]]
            pairs.append((stated.source[to_work], stated.target[to_work]))
    source, target = (joined(list(side)) for side in zip(*pairs, strict=True))
    kept = first_rows(codes(target))
    return Links(LAUNCH, source[kept], target[kept])


def _keyed(trace: Trace, ids: Array, keys: list[str]) -> tuple[Array, list[Array]]:
    """Those of `ids` that have all of `keys`, and their hosts and values."""
    if not all(trace.args.may_have(key) for key in keys):
        ids = ids[:0]
    values = [column.ints() for column in trace.args.get(ids, keys).values()]
    has = np.logical_and.reduce([present for _, present in values])
    return ids[has], [trace.host_of(ids[has]), *(value[has] for value, _ in values)]


def _equal(trace: Trace, sources: Array, targets: Array, keys: list[str]) -> tuple[Array, Array]:
    (sources, left), (targets, right) = _keyed(trace, sources, keys), _keyed(trace, targets, keys)
    source, target = matches(left, right, _CROWD)
    return sources[source], targets[target]


def _executor_ops(trace: Trace) -> Links:
    """An op that runs apart from the executor that scheduled it."""
    ops = trace.named(_ITERATOR_OPS.__contains__)
    executors = trace.named("ExecutorState::Process".__eq__) if len(ops) else ops
    source, target = _equal(trace, executors, ops, ["id", "iter_num"])
    # A step has many executor spans; the last to start before the op is the one that ran it.
    order = np.argsort(-trace.start_ps[source], kind="stable")
    order = order[trace.start_ps[source[order]] <= trace.start_ps[target[order]]]
    order = order[first_rows(codes(target[order]))]
    apart = order[trace.track[source[order]] != trace.track[target[order]]]
    return Links("executor", source[apart], target[apart])


def _tpu_runs(trace: Trace) -> tuple[Array, Array]:
    """From `DoEnqueueProgram` to the module's run on the core that it names."""
    keys = ["run_id", "queue_id"]
    modules, right = _keyed(trace, trace.in_category(["xla_module"]), keys)
    enqueues = trace.named("DoEnqueueProgram".__eq__) if len(modules) else modules
    enqueues, left = _keyed(trace, enqueues, [*keys, "device_ordinal"])
    left[1], right[1] = left[1] & _TPU_RUN_ID_MASK, right[1] & _TPU_RUN_ID_MASK
    numbers = [track.process.partition(" ")[0].rpartition(":")[2] for track in trace.tracks]
    ordinal = np.array([int(n) if n.isdecimal() and len(n) < 9 else -1 for n in numbers], np.int64)
    right.append(ordinal[trace.track[modules]])
    for side, ids in ((left, enqueues), (right, modules)):
        side.append(trace.args.get(ids, ["core_type"])["core_type"].ints()[0])
    source, target = matches(left, right, _CROWD)
    return enqueues[source], modules[target]


def _contexts(trace: Trace) -> list[Links]:
    """XLA marks a producer with `_pt` and `_p`, and its consumers with equal `_ct` and `_c`."""
    if not (trace.args.may_have("_p") and trace.args.may_have("_c")):
        return []
    columns = trace.args.get(np.arange(len(trace)), ["_p", "_pt", "_c", "_ct"])
    sides = []
    for key in ("_p", "_c"):
        context, present = columns[key].ints()
        ids = np.flatnonzero(present)
        sides.append((ids, [trace.host_of(ids), columns[f"{key}t"].ints()[0][ids], context[ids]]))
    (producers, left), (consumers, right) = sides
    source, target = matches(left, right, _CROWD)
    return [
        Links(_CONTEXT_KINDS.get(type_, "context"), producers[source[at]], consumers[target[at]])
        for type_, at in groups(left[1][source])
    ]
