"""Links between events: those the file states, and those that equal arguments imply."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..frameworks import GPU_WORK, NAMES, tensorflow, xla
from ..frameworks.hardware import gpu_runtime
from ..trace.arrays import (
    Array,
    appended,
    codes,
    excluding,
    first_rows,
    groups,
    ints,
    joined,
    matches,
    union,
)
from ..trace.frames import categorical
from ..trace.intervals import Intervals
from ..trace.model import Links, Trace
from .input.iterators import element_links
from .input.workers import batch_links

LAUNCH = "launch"
# A context that this many producers and consumers share links nothing in particular.
_CROWD = 64


def all_links(trace: Trace, launches: Links) -> list[Links]:
    """Every link once. `launches` come first, so that a stated one takes their kind."""
    found = [launches, *trace.links, *_contexts(trace), _executor_ops(trace), element_links(trace)]
    found += batch_links(trace)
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
        calls = trace.in_category(NAMES.runtime_calls)
        # XLA gives its launches no category of their own.
        calls = calls if len(calls) else trace.on_tracks(lambda track: track.kind == "thread")
        is_work = trace.category_mask(GPU_WORK)
        launch, kernel = (
            joined([getattr(each, end) for each in trace.links]) for end in ("source", "target")
        )
        to_work = is_work[trace.category[kernel]]
        launch, kernel = launch[to_work], kernel[to_work]
        # Decoding ids takes time, so they are asked only where flows leave a doubt.
        is_sure = trace.is_in(launch, NAMES.runtime_calls) & (trace.duration_ps[launch] > 0)
        if len(work := excluding(work, kernel[is_sure])):
            has_one_kernel = is_sure & trace.is_named(launch, gpu_runtime.KERNEL_LAUNCH)
            calls = excluding(calls, launch[has_one_kernel])
            pairs += [_equal(trace, calls, work, [key]) for key in NAMES.correlation_keys]
        pairs.append((launch, kernel))
    source, target = (joined(list(side)) for side in zip(*pairs, strict=True))
    kept = first_rows(codes(target))
    return Links(LAUNCH, source[kept], target[kept])


def _keyed(trace: Trace, ids: Array, keys: list[str]) -> tuple[Array, list[Array]]:
    """Those of `ids` that have all of `keys`, and their hosts, recording windows and values."""
    if not all(trace.args.may_have(key) for key in keys):
        ids = ids[:0]
    values = [column.ints() for column in trace.args.get(ids, keys).values()]
    has = np.logical_and.reduce([present for _, present in values])
    return ids[has], [
        trace.host_of(ids[has]),
        trace.window_of(ids[has]),
        *(value[has] for value, _ in values),
    ]


def _equal(trace: Trace, sources: Array, targets: Array, keys: list[str]) -> tuple[Array, Array]:
    (sources, left), (targets, right) = _keyed(trace, sources, keys), _keyed(trace, targets, keys)
    source, target = matches(left, right, _CROWD)
    return sources[source], targets[target]


def _executor_ops(trace: Trace) -> Links:
    """An op that runs apart from the executor that scheduled it."""
    ops = trace.named(tensorflow.DETACHED_OPS.__contains__)
    executors = trace.named(tensorflow.EXECUTOR.__eq__) if len(ops) else ops
    source, target = _equal(trace, executors, ops, [*tensorflow.EXECUTOR_KEYS])
    # A step has many executor spans; the last to start before the op is the one that ran it.
    order = np.argsort(-trace.start_ps[source], kind="stable")
    order = order[trace.start_ps[source[order]] <= trace.start_ps[target[order]]]
    order = order[first_rows(codes(target[order]))]
    apart = order[trace.track[source[order]] != trace.track[target[order]]]
    return Links("executor", source[apart], target[apart])


def _tpu_runs(trace: Trace) -> tuple[Array, Array]:
    """From `DoEnqueueProgram` to the module's run on the core that it names."""
    keys = [*xla.TPU_RUN_KEYS]
    modules, right = _keyed(trace, trace.in_category(NAMES.module_runs), keys)
    enqueues = trace.named(xla.TPU_LAUNCH.__eq__) if len(modules) else modules
    enqueues, left = _keyed(trace, enqueues, [*keys, xla.TPU_ORDINAL_KEY])
    left[2], right[2] = left[2] & xla.TPU_RUN_ID_MASK, right[2] & xla.TPU_RUN_ID_MASK
    ordinal = ints([xla.device_ordinal(track.process) for track in trace.tracks])
    right.append(ordinal[trace.track[modules]])
    for side, ids in ((left, enqueues), (right, modules)):
        side.append(trace.arg(ids, xla.TPU_CORE_TYPE_KEY).ints()[0])
    source, target = matches(left, right, _CROWD)
    return enqueues[source], modules[target]


def _contexts(trace: Trace) -> list[Links]:
    """XLA marks a producer with an id and a type, and its consumers with the same."""
    keys = (xla.PRODUCER_KEYS, xla.CONSUMER_KEYS)
    if not all(trace.args.may_have(id_key) for id_key, _ in keys):
        return []
    columns = trace.args.get(np.arange(len(trace)), xla.PRODUCER_KEYS + xla.CONSUMER_KEYS)
    sides = []
    for id_key, type_key in keys:
        context, present = columns[id_key].ints()
        ids = np.flatnonzero(present)
        sides.append((ids, [trace.host_of(ids), columns[type_key].ints()[0][ids], context[ids]]))
    (producers, left), (consumers, right) = sides
    source, target = matches(left, right, _CROWD)
    return [
        Links(xla.CONTEXT_KINDS.get(type_, "context"), producers[source[at]], consumers[target[at]])
        for type_, at in groups(left[1][source])
    ]


def launch_calls(trace: Trace) -> Array:
    """The calls that should have kernels. Those inside a graph's capture only record theirs."""
    calls = trace.outermost(trace.named(gpu_runtime.KERNEL_LAUNCH + gpu_runtime.GRAPH_LAUNCH))
    begins, ends = trace.named(gpu_runtime.BEGIN_CAPTURE), trace.named(gpu_runtime.END_CAPTURE)
    for host in np.unique(trace.host_of(union(begins, ends))).tolist():
        from_ps, to_ps = (
            np.sort(trace.start_ps[trace.on_host(each, host)]) for each in (begins, ends)
        )
        # The recording may begin or end in the middle of a capture.
        if len(to_ps) and to_ps[0] < from_ps.min(initial=trace.span_ps):
            from_ps = appended(0, from_ps)
        to_ps = appended(to_ps, trace.span_ps)[np.searchsorted(to_ps, from_ps)]
        is_captured = Intervals.union(from_ps, to_ps).at(trace.start_ps[calls]) >= 0
        calls = calls[~(is_captured & (trace.host_of(calls) == host))]
    return calls
