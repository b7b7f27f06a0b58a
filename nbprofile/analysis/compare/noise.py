"""How far a ratio of step times could be off."""

from __future__ import annotations

import math

import numpy as np

from ...trace.arrays import Array
from .sample import Timing

# The factor allowed between two runs of one program where nothing measures it. Reruns on a shared
# machine were seen to differ by a quarter.
MACHINE_FACTOR = 1.35
# Neighbouring steps drift together, so noise is measured between this many stretches of a run.
_STRETCHES = 10
# A pattern in the steps is real if it leaves less than this share of their variance. Cycles that
# are longer than these come in runs so long that the stretches even them out.
_UNEXPLAINED, _LONGEST_CYCLE = 0.1, 100
# Student's t at 97.5%, by degrees of freedom. Below three it grows so fast that two reruns could
# not show even a threefold slowdown, so it stops there.
_T = {3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 8: 2.306, 12: 2.179, 20: 2.086, 60: 2.0, 500: 1.965}
# Student's t at 95% is about this part of that.
_AT_90 = 0.8


def margin(base: list[Timing], new: list[Timing], are_alike: bool) -> tuple[float, float]:
    """The factors from the ratio to its lowest and its highest likely value, at about 95%.

    A false alarm is to be feared less if the programs are not alike, and then it is about 90%.
    """
    # Stalls that strike the sides at different rates may do so by chance.
    rates = [float(each.is_stall.mean()) for each in (*base, *new) if each.is_stall.any()]
    are_regular = max(rates, default=0) <= 1.1 * min(rates, default=0)
    before, after = ([_scatter(each, are_regular) for each in side] for side in (base, new))
    times = [[times_us for times_us, _ in side] for side in (before, after)]
    if len(base) > 1 or len(new) > 1:
        factor = _factor(*_between_runs(*times))
    elif len(times[0][0]) > 1 or len(times[1][0]) > 1:
        factor = min(_factor(*_between_steps(times[0][0], times[1][0])), _paired(base[0], new[0]))
    else:
        return 1 / MACHINE_FACTOR, MACHINE_FACTOR
    factor **= 1 if are_alike else _AT_90
    bias = float(np.mean([each for _, each in after]) / np.mean([each for _, each in before]))
    return min(bias, 1) / factor, max(bias, 1) * factor


def _factor(variance: float, freedom: float) -> float:
    return math.exp(np.interp(freedom, list(_T), list(_T.values())) * math.sqrt(variance))


def _are_uneven(times_us: Array) -> bool:
    """Whether some steps do other work than the rest, which is more than noise would make of it."""
    return bool(times_us.max() > 2 * times_us.min())


def _scatter(timing: Timing, are_regular: bool) -> tuple[Array, float]:
    """The times with what is regular in them evened out: phases, stalls, and any cycle.

    With them comes the factor by which whole cycles would have another mean than these steps.
    """
    times_us = timing.times_us
    if timing.phase.any():
        return times_us / np.maximum(_means(times_us, timing.phase), 1e-9) * timing.step_us, 1.0
    if _are_uneven(times_us):
        periods = range(2, min(len(times_us) // 2, _LONGEST_CYCLE) + 1)
        for place in (np.arange(len(times_us)) % period for period in periods):
            if (even_us := _evened(times_us, place)).var() < _UNEXPLAINED * times_us.var():
                cycle_us = _means(times_us, place)[: place.max() + 1]
                return even_us, float(cycle_us.mean() / times_us.mean())
    return _evened(times_us, timing.is_stall & are_regular), 1.0


def _means(times_us: Array, kind: Array) -> Array:
    """For each step, that of its kind."""
    return np.bincount(kind, times_us)[kind] / np.bincount(kind)[kind]


def _evened(times_us: Array, kind: Array) -> Array:
    """Each kind's mean is fitted to few steps, whose distances from it understate the noise."""
    freedom = max(len(kind) - len(np.unique(kind)), 1)
    away_us = times_us - _means(times_us, kind.astype(int))
    return times_us.mean() + away_us * math.sqrt((len(kind) - 1) / freedom)


def _paired(base: Timing, new: Timing) -> float:
    """Where the steps differ in the same way on both sides, as for the same batches."""
    before, after = (each.times_us / each.times_us.mean() for each in (base, new))
    if len(before) != len(after) or len(before) < 4 or not _are_uneven(before):
        return math.inf
    are_alike = (after - before).var() < _UNEXPLAINED * (before.var() + after.var())
    return _factor(*_of_mean(1 + after - before)) if are_alike else math.inf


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
