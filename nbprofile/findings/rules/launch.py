"""Starting the ops takes longer than running them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from ...analysis.costs.fixed import FixedCosts
from ...analysis.costs.sequence import KernelSequence
from ...attribution.activities import MODEL, Activities, Activity
from ...attribution.code.source_code import Source
from ...attribution.loop import Loop
from ...execution.graph.replay import Change
from ...execution.work import Kind
from ...frameworks import pytorch
from ...trace.arrays import Array
from .. import thresholds
from ..claim import Claim, Sight

# Many ops outside a compiled function; a loop over samples, classes or time steps; a model that is
# given little at a time; or a model of many small layers.
Why = Literal["eager", "loop", "small_batch", "layers"]


class Launches(NamedTuple):
    kernels: int
    """Of the kernels that find the device idle."""
    usual_ps: float
    why: Why

    @property
    def are_many(self) -> bool:
        return self.kernels >= thresholds.MANY_LAUNCHES


class TinyOps(NamedTuple):
    calls: int
    usual_ps: float
    why: Why


def find(
    activities: Activities,
    kernels: Callable[[], KernelSequence],
    shapes: list[list[int]],
    taken: Change,
) -> Iterator[Claim[Launches | TinyOps]]:
    """`shapes` are those of the model's first inputs, where they are known."""
    loop, work = activities.loop, activities.loop.execution.work
    # Each number that an embedding takes becomes a row.
    last = None if loop.trace.is_named(loop.ops, pytorch.EMBEDDING).any() else -1
    is_one_row = {math.prod(shape[:last]) for shape in shapes} == {1}
    costs = FixedCosts(activities, taken.time_on(loop.host), is_one_row)
    if work.computes_on_cpu(loop.host):
        yield from _on_cpu(loop, costs)
    elif work.has_device(loop.host) and not work.lacks_kernels(loop.host):
        yield from _on_device(activities, costs, kernels, is_one_row, taken)


def _is_eager(loop: Loop, costs: FixedCosts) -> bool:
    return len(costs.dispatches) >= thresholds.MANY_LAUNCHES * len(loop.steps)


def _why_repeated(loop: Loop, costs: FixedCosts, without_model: Why) -> Why:
    """A loop that holds most of the model's ops runs the model itself, or is its layers."""
    in_loop, in_all = (
        np.count_nonzero(loop.trace.is_named(ids, pytorch.MODEL_OP))
        for ids in (costs.repeated, costs.ops)
    )
    if 2 * in_loop <= in_all:
        return "loop" if in_all else without_model
    return "layers" if len(loop.training) else "small_batch"


def _on_cpu(loop: Loop, costs: FixedCosts) -> Iterator[Claim[TinyOps]]:
    # Tokens come one after another by nature.
    if loop.execution.host_steps[loop.host].passes:
        return
    ways: list[tuple[Array, Why]] = [(costs.repeated, _why_repeated(loop, costs, "loop"))]
    ways += (
        [(costs.dispatches, "eager")] if _is_eager(loop, costs) else [(costs.ops, "small_batch")]
    )
    for calls, why in ways:
        if len(calls) < thresholds.MANY_LAUNCHES:
            continue
        fixed = costs.of(calls)
        if fixed.share(loop.host) > thresholds.FIXED_SHARE:
            yield Claim(
                TinyOps(len(calls), float(np.median(loop.trace.duration_ps[calls])), why),
                Sight(int(calls[len(calls) // 2]), calls),
                _source(loop, calls, why),
                fixed.change,
                least_speedup=thresholds.WORTH_REWRITING,
            )
            return


def _source(loop: Loop, calls: Array, why: Why) -> Source:
    """A batch is given where the model is called, and a loop is cured where it runs."""
    models = calls[loop.trace.is_named(calls, pytorch.MODEL_OP)]
    if why == "small_batch" and len(models):
        return loop.owners.models_caller(loop.host, models)
    return loop.owners.common_source(calls[:5000])


def _on_device(
    activities: Activities,
    costs: FixedCosts,
    kernels: Callable[[], KernelSequence],
    is_one_row: bool,
    taken: Change,
) -> Iterator[Claim[Launches]]:
    loop, work = activities.loop, activities.loop.execution.work
    trace, host = loop.trace, loop.host
    # A loop that keeps stopping for results cannot run ahead, however cheap its launches are.
    stops = trace.on_host(taken.skipped_waits, host)
    if np.median(loop.steps.count(trace.start_ps[stops])) >= thresholds.READS_IN_A_LOOP:
        return
    launching, busy = activities.during(*MODEL) & loop.in_framework, work.busy(host)
    ids = trace.on_host(work.on_devices, host)
    ids = ids[(work.launch[ids] >= 0) & (work.kind[ids] != Kind.copy)]
    ids = ids[(launching & loop.steps).at(trace.start_ps[work.launch[ids]]) >= 0]
    late = ids[busy.at(trace.start_ps[ids] - 1) < 0]
    if not len(late):
        return
    why: Why = "small_batch" if is_one_row else "layers"
    cure = Change({host: launching})
    if _is_eager(loop, costs):
        # Jit takes the Python between the ops too, and fuses them.
        tracing = activities.during(*MODEL, Activity.python, Activity.unknown) & loop.steps
        why, cure = "eager", Change({host: tracing}, kernels().event[kernels().is_fused_away])
    elif not is_one_row and _why_repeated(loop, costs, "layers") == "loop":
        written = loop.owners.written_at(late[:5000])
        why = "loop" if np.mean(trace.at_or_above(written, costs.repeated) >= 0) > 0.5 else why
    evidence = Launches(len(late), float(np.median(trace.duration_ps[late])), why)
    yield Claim(
        evidence,
        Sight(int(late[len(late) // 2]), late),
        loop.owners.common_source(loop.owners.written_at(late[:5000])),
        cure,
        least_speedup=thresholds.WORTH_REWRITING if evidence.are_many else math.inf,
    )
