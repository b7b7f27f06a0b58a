"""When a loop neither trains its model nor waits for it, or for its input."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...frameworks import NAMES, libraries, pytorch
from ...frameworks.inference import decoding
from ...trace.arrays import Array, appended, max_by, union
from ...trace.intervals import Intervals
from ..loop import GLUE_PS, Loop
from .line_times import LineTimes


class Aside:
    def __init__(self, loop: Loop) -> None:
        self._loop, self._fetching = loop, loop.execution.fetching(loop.host)

    @cached_property
    def evaluating(self) -> Intervals:
        """When a job that trains runs a model whose result it reads, and learns nothing from."""
        return _evaluating(self._loop)

    @cached_property
    def stretches(self) -> Intervals:
        """When it runs no model at all. Only lines can tell that."""
        loop, host = self._loop, self._loop.host
        if not loop.execution.lines.are_recorded(host):
            return Intervals()
        steps = loop.execution.host_steps[host].loop
        # Model.predict sets up a whole loop in each call, which may then compute next to nothing.
        calls = loop.in_callees(libraries.RUNS_LOOP)
        calls = calls[3 * loop.launched_ps(calls.start_ps, calls.end_ps) < calls.length_ps]
        # TensorFlow saves with ops of its own.
        calls |= loop.in_callees(libraries.SAVES) & loop.in_model & steps
        return (steps - loop.in_model - self._fetching - self.evaluating - loop.waiting) | calls

    @cached_property
    def times(self) -> LineTimes:
        fetching, evaluating = self._fetching - self.stretches, self.evaluating - self.stretches
        # A tracer of Python's calls also knows just when a long one begins and ends.
        loop, trace = self._loop, self._loop.trace
        calls = loop.execution.threads.on_loop(loop.execution.python.event, loop.host)
        calls = calls[trace.self_ps[calls] > np.maximum(GLUE_PS, 0.9 * trace.duration_ps[calls])]
        in_call = Intervals.of(trace, calls) & self.stretches
        return LineTimes(loop, [fetching, evaluating - fetching, self.stretches - in_call, in_call])


def _evaluating(loop: Loop) -> Intervals:
    trace = loop.trace
    if len(loop.learnt_from):
        models = loop.ops[trace.is_named(loop.ops, pytorch.MODEL_OP)]
        return _until_read(loop, models, union(loop.learnt_from, loop.training))
    compiled = loop.compiled
    if len(compiled.learning) and len(compiled.only_running):
        return _until_read(loop, compiled.only_running, compiled.learning)
    stated = loop.in_callees(libraries.EVALUATES)
    if len(compiled.learning):
        return Intervals.of(trace, compiled.scoring) | stated
    return stated if (stated.at(trace.start_ps[compiled.every]) < 0).any() else Intervals()


def _until_read(loop: Loop, models: Array, learners: Array) -> Intervals:
    """A frozen backbone or a teacher has no backward pass either, but its result goes straight into
    ops that have one. Sampling makes the data to learn from.
    """
    trace, ops = loop.trace, loop.ops
    learning, fetching = Intervals.of(trace, learners), loop.execution.fetching(loop.host)
    models = models[(learning | fetching).within(trace.start_ps[models], trace.end_ps(models)) == 0]
    if not len(models):
        return Intervals()

    def by_pause(time_ps: Array) -> Array:
        pause = np.searchsorted(learning.end_ps, np.abs(time_ps), "right")
        return max_by(pause, time_ps, len(learning) + 1, -(2**62))

    reads = union(loop.driving(trace.named(pytorch.READS_NUMBER + NAMES.value_wait)), loop.syncs)
    reads = reads[learning.at(trace.start_ps[reads]) < 0]
    from_ps = -by_pause(-trace.start_ps[models])
    to_ps = by_pause(appended(trace.end_ps(reads), fetching.start_ps))
    samples = by_pause(trace.start_ps[ops[trace.is_named(ops, decoding.SAMPLING)]]) >= 0
    return Intervals(from_ps, to_ps)[(from_ps < to_ps) & ~samples]
