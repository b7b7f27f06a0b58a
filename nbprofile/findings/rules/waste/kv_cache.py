"""Each token is made by running the whole sequence through the model again."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....analysis.costs import fixed, tuned
from ....analysis.costs.kernels import KernelCosts
from ....attribution.activities import MODEL, Activities
from ....execution.graph.replay import Change
from ....frameworks import pytorch
from ....frameworks.hardware.kernel_names import Class
from ....frameworks.inference.serving import Phase
from ....trace.arrays import Array, ints
from ...claim import Claim, Sight

# Where a device's rates or the weights' sizes are unknown: reading the weights takes about as long
# as multiplying so many rows by them.
_ROWS_ON_CPU, _ROWS_ON_GPU = 12, 100


class NoCache(NamedTuple):
    tokens: float
    new_tokens: float


def find(
    activities: Activities, costs: KernelCosts, shapes: Sequence[Sequence[int]]
) -> Iterator[Claim[NoCache]]:
    """`shapes` are those of the model's first inputs, which tell where the trace has none."""
    loop, steps = activities.loop, activities.loop.execution.host_steps[activities.loop.host]
    trace, work, passes = loop.trace, loop.execution.work, steps.passes
    if passes is None or passes.is_server:
        return
    decodes = np.flatnonzero(passes.phase[1:] == Phase.decode) + 1
    tokens, before = passes.tokens[decodes], passes.tokens[decodes - 1]
    if (passes.tokens < 0).any():
        seen = ints([math.prod(each) for each in shapes])
        tokens, before = seen[1:], seen[:-1]
    if min(len(decodes), len(tokens)) < 2 or (tokens <= before).any():
        return
    found = NoCache(float(np.median(tokens)), float(np.median(tokens - before)))
    decoding = steps.loop[decodes] & activities.during(*MODEL)
    ids = work.computing[loop.host]
    ids = ids[decoding.at(trace.start_ps[work.on_thread(ids)]) >= 0]
    if not len(ids):
        return
    if work.has_device(loop.host):
        cure = Change(work=ids, work_scale=_on_device(costs, ids, found))
    else:
        rows = np.where(trace.is_named(ids, pytorch.MATMUL), _ROWS_ON_CPU, 0)
        gone = 1 - np.maximum(rows, found.new_tokens) / found.tokens
        cure = Change({loop.host: fixed.computing(loop.execution, ids, gone)})
    source = loop.owners.models_caller(loop.host, ids)
    yield Claim(found, Sight(int(passes.event[decodes[0]]), passes.event[decodes]), source, cure)


def _on_device(costs: KernelCosts, ids: Array, found: NoCache) -> Array:
    """The share of each kernel's time that is left. A matmul still has to read its weights."""
    time_ps, is_matmul = costs.trace.duration_ps[ids], costs.kind(ids) == Class.matmul
    costed, peaks = costs.costed(ids), costs.peaks(int(ids[0]))
    reading_ps = time_ps * _ROWS_ON_GPU / found.tokens
    if peaks:
        weights = [op.inputs[-1].bytes if op.inputs else math.nan for op in costed.ops]
        known_ps = tuned.reading_ps(peaks, np.array(weights, float)[costed.op] * costed.share)
        reading_ps = np.where(np.isnan(known_ps), reading_ps, known_ps)
    left_ps = np.maximum(time_ps * found.new_tokens / found.tokens, reading_ps * is_matmul)
    result: Array = np.minimum(np.maximum(left_ps, tuned.LEAST_PS) / np.maximum(time_ps, 1), 1)
    return result
