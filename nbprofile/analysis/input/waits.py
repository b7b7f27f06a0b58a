"""Which stage caused each moment that the training loop spent waiting.

Take a moment inside a root call and go down to the innermost iterator running on that thread. If
that one is served by other threads, share the moment among those running then and go on down;
otherwise it is the cause. All moments go down together. Each stage cuts time only where its own
calls and its inputs start and end, so one branch costs the same however many others there are.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...execution.input.batch_timing import BatchTiming
from ...execution.input.stages import Stage, Stages
from ...frameworks.loaders import tf_data as names
from ...trace.arrays import (
    Array,
    appended,
    groups,
    ints,
    joined,
    matches,
    max_by,
    ranges,
    run_starts,
    union,
)

_MAX_HOPS = 50
_LONG_WAIT_PS = 10**9


@dataclass
class Pieces:
    """Stretches of time, each within one step."""

    start_ps: Array
    end_ps: Array
    step: Array
    owner: Array
    """The call that is innermost then; for a function, the stage that runs it."""

    def take(self, which: Array) -> Pieces:
        return Pieces(self.start_ps[which], self.end_ps[which], self.step[which], self.owner[which])

    def running(self, cuts_ps: Array) -> Array:
        """How many run from each cut to the next. The cuts include every start and end."""
        began, ended = (
            np.bincount(cuts_ps.searchsorted(times_ps), minlength=len(cuts_ps))
            for times_ps in (self.start_ps, self.end_ps)
        )
        return np.cumsum(began - ended)

    def total_ps(self, until: _Until) -> Array:
        result: Array = until(self.end_ps) - until(self.start_ps)
        return result


_Until = Callable[[Array], Array]
"""How much of some time, such as the loop's waiting, has passed by each of these moments."""


def _all_time(time_ps: Array) -> Array:
    return time_ps


def _cuts(*all_pieces: Pieces) -> Array:
    return union(*(times_ps for each in all_pieces for times_ps in (each.start_ps, each.end_ps)))


def _scaled(until: _Until, cuts_ps: Array, share: Array) -> _Until:
    """A share of that time, given from each cut to the next. None comes before the first cut."""
    at_cut_ps = until(cuts_ps)
    total_ps = appended([0, 0], np.cumsum(share[:-1] * np.diff(at_cut_ps)))
    at_cut_ps, share = appended(0, at_cut_ps), appended(0, share)

    def scaled(time_ps: Array) -> Array:
        cell = cuts_ps.searchsorted(time_ps, "right")
        result: Array = total_ps[cell] + share[cell] * (until(time_ps) - at_cut_ps[cell])
        return result

    return scaled


@dataclass
class Worker:
    """The threads that serve one stage, or the pool that runs its function."""

    stage: Array
    step: Array
    work_ps: Array
    """Time at work, divided by the number that can work at once."""


class Waits:
    """The waiting on one host, by cause."""

    def __init__(self, stages: Stages, timing: BatchTiming) -> None:
        self.stages, self.timing = stages, timing
        start_ps = stages.iterators.start_ps[stages.calls]
        end_ps = stages.iterators.end_ps[stages.calls]
        self._pieces = self._cut(*_innermost(start_ps, end_ps, stages.caller))
        self._functions = self._cut(*_function_runs(stages))
        self._runs_of = dict(groups(self._functions.owner))
        self.piece_call, self.piece_step = self._pieces.owner, self._pieces.step
        self.piece_stage: Array = stages.stage[self.piece_call]
        self._under = dict(groups(stages.stage[stages.top[self.piece_call]]))
        """The pieces on the threads where a stage is outermost."""
        self.caused_ps = np.zeros(len(self.piece_call))
        """The loop's waiting that each piece caused."""
        self._busy_ps = self._pieces.total_ps(_all_time) * 1.0
        self._served: dict[Stage, Array] = {}
        self._descend(self._on_threads_of(stages.consumers), _all_time, [])
        self._pass_on_unrecorded()

    def _cut(self, start_ps: Array, end_ps: Array, owner: Array) -> Pieces:
        edges_ps = self.timing.edges_ps
        start_ps, end_ps = np.maximum(start_ps, edges_ps[0]), np.minimum(end_ps, edges_ps[-1])
        first = self.timing.step_at(start_ps)
        counts = np.where(end_ps > start_ps, self.timing.step_at(end_ps - 1) - first + 1, 0)
        step, whole = ranges(first, counts), np.repeat(np.arange(len(counts)), counts)
        return Pieces(
            np.maximum(start_ps[whole], edges_ps[step]),
            np.minimum(end_ps[whole], edges_ps[step + 1]),
            step,
            owner[whole],
        )

    def _on_threads_of(self, tops: list[Stage]) -> Array:
        return np.sort(
            joined([self._under.get(each.number, ints()) for each in tops]), kind="stable"
        )

    def _runs(self, stage: Stage) -> Pieces:
        return self._functions.take(self._runs_of.get(stage.number, ints()))

    def _descend(self, which: Array, waited: _Until, path: list[Stage]) -> None:
        """Share the waiting at each moment among the pieces that run then."""
        pieces = self._pieces.take(which)
        cuts_ps = _cuts(pieces)
        for_each = _scaled(waited, cuts_ps, 1 / np.maximum(pieces.running(cuts_ps), 1))
        caused_ps = pieces.total_ps(for_each)
        for number, at in groups(self.piece_stage[which]):
            stage = self.stages.all[number]
            if not stage.feeders or stage in path or len(path) > _MAX_HOPS:
                continue
            below = self._served[stage] = self._on_threads_of(stage.feeders)
            own, inputs, runs = pieces.take(at), self._pieces.take(below), self._runs(stage)
            cuts_ps = _cuts(own, inputs, runs)
            kept = self._kept(stage, inputs.running(cuts_ps), runs.running(cuts_ps))
            caused_ps[at] = own.total_ps(_scaled(for_each, cuts_ps, kept))
            self._busy_ps[which[at]] = own.total_ps(_scaled(_all_time, cuts_ps, kept))
            passed = _scaled(for_each, cuts_ps, (1 - kept) * own.running(cuts_ps))
            self._descend(below, passed, [*path, stage])
        self.caused_ps[which] += caused_ps

    def _pass_on_unrecorded(self) -> None:
        """A prefetch does no work, so a long wait with nothing behind it is a gap in the record.

        Calls begun before the recording are absent, and TensorFlow 2.13 loses those of threads
        that ended with their epoch. The stage that was to blame where there is a record gets it.
        """
        whole_ps = self._pieces.total_ps(_all_time)
        blind = np.flatnonzero((whole_ps > _LONG_WAIT_PS) & (self._busy_ps > 0.999 * whole_ps))
        blind_of = {number: blind[at] for number, at in groups(self.piece_stage[blind])}
        totals_ps = np.bincount(self.piece_stage, self.caused_ps, len(self.stages.all))
        for stage in self._served:
            if names.family(stage.long_name) == "Prefetch" and stage.number in blind_of:
                earlier = [each.number for each in stage.descendants()]
                likeliest = max(earlier, key=lambda number: totals_ps[number])
                if totals_ps[likeliest] > _LONG_WAIT_PS:
                    own = blind_of[stage.number]
                    self.piece_stage[own] = likeliest
                    blind_of[likeliest] = appended(blind_of.get(likeliest, ints()), own)

    def _kept(self, stage: Stage, inputs: Array, mapping: Array) -> Array:
        """A stage's own share of each moment, given how many inputs and functions run then."""
        if stage.number not in self._runs_of:
            return (inputs == 0).astype(float)
        # A parallel map holds a slot while it reads an element and while it maps it. With every
        # slot taken, each is equally in the way; with one free, only the input is.
        is_full = mapping + inputs >= self._parallelism(stage)
        return np.where(is_full, mapping / np.maximum(mapping + inputs, 1), inputs == 0)

    def _parallelism(self, stage: Stage) -> float:
        iterators = self.stages.iterators
        sample = stage.calls[:: len(stage.calls) // 100 + 1]
        column = iterators.trace.args.get(
            iterators.event[self.stages.calls[sample]], ["parallelism"]
        )
        recorded = column["parallelism"].floats()
        return float(np.median(recorded[recorded > 0])) if (recorded > 0).any() else np.inf

    def workers(self) -> tuple[Worker, list[Worker]]:
        """The input work done on the loop's own thread, and that done ahead of it."""

        def threads(which: Array) -> Worker:
            pieces = self._pieces.take(which)
            at_once = pieces.running(_cuts(pieces)).max(initial=1)
            work_ps = self._busy_ps[which] / at_once
            return Worker(self.piece_stage[which], self.piece_step[which], work_ps)

        ahead = [threads(which) for which in self._served.values()]
        for stage in self._served:
            if stage.number in self._runs_of:
                runs = self._runs(stage)
                work_ps = runs.total_ps(_all_time) / self._parallelism(stage)
                ahead.append(Worker(runs.owner, runs.step, work_ps))
        return threads(self._on_threads_of(self.stages.consumers)), ahead


def _innermost(start_ps: Array, end_ps: Array, caller: Array) -> tuple[Array, Array, Array]:
    """The stretches in which each call runs with no call inside it: start, end and call."""
    inner = np.flatnonzero(caller >= 0)
    inner = inner[np.argsort(caller[inner], kind="stable")]
    outer = caller[inner]
    is_first = run_starts(outer)
    # One stretch leads up to each inner call, and one follows the last.
    before_ps = np.where(is_first, start_ps[outer], np.roll(end_ps[inner], 1))
    after_ps = start_ps.copy()
    after_ps[outer] = end_ps[inner]
    return (
        np.concatenate([before_ps, after_ps]),
        np.concatenate([start_ps[inner], end_ps]),
        np.concatenate([outer, np.arange(len(caller))]),
    )


def _function_runs(stages: Stages) -> tuple[Array, Array, Array]:
    """When each parallel stage's function ran, on a pool that no iterator event covers."""
    trace = stages.iterators.trace
    served = np.full(len(stages.all), -1)
    for stage in stages.all:
        served[[feeder.number for feeder in stage.feeders]] = stage.number
    tops = np.flatnonzero(stages.caller < 0)
    top_event = stages.iterators.event[stages.calls[tops]]
    # A function is started on the thread that has just read its input.
    starts = trace.named(names.FUNCTION_START.__eq__)
    read = np.searchsorted(top_event, starts) - 1
    owner = served[stages.stage[tops[read]]]
    known = (read >= 0) & (trace.track[top_event[read]] == trace.track[starts]) & (owner >= 0)
    starts, owner = starts[known], owner[known]
    ends = trace.named(names.FUNCTION_END.__eq__) if len(starts) else starts
    ends = ends[np.isin(trace.host_of(ends), trace.host_of(starts[:1]))]
    (run_id, _), (end_id, has_id) = (trace.arg(ids, "id").ints() for ids in (starts, ends))
    run, part = matches([run_id], [end_id[has_id]], crowd=2)
    end_ps = max_by(run, trace.end_ps(ends[has_id][part]), len(starts), -1)
    ran = end_ps >= 0
    return trace.start_ps[starts[ran]], end_ps[ran], owner[ran]
