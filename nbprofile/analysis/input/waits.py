"""Which stage caused each moment that the training loop spent waiting.

Take a moment inside a root call and go down to the innermost iterator running on that thread. If
that one is served by other threads, share the moment among those running then and go on down;
otherwise it is the cause. Time is cut at every start and end, and all moments go down together.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...execution.batch_timing import BatchTiming
from ...execution.stages import Stage, Stages
from ...frameworks import tf_data as names
from ...trace.arrays import Array, matches, max_by, ranges, run_starts, union

_MAX_HOPS = 50
_LONG_WAIT_PS = 10**9


@dataclass
class Pieces:
    """Stretches of time, each within one step, as positions in the grid of cuts."""

    first: Array
    stop: Array
    step: Array
    owner: Array
    """The call that is innermost then; for a function, the stage that runs it."""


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
        self._start_ps = stages.iterators.start_ps[stages.calls]
        self._end_ps = stages.iterators.end_ps[stages.calls]
        own = _innermost(self._start_ps, self._end_ps, stages.caller)
        functions = _function_runs(stages)
        edges_ps = self.timing.edges_ps
        self._cuts_ps = union(edges_ps, *own[:2], *functions[:2])
        self._width_ps = np.diff(self._cuts_ps).astype(float)
        self._pieces, self._functions = self._cut(*own), self._cut(*functions)
        self.piece_call, self.piece_step = self._pieces.owner, self._pieces.step
        self.piece_stage: Array = stages.stage[self.piece_call]
        self._piece_top = stages.stage[stages.top[self.piece_call]]
        self.caused_ps = np.zeros(len(self.piece_call))
        """The loop's waiting that each piece caused."""
        self._busy_ps = (self._cuts_ps[self._pieces.stop] - self._cuts_ps[self._pieces.first]) * 1.0
        self._served: dict[Stage, Array] = {}
        self._descend(self._on_threads_of(stages.consumers), np.ones(len(self._width_ps)), [])
        self._pass_on_unrecorded()

    def _cut(self, start_ps: Array, end_ps: Array, owner: Array) -> Pieces:
        edges_ps = self.timing.edges_ps
        start_ps, end_ps = np.maximum(start_ps, edges_ps[0]), np.minimum(end_ps, edges_ps[-1])
        first = self.timing.step_at(start_ps)
        counts = np.where(end_ps > start_ps, self.timing.step_at(end_ps - 1) - first + 1, 0)
        step, whole = ranges(first, counts), np.repeat(np.arange(len(counts)), counts)
        return Pieces(
            np.searchsorted(self._cuts_ps, np.maximum(start_ps[whole], edges_ps[step])),
            np.searchsorted(self._cuts_ps, np.minimum(end_ps[whole], edges_ps[step + 1])),
            step,
            owner[whole],
        )

    def _on_threads_of(self, tops: list[Stage]) -> Array:
        return np.flatnonzero(np.isin(self._piece_top, [stage.number for stage in tops]))

    def _running(self, pieces: Pieces, which: Array) -> Array:
        """How many of the pieces run in each cell of the grid."""
        size = len(self._cuts_ps)
        change = np.bincount(pieces.first[which], minlength=size)
        return np.cumsum(change - np.bincount(pieces.stop[which], minlength=size))[:-1]

    def _integral(self, weight: Array, which: Array) -> Array:
        total = np.append(0, np.cumsum(weight * self._width_ps))
        result: Array = total[self._pieces.stop[which]] - total[self._pieces.first[which]]
        return result

    def _descend(self, which: Array, weight: Array, path: list[Stage]) -> None:
        """Share `weight`, the waiting at each moment, among the pieces that run then."""
        weight = weight / np.maximum(self._running(self._pieces, which), 1)
        caused_ps = self._integral(weight, which)
        for number in np.unique(self.piece_stage[which]).tolist():
            stage = self.stages.all[number]
            if not stage.feeders or stage in path or len(path) > _MAX_HOPS:
                continue
            own = self.piece_stage[which] == number
            below = self._served[stage] = self._on_threads_of(stage.feeders)
            kept = self._kept(stage, self._running(self._pieces, below))
            caused_ps[own] = self._integral(weight * kept, which[own])
            self._busy_ps[which[own]] = self._integral(kept, which[own])
            passed = weight * (1 - kept) * self._running(self._pieces, which[own])
            self._descend(below, passed, [*path, stage])
        self.caused_ps[which] += caused_ps

    def _pass_on_unrecorded(self) -> None:
        """A prefetch does no work, so a long wait with nothing behind it is a gap in the record.

        Calls begun before the recording are absent, and TensorFlow 2.13 loses those of threads
        that ended with their epoch. The stage that was to blame where there is a record gets it.
        """
        whole_ps = self._cuts_ps[self._pieces.stop] - self._cuts_ps[self._pieces.first]
        is_blind = (whole_ps > _LONG_WAIT_PS) & (self._busy_ps > 0.999 * whole_ps)
        totals_ps = np.bincount(self.piece_stage, self.caused_ps, len(self.stages.all))
        for stage in self._served:
            blind = is_blind & (self.piece_stage == stage.number)
            if names.family(stage.long_name) == "Prefetch" and blind.any():
                earlier = [each.number for each in self.stages.all if stage in each.ancestors()]
                likeliest = max(earlier, key=lambda number: totals_ps[number])
                if totals_ps[likeliest] > _LONG_WAIT_PS:
                    self.piece_stage[blind] = likeliest

    def _kept(self, stage: Stage, inputs: Array) -> Array:
        """The share of each moment that a stage answers for itself, given how many inputs run."""
        runs = np.flatnonzero(self._functions.owner == stage.number)
        if not len(runs):
            return (inputs == 0).astype(float)
        # A parallel map holds a slot while it reads an element and while it maps it. With every
        # slot taken, each is equally in the way; with one free, only the input is.
        mapping = self._running(self._functions, runs)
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
            at_once = max(self._running(self._pieces, which).max(initial=1), 1)
            work_ps = self._busy_ps[which] / at_once
            return Worker(self.piece_stage[which], self.piece_step[which], work_ps)

        ahead = [threads(which) for which in self._served.values()]
        for stage in self._served:
            runs = np.flatnonzero(self._functions.owner == stage.number)
            if len(runs):
                first, stop = self._functions.first[runs], self._functions.stop[runs]
                work_ps = (self._cuts_ps[stop] - self._cuts_ps[first]) / self._parallelism(stage)
                ahead.append(
                    Worker(self._functions.owner[runs], self._functions.step[runs], work_ps)
                )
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
    work = trace.named("ExecutorState::Process".__eq__) if len(starts) else starts
    work = work[np.isin(trace.host_of(work), trace.host_of(starts[:1]))]
    (run_id, _), (work_id, has_id) = (
        trace.args.get(ids, ["id"])["id"].ints() for ids in (starts, work)
    )
    run, part = matches([run_id], [work_id[has_id]], crowd=2)
    end_ps = max_by(run, trace.end_ps(work[has_id][part]), len(starts), -1)
    ran = end_ps >= 0
    return trace.start_ps[starts[ran]], end_ps[ran], owner[ran]
