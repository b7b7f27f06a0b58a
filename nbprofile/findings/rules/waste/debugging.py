"""A switch for debugging has been left on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....attribution.activities import Activity
from ....execution.graph import changes
from ....execution.graph.replay import Change
from ....frameworks import NAMES, pytorch, tensorflow
from ....frameworks import settings as names
from ....frameworks.hardware.kernel_names import HEAVY
from ....trace.arrays import Array, is_among, position, union
from ....trace.intervals import Intervals
from ... import thresholds
from ...claim import Claim
from .work import ModelWork


class Switch(NamedTuple):
    name: str
    """As `run.settings` has it."""
    is_recorded: bool
    """Otherwise only its effects show."""


_Claims = Iterator[Claim[Switch]]


def _claim(
    work: ModelWork, name: str, ids: Array, cure: Change, rows: Change | None = None
) -> _Claims:
    if len(ids):
        yield work.claim(
            Switch(name, bool(work.settings.get(name))), ids, cure, work.set_at(name), rows=rows
        )


def _first_on(work: ModelWork, *switches: str) -> str:
    return next((each for each in switches if work.settings.get(each)), "")


def _stacks_ps(work: ModelWork, made: Array) -> Array:
    """What each op spends on stacks. Those that compute nothing themselves show what one costs."""
    own_ps = work.trace.self_ps[made]
    is_light = work.trace.is_named(made, pytorch.COMPUTES_NOTHING)
    is_light |= own_ps <= 3 * np.percentile(own_ps, 20)
    light_ps = own_ps[is_light]
    # The others also make a node for each of their parameters.
    rest_ps = len(work.nodes) * np.median(light_ps) - light_ps.sum()
    each_ps = max(rest_ps / max((~is_light).sum(), 1), light_ps.mean())
    return np.where(is_light, own_ps, np.minimum(own_ps, each_ps))


def anomaly(work: ModelWork) -> _Claims:
    """Each node of the graph gets the Python stack that made it, and has its result tested."""
    trace, graph = work.trace, work.execution.graph
    checks = work.execution.threads.calls(pytorch.NAN_CHECK, work.host)
    if not (len(checks) or work.settings.get(names.ANOMALY)):
        return
    checks = checks[is_among(trace.parent[checks], np.sort(work.nodes))]
    tested = union(trace.parent[work.steady(checks)])
    if 2 * len(tested) <= len(work.steady(work.nodes)):
        if not work.settings.get(names.ANOMALY):
            return
        checks = checks[:0]
    made = work.loop.learnt_from
    ops = work.loop.ops
    own_ps = _stacks_ps(work, made) if len(made) else made
    op = position(ops, trace.at_or_above(made, ops))
    saved_ps = np.bincount(op + 1, np.maximum(own_ps - thresholds.CALL_PS, 0), len(ops) + 1)[1:]
    cure = work.shorter(ops, saved_ps)
    cure |= changes.of_loop(graph, work.host, Intervals.of(trace, checks))
    yield from _claim(work, names.ANOMALY, union(checks, made), cure)


def blocking_launches(work: ModelWork) -> _Claims:
    """No launch returns before its kernel has ended."""
    trace, kernels = work.trace, work.execution.work.computing[work.host]
    if not work.execution.work.has_device(work.host):
        return
    launch = work.execution.work.launch[kernels]
    is_launched = (launch >= 0) & trace.is_in(launch, NAMES.runtime_calls)
    kernels, launch = kernels[is_launched], launch[is_launched]
    is_within = trace.end_ps(kernels) <= trace.end_ps(launch)
    is_within &= trace.start_ps[kernels] >= trace.start_ps[launch]
    # A tiny kernel may end within any launch.
    tells = trace.duration_ps[kernels] > thresholds.FUSIBLE_PS
    is_shown = tells.sum() >= thresholds.MANY_LAUNCHES and is_within[tells].mean() > 0.95
    if is_shown or (work.settings.get(names.LAUNCH_BLOCKING) and is_within.any()):
        calls = work.loop.driving(union(launch[is_within]))
        cure = work.shorter(calls, np.maximum(trace.duration_ps[calls] - thresholds.LAUNCH_PS, 0))
        # The GPU waits while the host goes from one launch to the next, which would be hidden.
        rows = Change({work.host: work.loop.bridged(calls)})
        yield from _claim(work, names.LAUNCH_BLOCKING, calls, cure, rows)


def checked_results(work: ModelWork) -> _Claims:
    """JAX waits for each call's results, and tests them on the host."""
    if name := _first_on(work, names.DEBUG_NANS, names.DEBUG_INFS):
        trace, threads = work.trace, work.execution.threads
        calls = trace.outermost(threads.calls(NAMES.compiled_call, work.host))
        launching = Intervals.of(trace, threads.calls(NAMES.program_launch, work.host))
        checking = Intervals.of(trace, calls) - launching - work.execution.compiling(work.host)
        waits = work.execution.graph.hosts[work.host].waits
        waits = waits[Intervals.of(trace, calls).at(trace.start_ps[waits]) >= 0]
        yield from _claim(work, name, calls, Change({work.host: checking}, skipped_waits=waits))


def checked_ops(work: ModelWork) -> _Claims:
    """TensorFlow follows each op with one that tests its result."""
    checks = work.ops[work.trace.is_named(work.ops, tensorflow.CHECKS_NUMERICS)]
    if len(work.of_one_step(checks)) >= thresholds.MANY_LAUNCHES:
        yield from _claim(work, names.CHECK_NUMERICS, checks, work.cheaper(checks, 0))


def not_compiled(work: ModelWork) -> _Claims:
    """Compiled, the step would be the ops' computing and none of the Python between them."""
    name = _first_on(work, names.DISABLE_JIT, names.RUN_EAGERLY, names.FUNCTIONS_EAGERLY)
    if not name:
        return
    trace, execution = work.trace, work.execution
    calls = execution.threads.calls(NAMES.dispatch + tensorflow.EAGER_KERNEL, work.host)
    python = work.activities.during(Activity.forward, Activity.backward, Activity.optimizer)
    python |= work.activities.during(Activity.unknown, Activity.python) & work.loop.bridged(calls)
    fused, computing = (
        Change(),
        union(work.ops, calls[trace.is_named(calls, tensorflow.EAGER_KERNEL)]),
    )
    if name == names.DISABLE_JIT:
        is_heavy = np.isin([op.kind for op in work.analyses.costs.calls.instructions] + [-1], HEAVY)
        light = work.ops[~is_heavy[work.analyses.costs.calls.instruction_of(work.ops)]]
        fused = work.cheaper(light, thresholds.FUSED_SHARE)
    if execution.work.computes_on_cpu(work.host):
        python -= Intervals.of(trace, work.loop.driving(computing))
    yield from _claim(work, name, calls, Change({work.host: python}) | fused)


RULES = (anomaly, blocking_launches, checked_results, checked_ops, not_compiled)
