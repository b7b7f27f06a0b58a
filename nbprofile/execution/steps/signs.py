"""Signs of steps in a recording that has little but the user's ranges and the GPU's work."""

from __future__ import annotations

import numpy as np

from ...frameworks import NAMES, pytorch
from ...frameworks.hardware import gpu_runtime, nvtx
from ...frameworks.inference import decoding
from ...frameworks.names import Patterns
from ...trace.arrays import Array, appended, codes, first_rows, groups, union
from ...trace.intervals import Intervals
from ..threads import Threads
from ..work import Work

# An optimizer runs a few other kernels between those of its groups of parameters.
_KERNELS_WITHIN_UPDATE = 8
# What repeats with fewer ops than this is a layer.
_OPS_IN_A_PASS = 10


def doing_ps(work: Work, host: int) -> Array:
    """When each of a host's ops and launches began, ascending."""
    trace = work.trace
    doing = union(trace.on_host(work.on_cpu, host), work.launch_sources(host))
    return np.sort(trace.start_ps[doing], kind="stable")


def user_ranges(threads: Threads, work: Work, host: int) -> Array:
    """The user's annotations, leaving out those of threads that only work beside the loop."""
    trace = work.trace
    ids = trace.on_threads(trace.on_host(trace.in_category(NAMES.annotations), host))
    ids = ids[~trace.is_named(ids, NAMES.own_annotation)]
    own = threads.on_driving(ids, host)
    return own if len(own) else ids


def named_steps(work: Work, ranges: Array, names: Patterns, host: int) -> Array:
    """Those that are named like steps and hold most of the work, as `optimizer step` does not."""
    trace = work.trace
    ids = ranges[trace.is_named(ranges, names)]
    if not len(ids):
        return ids
    kind = np.array([nvtx.without_number(trace.names[each]) for each in trace.name[ids]], object)
    kinds = [trace.outermost(ids[at]) for _, at in groups(codes(trace.track[ids], kind))]
    times_ps = doing_ps(work, host)
    for own in sorted(kinds, key=lambda each: -trace.duration_ps[each].sum()):
        held = Intervals.of(trace, own)
        during = (times_ps >= trace.start_ps[own[0]]) & (times_ps <= trace.end_ps(own).max())
        # What comes before and after is the job's start and end, unless there is a single range.
        total = during.sum() if len(own) > 1 else len(times_ps)
        if 2 * (held.at(times_ps) >= 0).sum() >= total:
            return own
    return ids[:0]


def first_of_round(work: Work, ranges: Array, repeated: Array) -> Array:
    """Where `forward`, `backward` and `update` take turns, the ranges that open each round."""
    trace = work.trace
    if len(repeated) < 2:
        return repeated
    ids = ranges[trace.track[ranges] == trace.track[repeated[0]]]
    for _, at in groups(codes(trace.name[ids])):
        rounds = np.searchsorted(repeated, ids[at])
        if np.array_equal(rounds, np.arange(len(repeated))):
            return ids[at]
    return repeated


def hold_most_work(work: Work, ranges: Array, rounds: Array, host: int) -> bool:
    """Whether `ranges` hold most of what is done during `rounds`, unlike a range in a layer."""
    trace, times_ps = work.trace, doing_ps(work, host)
    if not len(rounds):
        return False
    times_ps = times_ps[
        (times_ps >= trace.start_ps[rounds[0]]) & (times_ps < trace.end_ps(rounds)[-1])
    ]
    return bool(2 * (Intervals.of(trace, ranges).at(times_ps) >= 0).sum() >= len(times_ps))


def repeated_passes(work: Work, threads: Threads, host: int) -> Array:
    """The first call of each forward pass, where the same model is run again and again.

    Its layers repeat too, but they leave out an embedding or a head. Passes leave out nothing.
    """
    trace = work.trace
    calls = ids = trace.outermost(threads.on_loop(work.host_ops, host))
    if not len(ids):
        ids = trace.on_host(work.on_devices, host)
        ids = ids[trace.is_in(ids, NAMES.kernels) & (work.launch[ids] >= 0)]
        ids = ids[np.argsort(trace.start_ps[work.launch[ids]], kind="stable")]
        calls = work.launch[ids].astype(np.int64)
    is_models = trace.is_named(ids, pytorch.MODEL_OP + decoding.MODEL)
    model, name = np.flatnonzero(is_models), codes(trace.name[ids])
    around = trace.ancestor(calls[model], trace.outermost(threads.named(NAMES.module_call, host)))
    if not len(model) or (around[0] >= 0 and (around == around[0]).all()):
        return calls[:0]
    # A window may hold nothing but a transformer's layers.
    if (
        trace.is_named(ids, decoding.ATTENTION).any()
        and not trace.is_named(ids, decoding.INPUT_LAYER).any()
    ):
        return calls[:0]
    counts, before = np.bincount(name), np.cumsum(is_models)
    fits = (counts > 1) & (len(model) % counts == 0) & (counts * _OPS_IN_A_PASS <= len(ids))
    # What comes once in each pass has the same number of the model's ops between its calls.
    for rarest in np.flatnonzero(fits)[np.argsort(counts[fits], kind="stable")].tolist():
        passes = model.reshape(counts[rarest], -1)
        at = np.flatnonzero(name == rarest)
        is_even = (np.diff(before[at]) == passes.shape[1]).all()
        is_even &= (
            np.mean(np.diff(at) == at[-1] - at[-2]) >= 0.5 and at[-1] - at[-2] >= _OPS_IN_A_PASS
        )
        # A first pass may run other kernels, as a prefill does.
        if is_even and passes.shape[1] > 1 and (name[passes[1:]] == name[passes[-1]]).all():
            return calls[passes[:, 0]]
    return calls[:0]


def last_updates(work: Work, host: int) -> Array:
    """The launch of the last kernel of each of an optimizer's steps, on the first device."""
    trace = work.trace
    ids = trace.on_host(work.on_devices, host)
    updates = ids[trace.is_named(ids, gpu_runtime.UPDATE_KERNEL) & (work.launch[ids] >= 0)]
    if not len(updates):
        return updates
    updates = updates[trace.track[updates] == trace.track[updates[0]]]
    others = ids[~trace.is_named(ids, gpu_runtime.MULTI_TENSOR_KERNEL)]
    is_last = appended(np.diff(np.searchsorted(others, updates)) > _KERNELS_WITHIN_UPDATE, True)
    launches = work.launch[updates[is_last]].astype(np.int64)
    return launches[first_rows(codes(launches))]


def whole_graphs(work: Work, host: int) -> Array:
    trace = work.trace
    ids = trace.on_host(work.on_devices, host)
    return ids[trace.is_named(ids, gpu_runtime.is_whole_graph) & (work.launch[ids] >= 0)]
