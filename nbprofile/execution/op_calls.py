"""The framework's ops as threads called them, with their shapes and their part in training."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..frameworks import NAMES, onnx, pytorch
from ..frameworks.ops.op_names import parse_op
from ..trace import nesting
from ..trace.arrays import (
    Array,
    appended,
    codes,
    first_rows,
    joined,
    max_by,
    nearest_marked,
    position,
    union,
)
from ..trace.intervals import Intervals
from ..trace.model import Trace
from .op_runs import OpRuns


class OpCalls:
    def __init__(self, trace: Trace, ops: Array) -> None:
        self._trace, self._ops = trace, ops

    @cached_property
    def _has_straddling(self) -> bool:
        """A Python frame that straddles an op hides it from the trace's own nesting."""
        return bool(self._trace.is_thread[list(self._trace.crossed_tracks)].any())

    @cached_property
    def runs(self) -> OpRuns:
        trace, ops = self._trace, self._ops
        # These are no ops, but as in the frameworks' own tables they come out of an op's self time.
        others = trace.in_category(NAMES.runtime_calls + NAMES.annotations + NAMES.iterators)
        ids = union(ops, others)
        track, duration_ps = trace.track[ids], trace.duration_ps[ids]
        if self._has_straddling:
            parent = nesting.parents(track, trace.end_ps(ids), duration_ps > 0)
        else:
            parent = position(ids, trace.ancestor(ids, ids))
        self_ps = nesting.self_times(track, trace.start_ps[ids], duration_ps, parent)[0]
        code = codes(trace.name[ops] * np.int64(len(trace.categories)) + trace.category[ops])
        keys = [_describe(trace, event) for event in ops[first_rows(code)].tolist()]
        runs = OpRuns.by_key(ops, code, keys, self_ps[position(ids, ops)])
        # An op that calls itself, as overloads do, takes its time once.
        parent = parent[position(ids, runs.event)]
        repeats = (parent >= 0) & (trace.name[ids[parent]] == trace.name[runs.event])
        runs.total_ps = np.where(repeats, 0, trace.duration_ps[runs.event])
        return runs

    def around(self, ids: Array, outermost: bool = False) -> Array:
        """For each event, the run of the op that it happens in, or -1."""
        return position(self.runs.event, self._enclosing(ids, self.runs.event, outermost))

    def outermost_named(self, ids: Array, test: Callable[[str], object]) -> Array:
        """For each event, the outermost op around it whose name passes the test, or -1."""
        events = self.runs.event
        return self._enclosing(ids, events[self._trace.is_named(events, test)], outermost=True)

    def _enclosing(self, ids: Array, ops: Array, outermost: bool) -> Array:
        trace = self._trace
        if not len(ops) or not len(ids):
            return np.full(len(ids), -1)
        if not self._has_straddling:
            return trace.ancestor(ids, trace.outermost(ops) if outermost else ops)
        both = union(ops, ids)
        parent = nesting.parents(trace.track[both], trace.end_ps(both), position(ops, both) >= 0)
        found = parent[position(both, ids)]
        if outermost:
            found = appended(nearest_marked(parent, parent < 0), -1)[found]
        return appended(both, -1)[found]

    def shapes(self, runs: Array) -> Array:
        """The shapes of the inputs as recorded, or ""."""
        shapes = np.full(len(runs), "", object)
        for column in self._trace.args.get(self.runs.event[runs], NAMES.input_shape_keys).values():
            shapes = np.where(shapes == "", column.texts(), shapes)
        return shapes

    @cached_property
    def forward_links(self) -> tuple[Array, Array]:
        """Forward ops, and the backward op of each."""
        links = [each for each in self._trace.links if each.kind in pytorch.FORWARD_TO_BACKWARD]
        return joined([each.source for each in links]), joined([each.target for each in links])

    @cached_property
    def forward(self) -> Array:
        """The ops that a backward op is linked to."""
        return union(self.forward_links[0])

    def written_at(self, ids: Array) -> Array:
        """Each event itself or, within a backward op, the forward op that the user wrote."""
        forward, backward = self.forward_links
        order = np.argsort(backward)
        at = position(backward[order], self._trace.at_or_above(ids, backward))
        return np.where(at >= 0, appended(forward[order], -1)[at], ids)

    @cached_property
    def training(self) -> Array:
        """The backward pass's outermost ops, and the optimizer's steps, which may hold them."""
        trace = self._trace
        backward, optimizer = trace.named(NAMES.backward_op), trace.named(NAMES.optimizer_step)
        return trace.on_threads(union(trace.outermost(backward), optimizer))

    def updates(self, host: int) -> tuple[Array, Intervals]:
        """The optimizer's steps, and each one's time after any backward pass that it holds."""
        trace, training = self._trace, self._trace.on_host(self.training, host)
        is_step = trace.is_named(training, NAMES.optimizer_step)
        # A wrapper's step holds that of the optimizer which it wraps.
        steps = training[is_step]
        steps = trace.in_time_order(steps[~np.isin(steps, trace.ancestor(steps, steps))])
        spans = Intervals(trace.start_ps[steps], trace.end_ps(steps))
        backward_ps = trace.end_ps(training[~is_step])
        last_ps = max_by(spans.at(backward_ps) + 1, backward_ps, len(steps) + 1, 0)[1:]
        return steps, Intervals(np.maximum(spans.start_ps, last_ps), spans.end_ps)


def _describe(trace: Trace, event: int) -> tuple[str, str]:
    name, category = trace.names[trace.name[event]], trace.categories[trace.category[event]]
    if category in onnx.OPS:
        type_ = trace.args.of(event).get(onnx.OP_TYPE_KEY, "")
        return name.removesuffix(onnx.OP_SUFFIX), str(type_)
    if category in pytorch.OPS:
        return name, pytorch.op_type(name)
    return parse_op(name) or (name, "")
