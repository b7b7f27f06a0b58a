"""The calls in which each host's loop waits for its next batch, whatever loads it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Literal

import numpy as np

from ...frameworks import NAMES, python, pytorch, recorders, tensorflow
from ...frameworks.inference import serving
from ...frameworks.loaders import grain
from ...trace.arrays import (
    Array,
    appended,
    codes,
    excluding,
    groups,
    is_among,
    joined,
    max_by,
    min_by,
    union,
)
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US, Trace
from ..graph.waits import WaitFinder
from ..lines import Lines
from ..python_calls import PythonCalls
from ..threads import Threads
from ..work import Work
from . import batch_timing
from .batch_timing import BatchTiming
from .iterators import Iterators
from .stages import Stages

Loader = Literal["tf.data", "DataLoader", "Grain", "Python"]
# Python iterates over much besides batches, but none of that takes this long for an item.
_PYTHON_FETCH_PS = 200 * PS_PER_US
# A batch gets from one Python thread to another within this time.
_HANDOVER_PS = 500 * PS_PER_US
# A loop asks for its first batch within this time of making the iterator.
_AT_ONCE_PS = 5000 * PS_PER_US


@dataclass(frozen=True, eq=False)
class Fetches:
    host: int
    loader: Loader
    event: Array
    """In time order."""
    waiting: Intervals
    """The part of those calls for which the loop itself stands still."""
    timing: BatchTiming
    stages: Stages | None = None
    """Only tf.data records them."""


class FetchFinder:
    def __init__(self, work: Work, threads: Threads, waits: WaitFinder) -> None:
        self._trace, self._work, self._threads, self._waits = work.trace, work, threads, waits

    def find(self, iterators: Iterators, lines: Lines, code: PythonCalls) -> list[Fetches]:
        trace, threads = self._trace, self._threads
        marked: dict[Loader, Array] = {
            "DataLoader": trace.outermost(trace.on_threads(trace.named(pytorch.DATA_LOADER))),
            "Grain": trace.outermost(trace.named(grain.ITERATOR)),
        }
        in_python = trace.named(python.FETCH)
        in_python = in_python[trace.is_in(in_python, NAMES.python_calls)]
        worker_waits = trace.in_category([recorders.WORKER_WAIT])
        next_batches = trace.in_category([recorders.NEXT_BATCH])
        found = []
        for host in range(len(trace.hosts)):
            own = self._of_tf_data(iterators, host)
            for loader, ids in marked.items():
                calls = trace.on_host(ids, host)
                on_loop = threads.on_loop(calls, host)
                # Grain marks its stages too, which its own threads run.
                if len(calls := on_loop if len(on_loop) or loader == "Grain" else calls):
                    own.append(self._of_calls(host, loader, calls))
            waits = trace.on_host(worker_waits, host)
            # Another framework's profiler does not see a DataLoader.
            if len(waits) and all(each.loader != "DataLoader" for each in own):
                own.append(self._of_calls(host, "DataLoader", waits))
            if len(calls := trace.on_host(next_batches, host)):
                own = self._with_marked(self._of_calls(host, "Python", calls), own)
            # What a server takes from a queue is a request, and until then it has nothing to do.
            calls = threads.on_loop(in_python, host)
            if not own and len(calls) and not len(threads.named(serving.ANY_STEP, host)):
                training = threads.named(NAMES.optimizer_step + NAMES.backward_op, host)
                calls = _slow_iterators(trace, calls, union(training, threads.markers))
                own = [self._of_calls(host, "Python", calls)] if len(calls) else []
            if not own and len(calls := self._from_generators(lines, code, host)):
                own = [self._of_calls(host, "Python", calls)]
            found += own
        return found

    def _from_generators(self, lines: Lines, code: PythonCalls, host: int) -> Array:
        """The lines on which the loop takes an item from the user's code, and then computes."""
        trace, ids = self._trace, lines.on_loop(lines.event, host)
        if not len(ids):
            return ids
        takes = np.array([python.TAKES_ITEM(each.text or "") for each in code.functions])
        inner = ids[code.function_of(ids) != code.function_of(trace.ancestor(ids, ids))]
        ids = ids[takes[code.function_of(ids)] & is_among(ids, trace.ancestor(inner, ids))]
        doing = union(self._work.on_cpu, self._work.launches.source)
        doing_ps = np.sort(trace.start_ps[trace.on_host(doing, host)])
        for _, at in groups(code.function_of(ids)):
            own = Intervals.of(trace, ids[at])
            between = Intervals(own.end_ps[:-1], own.start_ps[1:]).count(doing_ps)
            # Samples pass over many of the calls unless most are long.
            is_long = len(own) > 1 and np.median(own.length_ps) > 1.5 * lines.sample_ps(host)
            if is_long and np.median(between) and own.count(doing_ps).sum() < between.sum():
                return ids[at]
        return ids[:0]

    def _with_marked(self, marked: Fetches, loaders: list[Fetches]) -> list[Fetches]:
        """The user has marked what the loop waits for. A loader that is all of that tells more."""
        apart = []
        for loader in loaders:
            shared_ps = (loader.waiting & marked.waiting).total_ps
            if shared_ps > 0.7 * (loader.waiting | marked.waiting).total_ps:
                return loaders
            is_on_loop = len(self._threads.on_loop(loader.event, marked.host))
            if is_on_loop and shared_ps < 0.5 * loader.waiting.total_ps:
                apart.append(loader)
        return [marked, *apart]

    def _of_tf_data(self, iterators: Iterators, host: int) -> list[Fetches]:
        if not (iterators.is_root & (iterators.host == host)).any():
            return []
        stages = Stages(iterators, host)
        if not stages.consumers:
            return []
        asks = joined([root.calls[stages.caller[root.calls] < 0] for root in stages.consumers])
        asks = asks[np.argsort(iterators.start_ps[stages.calls[asks]], kind="stable")]
        iterator, event = (
            iterators.iterator[stages.calls[asks]],
            iterators.event[stages.calls[asks]],
        )
        lineage = np.array([stage.lineage for stage in stages.all])[stages.stage[asks]]
        dataset = codes(lineage, iterators.dataset[iterator])
        # A graph reads its input on the runtime's threads, which dispatch nothing themselves.
        dispatching = self._trace.track[self._threads.named(NAMES.dispatch, host)]
        waits = self._waited(host, event, np.isin(self._trace.track[event], dispatching))
        timing = batch_timing.find(waits, iterator, dataset, lineage, self._trace.span_ps)
        waiting = _merged(waits) | self._behind_python(host)
        return [Fetches(host, "tf.data", event, waiting, timing, stages)]

    def _behind_python(self, host: int) -> Intervals:
        """After each op the loop needs the GIL back, which Python in the pipeline may hold."""
        trace, threads = self._trace, self._threads
        calls = threads.calls(tensorflow.FROM_PYTHON, host)
        returning = Intervals.of(trace, calls) - Intervals.of(
            trace, threads.calls(tensorflow.RUNS_OP, host)
        )
        returning = returning[returning.length_ps > _HANDOVER_PS]
        return returning & Intervals.of(trace, threads.named(tensorflow.PYTHON_OP, host))

    def _of_calls(self, host: int, loader: Loader, calls: Array) -> Fetches:
        trace, calls = self._trace, self._trace.in_time_order(calls)
        waits = self._waited(host, calls, ~trace.is_in(calls, recorders.OF_LOOP + recorders.LINES))
        if loader == "DataLoader":
            waits = self._with_opening(host, waits)
        # The events do not tell one loader from another, except by name.
        name = codes(trace.name[calls])
        timing = batch_timing.find(waits, np.zeros_like(name), name, name, trace.span_ps)
        return Fetches(host, loader, calls, _merged(waits), timing)

    def _with_opening(self, host: int, waits: Intervals) -> Intervals:
        """The wait for an epoch's first batch begins when the loader starts its workers."""
        trace = self._trace
        ids = trace.on_host(
            union(trace.in_category([recorders.WORKERS_START]), trace.named(pytorch.OPENS_LOADER)),
            host,
        )
        opened_ps, ended_ps = trace.start_ps[ids], trace.end_ps(ids)
        first = np.searchsorted(waits.end_ps, opened_ps)
        from_ps = min_by(first, opened_ps, len(waits) + 1, trace.span_ps)[:-1]
        # An iterator may be made long before it is used.
        unused_ps = waits.start_ps - max_by(first, ended_ps, len(waits) + 1, 0)[:-1]
        is_at_once = unused_ps < _AT_ONCE_PS
        from_ps = np.maximum(from_ps, appended(0, waits.end_ps[:-1]))
        start_ps = np.where(is_at_once, np.minimum(from_ps, waits.start_ps), waits.start_ps)
        return Intervals(start_ps, waits.end_ps)

    def since(self, fetches: Fetches, start_ps: int) -> Fetches:
        """Without the batches from before the first step. A tf.data pipeline is kept whole."""
        is_kept = self._trace.end_ps(fetches.event) > start_ps
        if fetches.stages or is_kept.all() or not is_kept.any():
            return fetches
        return self._of_calls(fetches.host, fetches.loader, fetches.event[is_kept])

    def _waited(self, host: int, calls: Array, may_read_ahead: Array) -> Intervals:
        """For each call, the end of it for which the loop waits.

        A thread of the user's that reads ahead holds the loop up only where the loop does nothing
        until that thread has its batch, and then goes on.
        """
        trace, threads = self._trace, self._threads
        start_ps, end_ps = trace.start_ps[calls], trace.end_ps(calls)
        ahead = may_read_ahead & ~np.isin(trace.track[calls], threads.driving(host))
        if not ahead.any() or threads.loop[host] < 0:
            return Intervals(start_ps, end_ps)
        ops = threads.on_driving(union(self._work.host_ops, self._waits.syncs), host)
        still = self._waits.quiet(host) - Intervals.of(trace, ops) - self._waits.dispatches(host)
        at = still.at(end_ps - 1)
        from_ps, to_ps = appended(still.start_ps, 0)[at], appended(still.end_ps, 0)[at]
        is_awaited = (at >= 0) & (to_ps - end_ps < np.maximum(_HANDOVER_PS, (to_ps - from_ps) // 5))
        waited_from_ps = np.where(is_awaited, np.maximum(from_ps, start_ps), end_ps)
        return Intervals(np.where(ahead, waited_from_ps, start_ps), end_ps)


def _merged(waits: Intervals) -> Intervals:
    merged = Intervals.union(waits.start_ps, waits.end_ps)
    return merged[merged.length_ps > 0]


def waiting(fetches: list[Fetches], host: int) -> Intervals:
    """When a host's loop waits for a batch."""
    return reduce(or_, (each.waiting for each in fetches if each.host == host), Intervals())


def starting(fetches: list[Fetches], host: int) -> Intervals:
    """When it waits for a source of batches to get under way."""
    own = (each for each in fetches if each.host == host)
    return reduce(or_, (each.waiting & each.timing.startup for each in own), Intervals())


def _slow_iterators(trace: Trace, calls: Array, training: Array) -> Array:
    """Of Python's calls of iterators, those that take time, and do no training meanwhile."""
    calls = excluding(calls, trace.ancestor(training, calls)) if len(calls) else calls
    calls = trace.outermost(calls)
    # `next` is called from many places, so a call is known by its caller too.
    caller = trace.ancestor(calls, trace.in_category(NAMES.python_calls)) if len(calls) else calls
    site = codes(trace.name[calls], np.where(caller >= 0, trace.name[caller], -1))
    count, total_ps = np.bincount(site), np.bincount(site, trace.duration_ps[calls])
    result: Array = calls[((count > 1) & (total_ps > count * _PYTHON_FETCH_PS))[site]]
    return result
