"""Tracing, compiling and tuning, once or again and again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...attribution.activities import Activities
from ...attribution.code import source_code
from ...attribution.code.source_code import Source
from ...attribution.ledger import Ledger
from ...attribution.loop import Loop
from ...execution.graph import changes
from ...execution.graph.replay import Change
from ...frameworks import jax, tensorflow
from ...trace.arrays import Array, appended, ints
from ...trace.intervals import Intervals
from .. import thresholds
from ..claim import Claim, Outside, Sight


class Compiling(NamedTuple):
    function: str
    is_tuning: bool
    total_ps: int
    steps_with: int


def find(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Compiling]]:
    loop, steps = activities.loop, ledger.steps
    execution, trace = loop.execution, loop.trace
    ids, compiling = (
        trace.on_host(execution.work.compilations, loop.host),
        execution.compiling(loop.host),
    )
    share = min(compiling.total_ps / max(trace.span_ps, 1), 1)
    if not (steps.compiles_again or share > thresholds.ONE_OFF_SHARE):
        return
    event = loop.longest(ids)
    name, source = _function(loop, ids, event)
    # It is the call that makes a function be compiled again, not the function.
    caller = loop.owners.holding(loop.host, compiling)
    source = caller if caller.file else source
    is_tuning = event in execution.work.benchmarks
    evidence = Compiling(name, is_tuning, compiling.total_ps, int(steps.compiles.sum()))
    if steps.compiles_again:
        extra = _first_runs(ledger, compiling)
        whole = compiling | extra | _instantiating(loop, compiling)
        cure = changes.of_loop(execution.graph, loop.host, whole)
        # A pool runs a whole program for one call, so only some of its ops fall in that time.
        ops = execution.graph.hosts[loop.host].pool_ops
        cure |= Change(work=ops[extra.at(trace.end_ps(ops)) >= 0])
        yield Claim(
            evidence, Sight(event, ids), source, cure, least_speedup=thresholds.WORTH_A_LINE
        )
    else:
        yield Claim(
            evidence, Sight(event, ids), source, key="once", outside=Outside(share, 1, True)
        )


def _first_runs(ledger: Ledger, compiling: Intervals) -> Intervals:
    """A new program's first run is slow too, so its step would last as long as the others do."""
    steps, compiles = ledger.steps.loop, ledger.steps.compiles
    if compiles.all():
        return Intervals()
    usual_ps, own = int(np.median(steps.length_ps[~compiles])), steps[compiles]
    first = np.minimum(np.searchsorted(compiling.end_ps, own.start_ps, "right"), len(compiling) - 1)
    from_ps = np.maximum(compiling.start_ps[first], own.start_ps)
    extra = Intervals(from_ps, np.minimum(from_ps + own.length_ps - usual_ps, own.end_ps))
    return extra[extra.length_ps > 0]


def _instantiating(loop: Loop, compiling: Intervals) -> Intervals:
    """TensorFlow optimises a graph that it has traced in the next call, before any op runs."""
    trace, execution = loop.trace, loop.execution
    calls = loop.driving(trace.named(tensorflow.FUNCTION_CALL.match))
    calls = trace.in_time_order(calls)
    following = np.searchsorted(trace.start_ps[calls], compiling.end_ps)
    calls = calls[np.unique(following[following < len(calls)])]
    begun_ps = appended(np.sort(trace.start_ps[execution.work.computing[loop.host]]), trace.span_ps)
    first_ps = begun_ps[begun_ps[:-1].searchsorted(trace.start_ps[calls])]
    return Intervals.union(trace.start_ps[calls], np.minimum(first_ps, trace.end_ps(calls)))


def _function(loop: Loop, ids: Array, event: int) -> tuple[str, Source]:
    """The function that takes longest to compile, and its place or else its caller's."""
    trace, python = loop.trace, loop.execution.python
    took_ps: Counter[str] = Counter()
    for name, ps in zip(trace.name[ids].tolist(), trace.duration_ps[ids].tolist(), strict=True):
        if (call := jax.CALL.match(trace.names[name])) and call[1]:
            took_ps[call[1]] += ps
    name = max(took_ps, key=took_ps.__getitem__, default="")
    # Tracing runs the function, so it is among the calls inside.
    users = trace.on_host(loop.owners.users, loop.host)
    traced = trace.outermost(users[trace.ancestor(users, ids) >= 0])
    functions = [python.functions[each] for each in np.unique(python.function_of(traced))]
    if function := next((each for each in functions if each.name == name or not name), None):
        return function.name, source_code.locate(function)
    runs = trace.on_host(trace.named(tensorflow.FUNCTION_CALL.match), loop.host)
    runs = trace.in_time_order(runs[trace.end_ps(runs) >= trace.end_ps(ints([event]))[0]])
    names = (
        tensorflow.FUNCTION_CALL.sub(r"\1", trace.names[each]) for each in trace.name[runs[:1]]
    )
    name = name or next(names, "")
    return name, loop.owners.source(event, source_code.calls(name))
