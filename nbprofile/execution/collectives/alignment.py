"""Which of one rank's parts belong with which of another's, where no sequence number says so.

Order proposes the pairs and time checks them. Nobody leaves a collective before everybody has
come, so on a common clock the parts overlap, and they end at about the same moment.

`other` and `own` are two ranks' parts in time order, or pairs where a function says so. A partner
is a position in `other`, or -1. An offset is how far the clock of `own` is ahead.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...trace.arrays import Array, appended, codes, ints, max_by
from ...trace.model import MAX_TIME_PS, PS_PER_US
from .parts import MAY_LEAVE_EARLY, duration_ps

# Two devices' clocks differ by this much even on one machine.
_CLOCK_SLACK_PS = 20 * PS_PER_US
# The search for an offset tries this many, each on this many parts.
_SEARCH_SIZE = 128


def numbered(members: list[Array], pair: Callable[[Array, Array], Array]) -> Array:
    """For the members' parts, one after another, a number that those of one collective share."""
    alike = codes(np.array([np.sort(each["signature"]).tobytes() for each in members], object))
    counts = ints([*map(len, members)])
    # Of the members with the most parts, one with the commonest kinds and sizes.
    typical = int(np.lexsort((-np.bincount(alike)[alike], -counts))[0])
    first, number = np.cumsum(counts) - counts, np.arange(counts.sum())
    for member, own in enumerate(members):
        if member != typical and len(own):
            partner = pair(members[typical], own)
            number[first[member] + np.flatnonzero(partner >= 0)] = (
                first[typical] + partner[partner >= 0]
            )
    return number


def partners(other: Array, own: Array) -> Array:
    """For two members of one group, whose clocks may differ."""
    ordered = in_order(other, own)
    if ordered is not None and _all_overlap(other[ordered], own):
        return ordered
    offset_ps = clear_offset(other, own)
    timed = partners_at(other, own, offset_ps or 0)
    if ordered is None:
        return timed
    # Time shows another pairing where the recordings are of different steps.
    is_contradicted = offset_ps is not None and not _is_most((timed == ordered)[timed >= 0])
    least_ps, most_ps = possible_offsets(other[ordered], own)
    return timed if is_contradicted or least_ps > most_ps + 2 * _CLOCK_SLACK_PS else ordered


def in_order(other: Array, own: Array) -> Array | None:
    """The partners, if both have as many of each signature. Threads may swap those that differ."""
    partner = _same_occurrence(other["signature"], own["signature"])
    if len(other) != len(own) or (partner < 0).any():
        return None
    return partner


def partners_at(other: Array, own: Array, offset_ps: int) -> Array:
    """By order, in the whole recording or else in each step, as far as time bears it out.

    Elsewhere by time alone, under which a part can end nearer to a neighbour than to its partner.
    """
    for keys in (["signature"], ["signature", "step"]):
        key = codes(*(appended(other[each], own[each]) for each in keys))
        ordered = _same_occurrence(key[: len(other)], key[len(other) :])
        fits = (ordered >= 0) & _could_meet(other[ordered], own, offset_ps)
        if fits.all():
            break
    timed = by_time(other, own, offset_ps)
    return np.where(fits, ordered, np.where(np.isin(timed, ordered[fits]), -1, timed))


def by_time(other: Array, own: Array, offset_ps: int) -> Array:
    """The parts of one signature that overlap, and of which each ends nearest to the other."""
    there, back = _nearest(other, own, offset_ps), _nearest(own, other, -offset_ps)
    fits = (back[there] == np.arange(len(own))) & _could_meet(other[there], own, offset_ps)
    return np.where(fits, there, -1)


def clear_offset(other: Array, own: Array) -> int | None:
    """One under which most parts end together with a partner.

    A job repeats itself, so several offsets may bring the ends about as close. The clocks as they
    stand then come first, and the steps' numbers next. Any other offset must be the only one.
    """
    sample = own[:: -(-len(own) // _SEARCH_SIZE)]
    middle = own[len(own) // 2]
    # Threads' ends scatter too much for a search.
    ends_ps = other["end_ps"][(other["signature"] == middle["signature"]) & other["on_device"]]
    ends_ps = ends_ps[max((len(ends_ps) - _SEARCH_SIZE) // 2, 0) :][:_SEARCH_SIZE]
    preferred = [0, *_offset_by_steps(other, own)]
    tried_ps = appended(preferred, middle["end_ps"] - ends_ps)[:, None]
    partner = other[_nearest(other, sample, tried_ps)]
    shorter_ps = np.minimum(duration_ps(partner), duration_ps(sample))
    apart_ps = np.abs(sample["end_ps"] - tried_ps - partner["end_ps"])
    together = overlap(partner, sample, tried_ps) & is_together(apart_ps, shorter_ps)
    good = np.flatnonzero(2 * together.mean(axis=1) > min(len(other) / len(own), 1))
    error_ps = (apart_ps * together)[good].sum(axis=1) / together[good].sum(axis=1)
    best = good[error_ps <= 2 * error_ps.min(initial=MAX_TIME_PS) + _CLOCK_SLACK_PS]
    return int(tried_ps[best[0], 0]) if len(best) == 1 or (best < len(preferred)).any() else None


def possible_offsets(other: Array, own: Array) -> tuple[int, int]:
    """Of pairs: the least and the most under which none has a part end before the other begins."""
    is_joint = ~MAY_LEAVE_EARLY[own["kind"]]
    return (
        int((own["start_ps"] - other["end_ps"])[is_joint].max(initial=-MAX_TIME_PS)),
        int((own["end_ps"] - other["start_ps"])[is_joint].min(initial=MAX_TIME_PS)),
    )


def overlap(other: Array, own: Array, offset_ps: Array | int) -> Array:
    """Of pairs."""
    result: Array = (
        (other["signature"] == own["signature"])
        & meet(own["start_ps"] - offset_ps, other["end_ps"])
        & meet(other["start_ps"], own["end_ps"] - offset_ps)
    )
    return result


def meet(arrival_ps: Array, departure_ps: Array) -> Array:
    """Whether one rank had come before another left."""
    return arrival_ps <= departure_ps + _CLOCK_SLACK_PS


def is_together(apart_ps: Array, transfer_ps: Array) -> Array:
    """Whether two ends are near enough for one collective. NCCL's differ by up to a third of it."""
    result: Array = np.abs(apart_ps) <= _CLOCK_SLACK_PS + transfer_ps // 2
    return result


def _is_most(flags: Array) -> bool:
    return bool(2 * flags.sum() > len(flags))


def _all_overlap(other: Array, own: Array) -> bool:
    """Of pairs, on the clocks as they stand, and unless their steps' numbers disagree."""
    has_step = (other["step"] >= 0) & (own["step"] >= 0)
    is_possible = overlap(other, own, 0) | MAY_LEAVE_EARLY[own["kind"]]
    return bool(is_possible.all()) and not _is_most((other["step"] != own["step"])[has_step])


def _could_meet(other: Array, own: Array, offset_ps: int) -> Array:
    """Of pairs. On a device, one that only begins as the other ends is the next in its queue."""
    longer_ps = np.maximum(duration_ps(other), duration_ps(own))
    is_near = is_together(own["end_ps"] - offset_ps - other["end_ps"], longer_ps)
    result: Array = overlap(other, own, offset_ps) & (is_near | ~own["on_device"])
    return result


def _same_occurrence(theirs: Array, ours: Array) -> Array:
    """For the nth of each of our keys, the position of their nth, if both have as many; else -1."""
    their_order, our_order = np.argsort(theirs, kind="stable"), np.argsort(ours, kind="stable")
    theirs, ours = theirs[their_order], ours[our_order]
    first, own_first = np.searchsorted(theirs, ours), np.searchsorted(ours, ours)
    count = np.searchsorted(theirs, ours, "right") - first
    exists = count == np.searchsorted(ours, ours, "right") - own_first
    partner = np.full(len(ours), -1)
    partner[our_order[exists]] = their_order[(first + np.arange(len(ours)) - own_first)[exists]]
    return partner


def _nearest(other: Array, own: Array, offset_ps: Array | int) -> Array:
    """By the ends, and of the same signature if there is one. `offset_ps` may be a column."""
    signatures, code = np.unique(other["signature"], return_inverse=True)
    first_ps, span_ps = other["end_ps"].min(), float(np.ptp(other["end_ps"]) + 1)
    # Each signature gets a stretch of one axis, too far from the next to be nearer.
    key = code * 4 * span_ps + (other["end_ps"] - first_ps)
    order = np.argsort(key)
    wanted = np.clip(own["end_ps"] - offset_ps - first_ps, 0, span_ps)
    wanted = wanted + np.searchsorted(signatures, own["signature"]) * 4 * span_ps
    return order[np.searchsorted((key[order][1:] + key[order][:-1]) / 2, wanted)]


def _offset_by_steps(other: Array, own: Array) -> list[int]:
    steps = np.intersect1d(other["step"], own["step"])
    steps = steps[steps >= 0]

    def last_end_ps(parts: Array) -> Array:
        parts = parts[np.isin(parts["step"], steps)]
        return max_by(np.searchsorted(steps, parts["step"]), parts["end_ps"], len(steps), 0)

    return [int(np.median(last_end_ps(own) - last_end_ps(other)))] if len(steps) else []
