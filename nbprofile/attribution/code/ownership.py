"""Which of the user's lines, or else functions, led to an event or explains some time."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...execution.model import Execution
from ...frameworks import libraries, recorders
from ...trace.arrays import Array, codes, excluding, first_rows, groups, ints, is_among, union
from ...trace.intervals import Intervals
from ...trace.model import Trace
from . import source_code, whose_code
from .library_calls import LibraryCalls
from .source_code import LineTest, Source
from .whose_code import Whose

# A callee that explains this share of what its caller does is the better answer.
CALLEE_SHARE = 0.6
# A line that itself takes this share is the one to change, whatever calls it.
_OWN_SHARE = 0.25


class Culprit(NamedTuple):
    calls: Array
    longest: int
    share: float
    """Of the time to be explained."""


class Ownership:
    def __init__(self, execution: Execution) -> None:
        self._execution, self._trace, self.python = execution, execution.trace, execution.python
        self._lines = execution.lines

    @cached_property
    def _whose(self) -> Array:
        """By function. The extra last entry is for events that are no call."""
        python = self.python
        calls, traced = python.event[:0], python.functions[: python.traced_count]
        if not all(each.has_folder for each in traced):
            # A built-in, such as `next`, only passes a call on.
            has_file = np.array([bool(each.file) for each in python.functions], bool)
            calls = python.event[has_file[python.function_of(python.event)]]
        caller, callee = self._trace.ancestor(calls, calls), python.function_of(calls)
        caller = np.where(caller >= 0, python.function_of(caller), -1)
        first = first_rows(codes(caller, callee))
        pairs = zip(caller[first].tolist(), callee[first].tolist(), strict=True)
        found = whose_code.of_functions(traced, pairs)
        if stated := _user_files(self._trace):
            found = [
                whose_code.as_recorded(*each, stated) for each in zip(traced, found, strict=True)
            ]
        found += [Whose.user] * (len(python.functions) - len(traced))
        return np.array([each.value for each in (*found, Whose.library)])

    def is_user_code(self, ids: Array) -> Array:
        return (self._whose == Whose.user.value)[self.python.function_of(ids)]

    def is_profilers(self, ids: Array) -> Array:
        return (self._whose == Whose.profiler.value)[self.python.function_of(ids)]

    @cached_property
    def users(self) -> Array:
        """A tracer's calls of the user's functions, but for lambdas and comprehensions."""
        python = self.python
        is_named = [not each.is_anonymous or each.name == "<module>" for each in python.functions]
        own = python.event[self.is_user_code(python.event)]
        return own[np.array(is_named, bool)[python.function_of(own)]]

    def frames(self, host: int) -> Array:
        """The user's code as finely as it was recorded: a host's lines, or else its calls."""
        ids = self._lines.event if self._lines.are_recorded(host) else self.users
        return self._trace.on_host(ids, host)

    def user_frame(self, ids: Array) -> Array:
        """For each event, the innermost of the `frames` that led to it, or -1."""
        trace, found = self._trace, np.full(len(ids), -1)
        if not len(self.users) and not len(self._lines.event):
            return found
        ids = self._execution.work.on_thread(ids)
        for host, at in groups(trace.host_of(ids)):
            own = ids[at]
            if self._lines.are_recorded(host):
                found[at] = self._line_behind(host, own)
                continue
            frame = trace.at_or_above(own, self.users)
            # Autograd's thread and XLA's have no stacks, but run for whatever the loop is calling.
            is_open = (frame < 0) & ~self._execution.threads.in_workers[trace.track[own]]
            frame[is_open] = self.running_at(host, trace.start_ps[own[is_open]])
            found[at] = frame
        return found

    def _line_behind(self, host: int, ids: Array) -> Array:
        trace, graph = self._trace, self._execution.graph
        found = self._lines.behind(ids, graph.started_ps(host, ids))
        own = trace.at_or_above(ids, self._lines.event)
        # Where the launch of a device's work is lost, so is its line.
        found[is_among(ids, graph.work.on_devices)] = -1
        return np.where(own >= 0, own, found)

    def running_at(self, host: int, time_ps: Array) -> Array:
        """The innermost of the `frames` that the loop is in at each moment, or -1."""
        if self._lines.are_recorded(host):
            return self._lines.running_at(host, time_ps)
        trace, loop = self._trace, self._execution.threads.loop[host]
        if loop < 0 or not len(self.users):
            return np.full(len(time_ps), -1)
        running = trace.innermost_at(loop, time_ps)
        return np.where(running >= 0, trace.at_or_above(running, self.users), -1)

    def written_at(self, ids: Array) -> Array:
        """For work its launch, and for anything within a backward op the forward op."""
        return self._execution.op_calls.written_at(self._execution.work.on_thread(ids))

    def source(self, event: int, *tests: LineTest) -> Source:
        """The user's code that led to an event."""
        frame = int(self.user_frame(ints([event]))[0]) if event >= 0 else -1
        return source_code.locate(self.python.function(frame), *tests)

    def commonest_caller(self, ids: Array, weight: Array) -> Array:
        """Which of `ids` come from the user's function that has most of their weight."""
        frame = self.user_frame(ids)
        function = np.where(frame >= 0, self.python.function_of(frame), -1) + 1
        return function == np.bincount(function, weight).argmax()

    def common_source(self, ids: Array) -> Source:
        return self.source(int(ids[self.commonest_caller(ids, np.ones(len(ids)))][0]))

    def holding(self, host: int, during: Intervals) -> Source:
        """The innermost line that the loop is on for most of some time. Samples blur its edges."""
        found = self._deepest(self._lines.on_loop(self._lines.event, host), during, CALLEE_SHARE)
        return source_code.locate(found and self.python.function(found.longest))

    def outside_models(self, host: int) -> Array:
        """The loop's lines, but for those that a call of a model runs."""
        trace, lines = self._trace, self._lines
        models = lines.callees[trace.is_named(lines.callees, libraries.CALLS_MODULE)]
        ids = lines.on_loop(lines.event, host)
        return ids[trace.ancestor(ids, models) < 0]

    def models_caller(self, host: int, ids: Array) -> Source:
        """The line that calls the model whose ops or kernels these are."""
        during = Intervals.of(self._trace, self._execution.work.on_thread(ids))
        caller = self.culprit(self.outside_models(host), during)
        return self.source(caller.longest) if caller else self.common_source(ids[:5000])

    def culprit(self, calls: Array, during: Intervals) -> Culprit | None:
        """Among `calls`, the deepest function that explains most of what any of them does.

        Among lines, it is the one that takes most time itself, unless that time is spread widely.
        """
        trace, found = self._trace, self._deepest(calls, during, CALLEE_SHARE)
        if found is None or not is_among(calls[:1], self._lines.event)[0]:
            return found
        function, self_ps = self.python.function_of(calls), self._lines.self_ps(calls, during)
        totals_ps = np.bincount(function, self_ps)
        if totals_ps.max() < _OWN_SHARE * totals_ps.sum():
            return found
        own = (function == totals_ps.argmax()) & (self_ps > 0)
        share = (Intervals.of(trace, calls[own]) & during).total_ps / max(during.total_ps, 1)
        return Culprit(calls[own], int(calls[own][self_ps[own].argmax()]), share)

    def _deepest(self, calls: Array, during: Intervals, share: float) -> Culprit | None:
        trace, python = self._trace, self.python
        spent_ps = during.within(trace.start_ps[calls], trace.end_ps(calls))
        calls, spent_ps = calls[spent_ps > 0], spent_ps[spent_ps > 0]
        if not len(calls):
            return None
        function = python.function_of(calls)
        totals_ps = np.bincount(function, spent_ps * ~python.is_recursive(calls))
        weight = spent_ps / np.bincount(function, spent_ps)[function]
        depths = np.bincount(function, trace.depth[calls] * weight)
        own = function == np.argmax(np.where(totals_ps >= share * totals_ps.max(), depths, -1))
        share = (Intervals.of(trace, calls[own]) & during).total_ps / max(during.total_ps, 1)
        return Culprit(calls[own], int(calls[own][spent_ps[own].argmax()]), share)

    def main_callee(self, calls: Array) -> str:
        """The name of the function that takes most of these calls' time, if there is one."""
        trace, python = self._trace, self.python
        callees = python.event[np.isin(trace.parent[python.event], calls)]
        totals_ps = np.bincount(python.function_of(callees), trace.duration_ps[callees], 1)
        if totals_ps.max() <= CALLEE_SHARE * trace.duration_ps[calls].sum():
            return ""
        function = python.functions[totals_ps.argmax()]
        return "" if function.is_anonymous else function.name

    def library_calls(self, frames: Array, during: Intervals) -> LibraryCalls:
        """Those within some frames, but for the ones that only lead back to the user's code."""
        trace, lines = self._trace, self._lines
        if trace.is_in(frames[:1], recorders.OF_WATCH).any():
            ids = excluding(lines.callees, trace.ancestor(lines.event, lines.callees))
        else:
            ids = self.python.event[~self.is_user_code(self.python.event)]
            ids = union(ids, frames[~self.is_user_code(frames)])
        outer = trace.outermost(frames)
        whole_ps = int(during.within(trace.start_ps[outer], trace.end_ps(outer)).sum())
        return LibraryCalls.during(
            trace, ids[trace.at_or_above(ids, frames) >= 0], during, whole_ps
        )


def _user_files(trace: Trace) -> set[str]:
    facts = (trace.properties.get((host, recorders.RECORDING), {}) for host in trace.hosts)
    stated = (each.get("user_files") for each in facts)
    return {file for each in stated if isinstance(each, dict) for file in each}
