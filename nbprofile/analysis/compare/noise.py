"""How far a ratio of step times could be off."""

from __future__ import annotations

import math

import numpy as np

from ...trace.arrays import Array

# The factor allowed between two runs of one program where nothing measures it. Reruns on a shared
# machine were seen to differ by a quarter.
MACHINE_FACTOR = 1.35
# Neighbouring steps drift together, so noise is measured between this many stretches of a run.
_STRETCHES = 10
# Student's t at 97.5%, by degrees of freedom. Below three it grows so fast that two reruns could
# not show even a threefold slowdown, so it stops there.
_T = {3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 8: 2.306, 12: 2.179, 20: 2.086, 60: 2.0, 500: 1.965}


def margin(base: list[Array], new: list[Array]) -> float:
    """The factor on each side of the ratio, at about 95%, from the step times of each run."""
    if len(base) > 1 or len(new) > 1:
        variance, freedom = _between_runs(base, new)
    elif len(base[0]) > 1 or len(new[0]) > 1:
        variance, freedom = _between_steps(base[0], new[0])
    else:
        return MACHINE_FACTOR
    return math.exp(np.interp(freedom, list(_T), list(_T.values())) * math.sqrt(variance))


def _of_mean(times: Array) -> tuple[float, int]:
    """The relative variance of a run's mean step, and its degrees of freedom."""
    if len(times) < 2:
        return 0.0, 0
    means = np.array([each.mean() for each in np.array_split(times, min(len(times), _STRETCHES))])
    return float(means.var(ddof=1) / len(means) / times.mean() ** 2), len(means) - 1


def _between_steps(base: Array, new: Array) -> tuple[float, float]:
    if min(len(base), len(new)) == 1:
        # A lone step is taken to vary as the other run's steps do.
        longer = max(base, new, key=len)
        variance, freedom = _of_mean(longer)
        return variance * (len(longer) + 1), freedom
    both = _of_mean(base), _of_mean(new)
    total = sum(variance for variance, _ in both)
    # Welch's degrees of freedom.
    return total, total**2 / (sum(variance**2 / freedom for variance, freedom in both) or 1)


def _between_runs(base: list[Array], new: list[Array]) -> tuple[float, float]:
    """Both sides share a machine, so they pool their spread and one side may be a single run."""
    levels = [np.log([times.mean() for times in side]) for side in (base, new)]
    freedom = len(base) + len(new) - 2
    between = sum(float(each.var() * len(each)) for each in levels) / freedom
    # Reruns can agree by luck more closely than their own steps allow.
    within = float(np.mean([_of_mean(times)[0] for times in (*base, *new)]))
    return max(between, within) * (1 / len(base) + 1 / len(new)), freedom
