"""The steps of a run that count in a comparison."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...execution.steps.bounds import HostSteps
from ...trace.arrays import Array, codes, ints
from ...trace.frames import us
from ...trace.intervals import Intervals
from ..analyses import Analyses

# With fewer steps than this, an odd one cannot be told from a habit.
_STEPS_FOR_ONE_OFF, _STEPS_FOR_TWO_OFFS = 4, 20


@dataclass(eq=False)
class StepSample:
    """The steps of the host that sets the pace. A run without steps is one step of all hosts."""

    analyses: Analyses
    steps: HostSteps | None
    start_ps: Array
    end_ps: Array
    counts: Array
    """Which steps are neither warm-up nor one-offs."""

    @classmethod
    def of(cls, analyses: Analyses) -> StepSample:
        hosts = [
            cls(analyses, each, each.start_ps, each.end_ps, _counting(each))
            for each in analyses.execution.steps
        ]
        whole = cls(analyses, None, ints([0]), ints([analyses.trace.span_ps]), np.ones(1, bool))
        return max(hosts, key=lambda each: each.step_us, default=whole)

    @property
    def all_us(self) -> Array:
        return us(self.end_ps - self.start_ps)

    @property
    def times_us(self) -> Array:
        return self.all_us[self.counts]

    @property
    def scatter_us(self) -> Array:
        """The times with each phase's own mean taken out: a prefill is no noise among decodes."""
        if self.steps is None or self.steps.passes is None:
            return self.times_us
        phase = codes(self.steps.phase[self.counts])
        means_us = np.bincount(phase, self.times_us) / np.bincount(phase)
        return self.times_us / means_us[phase] * self.step_us

    @property
    def step_us(self) -> float:
        """The mean, since a stall on every fifth step leaves the median as it was."""
        return float(self.times_us.mean())

    @property
    def warmup_count(self) -> int:
        return 0 if self.steps is None else int(self.steps.is_warmup.sum())

    @property
    def typical(self) -> int:
        """The position of the counting step of median length."""
        steps = np.flatnonzero(self.counts)
        return int(steps[np.argsort(self.times_us, kind="stable")[(len(steps) - 1) // 2]])

    def has_host(self, host: int) -> bool:
        return self.steps is None or self.steps.host == host

    def weight_at(self, time_ps: Array) -> Array:
        """What a cost at each moment adds to the mean step: nothing outside those that count."""
        step = Intervals(self.start_ps, self.end_ps).at(time_ps)
        inside = (step >= 0) & self.counts[step]
        return inside / self.counts.sum()

    def weight(self, events: Array) -> Array:
        trace = self.analyses.trace
        weight = self.weight_at(trace.start_ps[events])
        return weight if self.steps is None else weight * (trace.host_of(events) == self.steps.host)


def _counting(steps: HostSteps) -> Array:
    counts = steps.is_counted
    steady = int(counts.sum())
    allowed = (steady >= _STEPS_FOR_ONE_OFF) + (steady >= _STEPS_FOR_TWO_OFFS)
    is_slow = steps.duration_ps > steps.typical_ps
    for odd in (steps.is_outlier & is_slow, steps.is_outlier & ~is_slow):
        if (odd & counts).sum() <= allowed:
            counts &= ~odd
    return counts
