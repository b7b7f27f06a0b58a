"""Which of a loop's calls of compiled functions learn, and which only run a model."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

import numpy as np

from ..execution import evidence
from ..execution.model import Execution
from ..frameworks import NAMES, jax, tensorflow
from ..trace.arrays import Array, excluding, is_among, union
from ..trace.intervals import Intervals


class CompiledCalls:
    """A name mostly tells. Where it does not, the ops that each call hands over do."""

    def __init__(self, execution: Execution, host: int) -> None:
        self._execution, self._trace, self._host = execution, execution.trace, host
        self.every = self._trace.outermost(execution.threads.calls(NAMES.compiled_call, host))

    @cached_property
    def _backward_modules(self) -> set[str]:
        return jax.with_backward_pass(self._trace.programs)

    @cached_property
    def learning(self) -> Array:
        """Those that hold a backward pass."""
        if len(self._returning_scores):
            work, name = self._execution.work, self._trace.name
            ops = work.computing[self._host]
            seen = self._handing_over(ops[work.are_backward(ops)])
            return self.every[np.isin(name[self.every], name[seen])]
        return self._calls_of(self._backward_modules)

    @cached_property
    def only_running(self) -> Array:
        """Those that run a model and hold no backward pass."""
        return self._calls_of(jax.with_products(self._trace.programs) - self._backward_modules)

    @cached_property
    def scoring(self) -> Array:
        """Those that hold no backward pass, and return nothing that another could learn from."""
        return excluding(self._returning_scores, self.learning)

    @cached_property
    def _returning_scores(self) -> Array:
        names = evidence.of_host(self._trace, self._host).scoring
        return self.every[self._trace.is_named(self.every, tensorflow.calls_of(names))]

    def _calls_of(self, modules: Collection[str]) -> Array:
        """`jit(f)` and `jit(grad(f))` have one name, as all lambdas do."""
        trace, ran = self._trace, self._execution.work.modules.events
        found = self.every[trace.is_named(self.every, jax.calls_of(modules))]
        is_shared = trace.is_named(found, jax.calls_of(trace.programs.keys() - modules))
        if not is_shared.any():
            return found
        ops = ran.event[np.array([each in modules for each in ran.module], bool)[ran.op]]
        return found[~is_shared | is_among(found, self._handing_over(ops))]

    def _handing_over(self, ops: Array) -> Array:
        trace, graph, calls = self._trace, self._execution.graph, self.every
        ops = graph.work.on_thread(trace.on_host(ops, self._host))
        calls = trace.in_time_order(calls)
        spans = Intervals(trace.start_ps[calls], trace.end_ps(calls))
        call = spans.at(graph.started_ps(self._host, ops))
        return union(calls[call[call >= 0]])
