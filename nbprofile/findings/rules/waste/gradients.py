"""Gradients that no optimizer uses, and dense ones of tables of which a batch reads few rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....analysis import settings
from ....analysis.costs import compiled
from ....attribution.code.source_code import Source
from ....execution.evidence import BackwardPass, Table
from ....frameworks import jax, pytorch, tensorflow
from ....frameworks.ops import operands
from ....hlo import kinds
from ....trace.arrays import Array, appended, ints, is_among, position, union
from ... import thresholds
from ...claim import Claim
from .work import SAMPLE, ModelWork


class Unused(NamedTuple):
    parameters: int
    are_cleared: bool


class UnusedGraph(NamedTuple):
    share: float
    """Of step time, in the ops that build it."""
    has_backward: bool
    """Whether the job has a backward pass over something else."""


class DenseUpdate(NamedTuple):
    largest: Table
    tables: int


def _unused_shares(work: ModelWork, nodes: Array, seen: BackwardPass) -> Array:
    """A pass in any step that runs the same nodes in the same order goes over the same graph."""
    trace, shares = work.trace, np.zeros(len(nodes))
    numbers = {name: at for at, name in enumerate(trace.names)}
    pattern = ints([numbers.get(pytorch.NODE_PREFIX + each, -1) for each in seen.nodes])
    if len(pattern) == len(seen.unused):
        first, names = np.arange(len(nodes) - len(pattern) + 1), trace.name[nodes]
        for at, name in enumerate(pattern.tolist()):
            first = first[names[first + at] == name]
        shares[first[:, None] + np.arange(len(pattern))] = seen.unused
    return shares


def _with_stores(is_store: Array, values: Array) -> Array:
    """For all nodes, from the values of the others. Storing a gradient follows computing it."""
    return appended(values, 0)[np.cumsum(~is_store) - 1]


def _stores(work: ModelWork) -> Array:
    return work.trace.is_named(work.nodes, (pytorch.NODE_PREFIX + pytorch.STORES_GRADIENT).__eq__)


def unused(work: ModelWork) -> Iterator[Claim[Unused]]:
    if not (passes := work.evidence.passes) or not len(work.nodes):
        return
    is_store = _stores(work)
    nodes = work.nodes[~is_store]
    each_pass = np.array([_unused_shares(work, nodes, each) for each in passes])
    main = passes[(each_pass @ work.trace.duration_ps[nodes]).argmax()]
    shares = _with_stores(is_store, each_pass.max(axis=0))
    if shares.any():
        found = Unused(main.parameters, main.are_cleared)
        cure = work.cheaper(work.nodes, 1 - shares)
        yield work.claim(
            found, work.nodes[shares > 0], cure, settings.line(work.trace, main.source)
        )


def unused_graph(work: ModelWork) -> Iterator[Claim[UnusedGraph]]:
    trace, loop = work.trace, work.loop
    calls = max(len(loop.steps), len(work.evidence.model_inputs))
    if not work.is_pytorch or calls < thresholds.FEW_STEPS:
        return
    nodes, ops = loop.training, work.ops
    if len(nodes):
        # Old files do not link a pass to its ops. What follows the last may wait for the next.
        if not len(loop.learnt_from):
            return
        ops = ops[trace.start_ps[ops] < trace.start_ps[nodes].max()]
    ops = ops[~is_among(ops, union(nodes, trace.at_or_above(loop.learnt_from, ops)))]
    models = ops[trace.is_named(ops, pytorch.MODEL_OP)]
    if not len(models) or (_nodes_made(work, models[:SAMPLE]) > 0).mean() < 0.5:
        return
    made, took_ps = _nodes_made(work, ops), trace.duration_ps[ops]
    saved_ps = np.minimum(made * thresholds.CALL_PS, took_ps // 2).astype(float)
    if work.execution.work.computes_on_cpu(work.host):
        # With no graph to keep them, one activation takes the memory of another.
        saved_ps += (made > 0) * (took_ps - saved_ps) * work.evidence.fresh_memory_share
    ledger = work.analyses.attribution.ledgers[work.host]
    # It costs memory whatever it costs in time, so it is told where it is much of the job.
    if (share := ledger.stake(work.cheaper(ops, 0)).share) >= thresholds.NOTABLE_SHARE:
        found, cure = UnusedGraph(share, len(nodes) > 0), work.shorter(ops, saved_ps)
        yield work.claim(found, models, cure, Source(), least_share=thresholds.ANY_SHARE)


def _nodes_made(work: ModelWork, ops: Array) -> Array:
    """Autograd numbers its nodes, and each op records the number that comes next."""
    every = work.loop.ops
    following = every[np.minimum(position(every, ops) + 1, len(every) - 1)]
    before, after = work.node_numbers(ops), work.node_numbers(following)
    is_known = (before >= 0) & (work.trace.track[ops] == work.trace.track[following])
    return np.maximum(after - before, 0) * is_known


def _kept(table: Table) -> float:
    share = table.lookups / table.rows
    return thresholds.SPARSE_ROW_COST * share if share < thresholds.SPARSE_SHARE else 1


def _found(tables: list[Table]) -> DenseUpdate:
    return DenseUpdate(max(tables, key=lambda each: each.rows * each.width), len(tables))


def dense_update(work: ModelWork) -> Iterator[Claim[DenseUpdate]]:
    if work.trace.programs:
        yield from _in_compiled_step(work)
        return
    tables, optimized = work.evidence.tables, work.evidence.optimized
    if not optimized:
        tables, optimized = _by_shapes(work)
    if not (large := [each for each in tables if _kept(each) < 1]):
        return
    saved = sum(each.rows * each.width * (1 - _kept(each)) for each in large)
    is_store = _stores(work)
    is_lookup = work.trace.is_named(work.nodes[~is_store], pytorch.RUNS_LOOKUP_NODE)
    lookups = work.nodes[_with_stores(is_store, is_lookup) > 0]
    updates = work.ops[work.is_updating(work.ops)]
    if not work.is_pytorch and not work.trace.is_named(updates, tensorflow.MAKES_DENSE).any():
        return
    cure = work.cheaper(lookups, 1 - saved / sum(each.rows * each.width for each in tables))
    clearing = work.execution.threads.calls(pytorch.CLEARS_GRADIENTS, work.host)
    clearing = clearing[~is_among(clearing, work.trace.ancestor(work.ops, clearing))]
    cure |= work.cheaper(union(updates, clearing), max(1 - saved / max(optimized, 1), 0))
    if len(ids := updates if len(updates) else lookups):
        yield work.claim(
            _found(large), ids, cure, Source(), rows=cure | work.cheaper(union(lookups, updates), 0)
        )


def _by_shapes(work: ModelWork) -> tuple[list[Table], int]:
    """The tables, and the size of all parameters, where another profiler has recorded shapes."""
    trace, tables, stored, multiplied = work.trace, [], 0, set()
    if not trace.name_mask(pytorch.DENSE_LOOKUP_GRADIENT.__eq__).any():
        return [], 0
    wanted = (pytorch.DENSE_LOOKUP_GRADIENT, pytorch.STORES_GRADIENT, pytorch.LINEAR)
    ids = work.of_one_step(trace.on_host(trace.named(wanted.__contains__), work.host))
    for event in ids[:SAMPLE].tolist():
        inputs = operands.parse(dict.fromkeys(operands.KEYS) | trace.args.of(event))
        given, name = operands.tensors(inputs), trace.names[trace.name[event]]
        if name == pytorch.STORES_GRADIENT:
            stored += sum(each.elements for each in given)
        elif name == pytorch.LINEAR:
            multiplied |= {each.dims for each in given}
        elif len(given) > 1 and given[0].dims and isinstance(rows := (*inputs, 0)[2], int):
            tables.append(Table(max(rows, 1), max(given[0].dims[-1], 1), given[1].elements))
    return [each for each in tables if (each.rows, each.width) not in multiplied], stored


def _in_compiled_step(work: ModelWork) -> Iterator[Claim[DenseUpdate]]:
    """The gradient of a lookup is a scatter into zeros, and all of that shape follows from it."""
    if not any(jax.SCATTER in program for program in work.trace.programs.values()):
        return
    inner = [e for each in filter(None, work.instructions) for e in compiled.inside(each)]
    products = (each for each in inner if kinds.kind(each) == kinds.MATMUL)
    multiplied = {tuple(sorted(e.shape.dims)) for each in products for e in each.operands}
    tables = {
        dims: Table(dims[0], dims[1], each.operands[-1].shape.elements // dims[1])
        for each in inner
        if each.opcode == "scatter" and jax.LOOKUP_GRADIENT(each.op_name)
        if len(dims := each.shape.dims) == 2 and all(dims) and tuple(sorted(dims)) not in multiplied
    }
    if large := {dims: each for dims, each in tables.items() if _kept(each) < 1}:
        by_size = {math.prod(dims): _kept(each) for dims, each in large.items()}
        kept = work.by_instruction(
            lambda each: min((by_size.get(e.elements, 1) for e in each.shape.arrays()), default=1),
            1,
        )
        if (kept < 1).any():
            cure = work.cheaper(work.ops, kept)
            yield work.claim(_found(list(large.values())), work.ops[kept < 1], cure, Source())
