"""Time that a loop loses to Python which neither trains the model nor fetches its batches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..execution.model import Execution
from ..execution.work import Kind
from ..frameworks import NAMES, pytorch
from ..trace.arrays import Array, codes, excluding, groups, ints, joined, union
from ..trace.intervals import Intervals
from ..trace.model import PS_PER_US

# Between ops that are closer than this, Python only passes from one to the next.
_GLUE_PS = 1000 * PS_PER_US
# Less than this share of the steps' time is not worth naming.
_LEAST_SHARE = 0.03
# What starts this share of the computing, step after step, is the training itself.
_TRAINING_SHARE = 0.3


@dataclass(eq=False)
class Stall:
    """Steady or recurring. `calls` is empty where nothing was recorded meanwhile."""

    host: int
    calls: Array
    stretches: Intervals
    lost: Intervals
    """The part of `stretches` in which the loop does not wait for the model's work."""
    by_step_ps: Array
    """The time lost in each step after warm-up."""
    computes: bool = False
    """Whether its own computing counts as lost, as that of validation does."""
    extra_ops: float = 0
    """For slow steps that are known only by their ops: how many times the usual number."""

    @property
    def struck(self) -> Array:
        """The steps that bear the brunt of it."""
        return _struck(self.by_step_ps)

    @property
    def period(self) -> int:
        """It strikes every so many steps, or 0 if it keeps to no such number."""
        periods = np.unique(np.diff(self.struck))
        return int(periods[0]) if self.is_recurring and len(periods) == 1 and periods[0] > 1 else 0

    @property
    def is_recurring(self) -> bool:
        return _is_recurring(self.by_step_ps)


def _struck(by_step_ps: Array) -> Array:
    return np.flatnonzero(by_step_ps > 0.2 * by_step_ps.max(initial=0))


def _is_recurring(by_step_ps: Array) -> bool:
    struck = _struck(by_step_ps)
    is_uneven = bool(by_step_ps[struck].sum() > 0.6 * by_step_ps.sum())
    return is_uneven and 2 * len(struck) <= len(by_step_ps)


class LoopTime:
    """One host's loop, by what it is doing."""

    def __init__(self, execution: Execution, host: int) -> None:
        self._execution, self._trace, self._host = execution, execution.trace, host
        self._steps = execution.host_steps[host].steady_loop
        self._least_ps = _LEAST_SHARE * execution.host_steps[host].steady.total_ps
        loop = execution.threads.loop[host]
        self._on_loop = self._trace.events_of(ints([loop] if loop >= 0 else []))

    def _driving(self, ids: Array) -> Array:
        return self._execution.threads.on_driving(ids, self._host)

    def _bridged(self, ids: Array) -> Intervals:
        return Intervals.union(self._trace.start_ps[ids], self._trace.end_ps(ids), _GLUE_PS)

    @cached_property
    def in_framework(self) -> Intervals:
        """When the loop starts one op after another."""
        execution, work = self._execution, self._execution.work
        calls = self._trace.in_category(NAMES.runtime_calls)
        ids = self._driving(union(work.on_cpu, work.host_ops, calls, np.sort(work.launches.source)))
        dispatches = execution.waits.dispatches(self._host)
        start_ps = np.append(self._trace.start_ps[ids], dispatches.start_ps)
        return Intervals.union(
            start_ps, np.append(self._trace.end_ps(ids), dispatches.end_ps), _GLUE_PS
        )

    @cached_property
    def _training(self) -> Array:
        return self._driving(self._execution.op_calls.training)

    @cached_property
    def _in_model(self) -> Intervals:
        trace, work = self._trace, self._execution.work
        ops = self._driving(work.host_ops)
        frames = union(self._driving(trace.named(NAMES.module_call)), self._training)
        forward = joined(
            [each.source for each in trace.links if each.kind in pytorch.FORWARD_TO_BACKWARD]
        )
        is_models = (trace.ancestor(ops, frames) >= 0) | np.isin(ops, union(forward, frames))
        # Python inside an op, as a custom op or an autograd function has, is that op's work.
        is_models |= np.isin(ops, trace.ancestor(self._driving(self._execution.python.users), ops))
        if not len(self._training) and work.computes_on_cpu(self._host):
            is_models |= trace.self_ps[ops] > _GLUE_PS // 5
        return self._bridged(ops[is_models])

    @cached_property
    def _own(self) -> Intervals:
        """The steps, less the profiler's own calls."""
        trace, python = self._trace, self._execution.python
        calls = self._on_loop[python.is_profilers(self._on_loop)]
        # Those that wrap the user's work are not the profiler's time.
        held = union(
            self._on_loop[python.is_user_code(self._on_loop)],
            self._driving(self._execution.work.host_ops),
        )
        calls = excluding(calls, trace.ancestor(held, calls)) if len(calls) else calls
        calls = calls[~self._is_training[np.searchsorted(self._on_loop, calls)]]
        calls = (
            calls[[python.functions[f].name != "wrapper" for f in python.function_of(calls)]]
            if len(calls)
            else calls
        )
        return self._steps - Intervals.of(trace, calls) - self._execution.compiling(self._host)

    @cached_property
    def _spare(self) -> Intervals:
        """When the loop neither waits, nor fetches, nor runs the model."""
        execution, host = self._execution, self._host
        syncs = Intervals.of(self._trace, self._driving(execution.waits.syncs))
        waiting = execution.graph.hosts[host].blocked | syncs | execution.fetching(host)
        return self._own - waiting - self._in_model

    def _launched_ps(self, start_ps: Array, end_ps: Array) -> Array:
        """How much computing is started within each range."""
        time_ps, so_far_ps = self._launches
        return (
            so_far_ps[np.searchsorted(time_ps, end_ps)]
            - so_far_ps[np.searchsorted(time_ps, start_ps)]
        )

    @cached_property
    def _launches(self) -> tuple[Array, Array]:
        trace, work = self._trace, self._execution.work
        queues = self._execution.graph.hosts[self._host].queues
        ops = self._driving(work.of_kind(Kind.compute, self._host))
        # Work for a pool counts as launched when its call ends, which is just outside that call.
        handed_ps = (each.launched_ps - (each.event < 0) for each in queues)
        time_ps = joined([trace.start_ps[ops], *handed_ps])
        took_ps = joined([trace.self_ps[ops], *(each.end_ps - each.start_ps for each in queues)])
        order = np.argsort(time_ps, kind="stable")
        return time_ps[order], np.append(0, np.cumsum(took_ps[order]))

    def _are_training(self, ids: Array) -> Array:
        """Which events hold a step, its backward pass or its optimizer, or else its computing."""
        trace, marks = self._trace, self._execution.host_steps[self._host].marks
        start_ps, end_ps = trace.start_ps[ids], trace.end_ps(ids)
        first = np.minimum(np.searchsorted(marks.start_ps, start_ps), len(marks.event) - 1)
        found = (start_ps <= marks.start_ps[first]) & (end_ps >= marks.end_ps[first])
        found |= np.isin(ids, self._execution.threads.markers)
        if len(self._training):
            begun_ps = np.sort(trace.start_ps[self._training])
            return found | (np.searchsorted(begun_ps, start_ps) < np.searchsorted(begun_ps, end_ps))
        launched_ps, name = self._launched_ps(start_ps, end_ps), codes(trace.name[ids])
        every_ps = self._launched_ps(marks.start_ps, marks.end_ps)
        enough_ps = max(_TRAINING_SHARE * np.median(every_ps), 1)
        step = np.searchsorted(marks.start_ps, start_ps, "right")
        pair = codes(name, step)
        is_heavy = (np.bincount(pair, launched_ps) >= enough_ps)[pair] & (launched_ps > 0)
        heavy_steps = np.bincount(name, is_heavy / np.maximum(np.bincount(pair, is_heavy), 1)[pair])
        return found | (is_heavy & (2 * heavy_steps.round() > len(marks.event))[name])

    @cached_property
    def _is_training(self) -> Array:
        return self._are_training(self._on_loop)

    def stalls(self) -> list[Stall]:
        """The user's functions have the first claim on the time, then spans, then other calls."""
        trace, python, ids = self._trace, self._execution.python, self._on_loop
        if not len(ids) or not self._steps.total_ps:
            return []
        ids = ids[~self._is_training & ~trace.is_in(ids, NAMES.bookkeeping)]
        is_span = trace.is_in(ids, NAMES.annotations)
        is_span[is_span] = ~trace.is_named(ids[is_span], NAMES.own_annotation)
        apart = trace.on_host(trace.on_tracks(lambda track: track.kind == "async"), self._host)
        spans = union(ids[is_span], apart[~self._are_training(apart)])
        others = ids[~trace.is_in(ids, NAMES.host_ops + NAMES.runtime_calls)]
        # A generator or a wrapper that only passes a call on says nothing about it.
        tiers = (np.intersect1d(ids, python.users), spans, others)
        found: list[Stall] = []
        claimed = Intervals()
        for tier in tiers:
            # Without stacks, the ops in a span cannot be told from the model's.
            spare = self._spare if tier is tiers[0] else self._spare - self.in_framework
            for stall in self._by_name(trace.outermost(tier), self._own - claimed, spare - claimed):
                if tier is not others or stall.by_step_ps.max() >= _GLUE_PS:
                    found.append(stall)
                    claimed |= stall.stretches
        found += self._unrecorded(self._spare - self.in_framework - claimed)
        return found + self._busier_steps(found)

    def _by_step(self, moments: Intervals) -> Array:
        return moments.within(self._steps.start_ps, self._steps.end_ps)

    def _by_name(self, ids: Array, free: Intervals, spare: Intervals) -> Iterator[Stall]:
        trace = self._trace
        function = self._execution.python.function_of(ids)
        name = codes(np.where(function >= 0, function, -1 - trace.name[ids].astype(np.int64)))
        is_long = (
            np.bincount(name, free.within(trace.start_ps[ids], trace.end_ps(ids))) > self._least_ps
        )
        ids, name = ids[is_long[name]], name[is_long[name]]
        fetching = self._execution.fetching(self._host)
        for _, at in groups(name):
            stretches = Intervals.of(trace, ids[at]) & free
            lost = stretches & spare
            whole_ps = self._by_step(stretches)
            # Computing that only some steps do, as validation is, is no part of training either.
            computes = (
                self._launched_ps(stretches.start_ps, stretches.end_ps).sum() > self._least_ps
            )
            computes = (
                bool(computes) and _is_recurring(whole_ps) and not self._is_usual_work(ids[at])
            )
            if computes:
                lost = stretches
            elif (stretches & fetching).total_ps > 0.5 * stretches.total_ps:
                continue
            if lost.total_ps > self._least_ps and not self._mostly_reads(ids[at], stretches):
                # A function that also runs the model, or fetches its batch, has to go on doing so.
                stretches = stretches if computes else stretches - self._in_model - fetching
                yield Stall(self._host, ids[at], stretches, lost, self._by_step(lost), computes)

    def _mostly_reads(self, calls: Array, stretches: Intervals) -> bool:
        """Whether it fetches one value after another from a device, which is a fault of its own."""
        syncs = self._driving(self._execution.waits.syncs)
        inside = np.count_nonzero(stretches.at(self._trace.start_ps[syncs]) >= 0)
        in_ops = (stretches & self.in_framework).total_ps > 0.5 * stretches.total_ps
        has_device = self._execution.work.has_device(self._host)
        return bool(
            has_device
            and in_ops
            and inside >= 5 * len(calls)
            and not _is_recurring(self._by_step(stretches))
        )

    def _is_usual_work(self, calls: Array) -> bool:
        """Whether the model is called here in most steps, however unevenly long that takes."""
        trace = self._trace
        computes = self._launched_ps(trace.start_ps[calls], trace.end_ps(calls)) > 0
        step = self._steps.at(trace.start_ps[calls[computes]])
        return 2 * len(np.unique(step[step >= 0])) > len(self._steps)

    def _unrecorded(self, left: Intervals) -> list[Stall]:
        """Long stretches in no call of their own, by the user's function that they fall in."""
        trace, execution = self._trace, self._execution
        left = left[left.length_ps >= _GLUE_PS]
        if execution.work.lacks_kernels(self._host):
            return []
        # A loop that records nothing while its work runs may just as well be waiting for it.
        queues = execution.graph.hosts[self._host].queues
        running_ps = Intervals.union(
            joined([e.start_ps for e in queues]), joined([e.end_ps for e in queues])
        ).within(left.start_ps, left.end_ps)
        left = left[running_ps < 0.9 * left.length_ps]
        if execution.host_steps[self._host].is_whole_run:
            left = left[left.end_ps <= trace.start_ps[self._on_loop[-1]]]
        if not self._launches[1][-1] or left.total_ps <= self._least_ps:
            return []
        running = trace.innermost_at(
            execution.threads.loop[self._host], left.start_ps + left.length_ps // 2
        )
        frame = np.full(len(left), -1)
        frame[running >= 0] = execution.python.user_frame(running[running >= 0])
        function = np.where(frame >= 0, execution.python.function_of(frame), -1)
        found = []
        for _, at in groups(function):
            lost = left[at]
            if _is_recurring(self._by_step(lost)):
                lost = self._with_ops_beside(lost)
            if lost.total_ps > self._least_ps:
                found.append(Stall(self._host, ints(), lost, lost, self._by_step(lost)))
        return found

    def _with_ops_beside(self, gaps: Intervals) -> Intervals:
        """A stall that is known only by its gaps also has ops, which other steps lack."""
        usual = self._steps[self._by_step(gaps) == 0]
        if not len(usual):
            return gaps
        ops = self._driving(self._execution.work.host_ops)
        ops = self._trace.outermost(ops)
        name = self._trace.name[ops]
        is_usual = np.isin(name, name[usual.at(self._trace.start_ps[ops]) >= 0])
        return gaps | (Intervals.of(self._trace, ops[~is_usual]) & self._own)

    def _busier_steps(self, known: list[Stall]) -> list[Stall]:
        """Without stacks, validation shows only as slow steps that run more ops than the rest."""
        steps, loop = self._execution.host_steps[self._host], self._steps
        excess_ps = steps.steady.length_ps - int(steps.typical_ps)
        work = self._execution.work
        begun_ps = np.sort(self._trace.start_ps[self._trace.on_host(work.on_cpu, self._host)])
        ops = np.searchsorted(begun_ps, loop.end_ps) - np.searchsorted(begun_ps, loop.start_ps)
        explained_ps = self._by_step(
            self._execution.compiling(self._host) | self._execution.fetching(self._host)
        )
        explained_ps += sum(each.by_step_ps for each in known)
        is_busier = (
            steps.is_outlier[~steps.is_warmup]
            & (ops > 1.5 * np.median(ops))
            & (explained_ps < 0.5 * excess_ps)
        )
        # Steps that accumulate gradients do less than the one that applies them, by design.
        if is_busier.sum() < 2 or not np.median(ops):
            return []
        excess_ps = np.minimum(excess_ps, loop.length_ps) * is_busier
        # The extra work follows the optimizer, which is where an inferred step begins.
        start_ps = loop.start_ps if steps.marks.inferred else loop.end_ps - excess_ps
        stretches = Intervals(start_ps, start_ps + excess_ps)[is_busier]
        return [
            Stall(
                self._host,
                ints(),
                stretches,
                stretches,
                excess_ps,
                True,
                ops[is_busier].mean() / np.median(ops),
            )
        ]
