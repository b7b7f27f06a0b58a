"""The backward pass computes the forward pass again, as gradient checkpointing has it do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....analysis.costs import compiled
from ....execution.graph.replay import Change
from ....frameworks import jax, pytorch
from ....frameworks.settings import CHECKPOINTING
from ....trace.arrays import Array, max_by, min_by, union
from ....trace.intervals import Intervals
from ... import thresholds
from ...claim import Claim
from .work import SAMPLE, ModelWork


class Recomputed(NamedTuple):
    needed_bytes: int
    """At most what the activations would take. 0 where that is not known."""
    free_bytes: int | None
    has_room: bool | None
    uses_transformers: bool


def _forward_ops_in_nodes(work: ModelWork) -> Array:
    """No formula of autograd's calls a whole layer's op, and none does so while noting nodes."""
    trace = work.trace
    layers = work.execution.threads.calls(pytorch.LAYER_OP, work.host)
    if not len(layers) or not len(work.nodes):
        return layers[:0]
    nodes = work.execution.threads.calls(pytorch.NODE, work.host)
    layers = trace.outermost(layers[trace.ancestor(layers, nodes) >= 0])
    if not len(layers) or (work.node_numbers(layers[:SAMPLE]) >= 0).mean() < 0.5:
        return layers[:0]
    ops = trace.on_host(work.execution.work.host_ops, work.host)
    holders = union(trace.ancestor(layers, nodes))
    ops = ops[np.isin(trace.ancestor(ops, nodes), holders) & ~trace.is_named(ops, pytorch.BACKWARD)]
    ops = trace.outermost(ops)
    return ops[work.node_numbers(ops) >= 0]


def _spans_in_nodes(work: ModelWork, ids: Array) -> Intervals:
    """In each node, from the first of these ops to the last."""
    trace = work.trace
    nodes, node = np.unique(trace.ancestor(ids, work.nodes), return_inverse=True)
    last_ps = max_by(node, trace.end_ps(ids), len(nodes), 0)
    first_ps = min_by(node, trace.start_ps[ids], len(nodes), 2**62)
    return Intervals.union(first_ps, last_ps)


def find(work: ModelWork) -> Iterator[Claim[Recomputed]]:
    needed_bytes, free_bytes = work.evidence.activation_bytes, work.evidence.free_bytes
    if work.is_pytorch:
        ids = _forward_ops_in_nodes(work)
    elif any(jax.RECOMPUTED.encode() in each for each in work.trace.programs.values()):
        sizes = work.by_instruction(
            lambda each: each.shape.bytes * (jax.RECOMPUTED in compiled.leading(each).op_name)
        )
        ids = work.ops[sizes > 0]
        needed_bytes = int(sizes[np.isin(work.ops, work.of_one_step(ids))].sum())
    elif names := set(work.evidence.recomputed):
        is_named = work.trace.is_named(work.ops, lambda name: name.partition(":")[0] in names)
        is_inside = work.by_instruction(lambda each: compiled.leading(each).op_name in names) > 0
        ids = work.ops[is_named | is_inside]
    else:
        return
    if not len(ids):
        return
    has_room = None
    if needed_bytes and free_bytes is not None:
        has_room = thresholds.ROOM_TIMES * needed_bytes < free_bytes
    rows = work.cheaper(ids, 0)
    if work.is_pytorch:
        # With the Python between those ops.
        rows |= Change({work.host: _spans_in_nodes(work, ids)})
    yield work.claim(
        Recomputed(needed_bytes, free_bytes, has_room, "transformers.version" in work.settings),
        ids,
        Change() if has_room is False else rows,
        work.set_at(CHECKPOINTING),
        rows=rows,
        least_share=thresholds.CURABLE_SHARE * (has_room is False),
    )
