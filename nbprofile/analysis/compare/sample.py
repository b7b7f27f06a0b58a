"""The steps of each run that count in a comparison."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...attribution.ledger import Ledger
from ...execution.history import History
from ...execution.steps import warmup
from ...execution.steps.bounds import HostSteps
from ...trace.arrays import Array, appended, ints
from ...trace.frames import us
from ...trace.intervals import Intervals
from ..analyses import Analyses

# With fewer steps than this, an odd one cannot be told from a habit.
_STEPS_FOR_ONE_OFF, _STEPS_FOR_TWO_OFFS = 4, 20

Blame = Callable[[Ledger], list[Array]]
"""For each of a run's findings, the time that it blames in each of a ledger's steps."""


class Timing(NamedTuple):
    """The steps that give a run's speed."""

    times_us: Array
    weights: Array
    """They add up to 1."""
    phase: Array
    is_stall: Array
    """Slow, for a reason that a finding gives."""
    core_wait_us: Array

    @property
    def step_us(self) -> float:
        """The mean, since a stall on every fifth step leaves the median as it was."""
        return float(self.times_us @ self.weights)

    @property
    def core_wait_share(self) -> float:
        return float(self.core_wait_us @ self.weights) / self.step_us

    def of_phase(self, phase: int) -> Timing:
        own = Timing(*(each[self.phase == phase] for each in self))
        return own._replace(weights=own.weights / own.weights.sum())


@dataclass(eq=False)
class StepSample:
    """The traced steps of the host that sets the pace, or else the whole run as one step."""

    analyses: Analyses
    host: int
    steps: HostSteps | None
    start_ps: Array
    end_ps: Array
    weights: Array
    """Of each step in the mean. Warm-up and one-offs have none."""
    timing: Timing
    untraced: Array | None = None
    """The rows of the host's history that `timing` is of, where it is not of the traced steps."""

    @property
    def counts(self) -> Array:
        return self.weights > 0

    @property
    def all_us(self) -> Array:
        return us(self.end_ps - self.start_ps)

    @property
    def typical(self) -> int:
        """The position of the counting step of median length."""
        steps = np.flatnonzero(self.counts)
        return int(steps[np.argsort(self.all_us[steps], kind="stable")[(len(steps) - 1) // 2]])

    def has_host(self, host: int) -> bool:
        return self.steps is None or self.host == host

    def step_at(self, time_ps: Array) -> Array:
        return Intervals(self.start_ps, self.end_ps).at(time_ps)

    def weight_at(self, time_ps: Array) -> Array:
        """What a cost at each moment adds to the mean step: nothing outside those that count."""
        return appended(self.weights, 0)[self.step_at(time_ps)]

    def weight(self, events: Array) -> Array:
        trace = self.analyses.trace
        weight = self.weight_at(trace.start_ps[events])
        return weight if self.steps is None else weight * (trace.host_of(events) == self.host)


def watched(analyses: Analyses, host: int) -> History | None:
    history = analyses.execution.history(host) if analyses.trace.hosts else None
    return history if history and history.is_watched else None


def whole(analyses: Analyses) -> StepSample:
    """A recorded block may have gone on after its trace."""
    hosts, span_ps = analyses.execution.host_steps, analyses.trace.span_ps
    host = max(hosts, key=lambda each: each.duration_ps.sum()).host if hosts else 0
    history = watched(analyses, host)
    times_ps = (history.duration_ps.sum(), history.core_wait_ps.sum()) if history else (span_ps, 0)
    time_us, wait_us = (us(ints([each])) for each in times_ps)
    timing = Timing(time_us, np.ones(1), ints([0]), np.zeros(1, bool), wait_us)
    return StepSample(analyses, host, None, ints([0]), ints([span_ps]), np.ones(1), timing)


def by_steps(runs: Sequence[tuple[Analyses, Blame]]) -> list[StepSample]:
    """Of the runs of both sides, so that all are measured in one way."""
    samples = [
        max(
            (_traced(analyses, steps, blame) for steps in analyses.execution.steps),
            key=lambda each: each.timing.step_us,
        )
        for analyses, blame in runs
    ]
    if any(each.timing.phase.any() for each in samples):
        return _with_one_mix(samples)
    untraced = [_untraced(sample, blame) for sample, (_, blame) in zip(samples, runs, strict=True)]
    return [each for each in untraced if each] if all(untraced) else samples


def _traced(analyses: Analyses, steps: HostSteps, blame: Blame) -> StepSample:
    excess_ps = steps.duration_ps - steps.typical_ps
    is_stall = np.zeros(len(excess_ps), bool)
    if (is_slow := steps.is_outlier & (excess_ps > 0)).any():
        for blamed_ps in blame(analyses.attribution.ledgers[steps.host]):
            is_stall |= is_slow & (blamed_ps - np.median(blamed_ps) > excess_ps / 2)
    counts = _counting(steps.is_counted, steps.is_outlier, excess_ps, is_stall)
    weights, wait_ps = counts / counts.sum(), np.zeros(len(counts))
    if history := watched(analyses, steps.host):
        # The history's rows may be slices of time.
        waited_ps = appended(0, np.cumsum(history.core_wait_ps))
        edges_ps = appended(history.start_ps, history.end_ps[-1])
        wait_ps = np.diff(np.interp([steps.start_ps, steps.end_ps], edges_ps, waited_ps), axis=0)[0]
    columns = us(steps.duration_ps), weights, steps.phase, is_stall, us(wait_ps)
    timing = Timing(*(each[counts] for each in columns))
    return StepSample(analyses, steps.host, steps, steps.start_ps, steps.end_ps, weights, timing)


def _counting(counts: Array, is_odd: Array, excess_ps: Array, is_stall: Array) -> Array:
    """Less the one-offs: slow steps, and short ones, that are too few for a habit."""
    allowed = sum(counts.sum() >= each for each in (_STEPS_FOR_ONE_OFF, _STEPS_FOR_TWO_OFFS))
    for odd in (is_odd & (excess_ps > 0), is_odd & (excess_ps <= 0)):
        if odd.sum() <= allowed and not (odd & is_stall).any():
            counts = counts & ~odd
    return counts


def _untraced(sample: StepSample, blame: Blame) -> StepSample | None:
    """With the steps that ran free of the tracer's cost, if there are enough of them."""
    history = watched(sample.analyses, sample.host)
    if history is None or history.is_by_time:
        return None
    # Steps before the trace were skipped as warm-up, and the profiler stops in the one after it.
    is_free = np.logical_or.accumulate(history.is_traced) & ~history.is_traced
    rows = np.flatnonzero(is_free & np.roll(is_free, 1))
    if len(rows) < np.clip(sample.counts.sum(), _STEPS_FOR_ONE_OFF, _STEPS_FOR_TWO_OFFS):
        return None
    times_ps, never = history.duration_ps[rows], np.zeros(len(rows), bool)
    excess_ps, is_odd = (
        times_ps - np.median(times_ps),
        np.any(warmup.steps(times_ps, never, never), 0),
    )
    # No ledger covers these steps, so a slow one is a stall if any finding might be its cause.
    is_stall = is_odd & (excess_ps > 0)
    is_stall &= is_stall.any() and bool(blame(sample.analyses.attribution.ledgers[sample.host]))
    counts = _counting(~never, is_odd, excess_ps, is_stall)
    waits_us, phase = us(history.core_wait_ps[rows]), np.zeros(len(rows), int)
    columns = us(times_ps), counts / counts.sum(), phase, is_stall, waits_us
    return replace(sample, timing=Timing(*(e[counts] for e in columns)), untraced=rows[counts])


def _with_one_mix(samples: list[StepSample]) -> list[StepSample]:
    """Each phase weighs the same in all runs, so that a longer answer is no change in speed."""
    mixes = np.array([np.bincount(each.timing.phase, each.timing.weights, 4) for each in samples])
    if ((mixes > 0) != (mixes[0] > 0)).any():
        return samples
    for sample, mix in zip(samples, mixes, strict=True):
        phase = sample.timing.phase
        weights = sample.timing.weights * mixes.mean(axis=0)[phase] / mix[phase]
        sample.weights[sample.counts], sample.timing = (
            weights,
            sample.timing._replace(weights=weights),
        )
    return samples
