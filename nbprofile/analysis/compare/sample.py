"""The steps of a run that count in a comparison."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...execution.steps import HostSteps
from ...trace.arrays import Array, ints
from ...trace.frames import us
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
            for each in analyses.steps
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
    def step_us(self) -> float:
        """The mean, since a stall on every fifth step leaves the median as it was."""
        return float(self.times_us.mean())

    @property
    def warmup_count(self) -> int:
        return 0 if self.steps is None else int(_is_warmup(self.steps).sum())

    @property
    def typical(self) -> int:
        """The position of the counting step of median length."""
        steps = np.flatnonzero(self.counts)
        return int(steps[np.argsort(self.times_us, kind="stable")[(len(steps) - 1) // 2]])

    def has_host(self, name: str) -> bool:
        return self.steps is None or self.analyses.trace.hosts[self.steps.host] == name

    def weight_at(self, time_ps: Array) -> Array:
        """What a cost at each moment adds to the mean step: nothing outside those that count."""
        step = np.searchsorted(self.start_ps, time_ps, "right") - 1
        inside = (step >= 0) & (time_ps <= self.end_ps[step]) & self.counts[step]
        return inside / self.counts.sum()

    def weight(self, events: Array) -> Array:
        trace = self.analyses.trace
        weight = self.weight_at(trace.start_ps[events])
        return weight if self.steps is None else weight * (trace.host_of(events) == self.steps.host)


def _is_warmup(steps: HostSteps) -> Array:
    """A first step counts as warm-up sooner here than in `run.steps`: it would blur a short run."""
    found, first_ps, rest_ps = steps.is_warmup.copy(), steps.duration_ps[0], steps.duration_ps[1:]
    if len(rest_ps) >= _STEPS_FOR_ONE_OFF:
        found[0] |= first_ps > max(rest_ps.max(), 1.25 * np.median(rest_ps))
    return found


def _counting(steps: HostSteps) -> Array:
    counts = ~_is_warmup(steps)
    steady = int(counts.sum())
    allowed = (steady >= _STEPS_FOR_ONE_OFF) + (steady >= _STEPS_FOR_TWO_OFFS)
    is_slow = steps.duration_ps > steps.typical_ps
    for odd in (steps.is_outlier & is_slow, steps.is_outlier & ~is_slow):
        if (odd & counts).sum() <= allowed:
            counts &= ~odd
    return counts
