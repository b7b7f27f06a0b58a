"""Which ranks the others wait for, and in which steps.

All ranks finish a step together, so a slow one shows only in the time that it does not spend in
collectives. That also tells it from a rank that is late merely because it waited in another group.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...execution.collectives.matching import Matching
from ...trace.arrays import Array, appended, groups, ints
from .record import Timing

# Lateness counts from this share of a step. Ranks that share a CPU's cores differ more by chance.
_DEVICE_SHARE, _CPU_SHARE = 0.05, 0.1
# A rank is always late if it is so in this share of the steps, and by this many standard errors.
_MOST_STEPS, _STANDARD_ERRORS = 0.7, 3
# A single step is late if it is so by this many times as much as a steady straggler has to be.
_SINGLE_STEP_TIMES = 3
# With fewer steps than this it takes twice the lateness, and so it does where it goes round.
_FEW_STEPS = 3


@dataclass(eq=False)
class Paces:
    """Arrays have a row for each device that is compared, and a column for each step."""

    host: Array
    device: Array
    number: Array
    """By column: the step's number on the first host."""
    step: Array
    """Its position among its host's steps, or -1."""
    is_steady: Array
    """By column: it is after warm-up, and every host has it."""
    step_ps: float
    late_ps: Array
    """How much longer it takes outside collectives than the ranks that keep pace. NaN if absent."""
    is_late: Array
    """Where it clearly holds the others back."""
    is_always: Array
    """By row."""
    take_turns: bool = False
    """The late ones are not to blame, since any rank may be next."""

    @cached_property
    def lost_ps(self) -> Array:
        """By row: its clear lateness, over all steps."""
        result: Array = np.where(self.is_late, np.maximum(self.late_ps, 0), 0).sum(axis=1)
        return result

    @cached_property
    def peer(self) -> Array:
        """By column: the row that best stands for those that keep pace."""
        result: Array = np.where(
            self.is_late | (self.step < 0), np.inf, np.abs(self.late_ps)
        ).argmin(axis=0)
        return result


def compare(shifts: dict[int, int], timings: list[Timing]) -> Paces | None:
    """Of the hosts in `shifts`. None unless they have two devices with a step in common."""
    units = [(host, device) for host in shifts for device in range(len(timings[host].own_ps))]
    if len(units) < 2:
        return None
    first = timings[units[0][0]]
    step = ints([np.arange(len(first.steps)) - shifts[host] for host, _ in units])
    step[(step < 0) | (step >= ints([len(timings[host].steps) for host, _ in units])[:, None])] = -1

    def laid_out(rows: list[Array]) -> Array:
        return np.array([appended(own, np.nan)[at] for own, at in zip(rows, step, strict=True)])

    own_ps = laid_out([timings[host].own_ps[device] for host, device in units])
    compute_ps = laid_out([timings[host].compute_ps for host, _ in units])
    is_steady = (laid_out([timings[host].is_counted for host, _ in units]) == 1).all(axis=0)
    if not is_steady.any():
        return None
    lengths_ps = laid_out([timings[host].steps.length_ps for host, _ in units])[:, is_steady]
    step_ps = float(np.quantile(np.median(lengths_ps, axis=1), 0.5, method="lower"))
    least_ps = step_ps * (_DEVICE_SHARE if first.has_device else _CPU_SHARE)
    least_ps *= 1 + (is_steady.sum() < _FEW_STEPS)
    keeps_pace = _keeping_pace(own_ps[:, is_steady], compute_ps[:, is_steady], least_ps)
    with warnings.catch_warnings():
        # Those that keep pace may all lack a step.
        warnings.simplefilter("ignore", RuntimeWarning)
        quick_ps, usual_ps = np.nanquantile(own_ps[keeps_pace], (0.25, 0.5), axis=0, method="lower")
    is_always = _always_late((own_ps - usual_ps)[:, is_steady], least_ps)
    is_late = np.zeros(own_ps.shape, bool)
    is_late[is_always] = is_steady
    # In any one step most ranks may be late, so there the quick ones set the pace.
    behind_ps = (own_ps - quick_ps)[~is_always][:, is_steady]
    sometimes, take_turns = _sometimes_late(behind_ps, least_ps, step_ps)
    is_late[np.ix_(~is_always, is_steady)] = sometimes
    if take_turns and is_always.any():
        is_late[~is_always], take_turns = False, False
    late_ps = own_ps - np.where(is_late[~is_always].any(axis=0), quick_ps, usual_ps)
    host, device = ints(units).T
    return Paces(
        host,
        device,
        first.number,
        step,
        is_steady,
        step_ps,
        late_ps,
        is_late,
        is_always,
        take_turns,
    )


def step_shifts(matching: Matching, timings: list[Timing]) -> dict[int, int]:
    """For each host that has partners: by how many steps the first such host's count is ahead."""
    rows, found = np.flatnonzero(matching.is_matched), {}
    first: Timing | None = None
    for host, at in groups(matching.parts["host"][rows]):
        own = timings[host]
        first = first or own
        met_ps = matching.start_ps[rows[at]] + matching.wait_ps[rows[at]]
        theirs, ours = first.steps.at(met_ps), own.steps.at(met_ps)
        apart = (theirs - ours)[(theirs >= 0) & (ours >= 0)]
        shift = int(np.quantile(apart, 0.5, method="lower")) if len(apart) else 0
        # Steps that were cut differently cannot be compared.
        if own.is_whole_run == first.is_whole_run and (apart == shift).sum() >= 0.6 * len(apart):
            found[host] = shift
    return found


def _keeping_pace(own_ps: Array, compute_ps: Array, least_ps: float) -> Array:
    """The quicker ranks, even if they are few. One that merely has less to compute sets no pace."""

    def level(time_ps: Array) -> Array:
        return np.quantile(time_ps - time_ps.min(axis=0), 1 - _MOST_STEPS, axis=1, method="lower")

    level_ps, computing_ps = level(own_ps), level(compute_ps)
    order = np.argsort(level_ps, kind="stable")
    quickest, usual = order[0], order[(len(order) - 1) // 4]
    lead_ps = level_ps[usual] - level_ps[quickest]
    if lead_ps > 2 * least_ps and 2 * (computing_ps[usual] - computing_ps[quickest]) < lead_ps:
        usual = quickest
    result: Array = np.abs(level_ps - level_ps[usual]) <= least_ps / 2
    return result


def _always_late(late_ps: Array, least_ps: float) -> Array:
    usual_ps = np.median(late_ps, axis=1)
    # The standard deviation of a normal distribution is 1.48 of its median absolute deviation.
    error_ps = (
        1.48 * np.median(np.abs(late_ps - usual_ps[:, None]), axis=1) / late_ps.shape[1] ** 0.5
    )
    is_often = (late_ps > least_ps / 2).mean(axis=1) >= _MOST_STEPS
    result: Array = is_often & (usual_ps > np.maximum(least_ps, _STANDARD_ERRORS * error_ps))
    return result


def _sometimes_late(late_ps: Array, least_ps: float, step_ps: float) -> tuple[Array, bool]:
    """The steps in which ranks are far behind, if that adds up, and whether it goes round."""
    is_late = late_ps > _SINGLE_STEP_TIMES * least_ps
    is_late &= late_ps > 0.2 * late_ps.max(axis=1, keepdims=True, initial=0)
    lost_ps, strikes = late_ps * is_late, is_late.sum(axis=1)
    enough_ps, each_ps = least_ps * late_ps.shape[1], lost_ps.sum(axis=1)
    if lost_ps.max(axis=0, initial=0).sum() <= enough_ps:
        return np.zeros_like(is_late), False
    counts = each_ps > 0.25 * each_ps.max()
    many, few_times = counts.sum(), np.median(strikes[counts]) == 1
    if many >= 2 and (2 * many > len(counts) or (many >= 3 and few_times)):
        # Jitter goes round too, so it takes more to stand out from it.
        stands_out = bool(lost_ps.max(axis=0).sum() > 2 * enough_ps)
        return is_late & stands_out, stands_out
    # Any machine hiccups once.
    counts &= (each_ps > enough_ps / many) & ((strikes > 1) | (each_ps > step_ps))
    return is_late & counts[:, None], False
