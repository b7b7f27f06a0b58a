"""Blocks of memory: each allocation paired with its release, and what the readings add to those.

A block is live at reading `i` of its allocator if `born <= i < died`. One from before the
recording is born at -1, and one that is never freed dies at the number of readings.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...frameworks.memory import allocators as keys
from ...trace.arrays import Array, appended, ints, run_starts, sum_by
from ...trace.model import Trace
from .readings import Allocator

# A block's `note` tells why it has no allocation of its own.
BEFORE = "(allocated before the recording)"
UNRECORDED = "(allocations that were not recorded)"
RESERVATION = "(reserved for a program's temporaries)"


def blocks(trace: Trace, each: Allocator) -> pd.DataFrame:
    """Columns: born, died, bytes, address, event, note. Those live at the peak add up to it."""
    count, parts = len(each.event), []
    if each.origin == "snapshot":
        found = of_snapshot(trace, each, keys.HELD_BLOCK, keys.ALLOC, keys.FREE)
    elif each.origin == "torch":
        (address, has_address), (change, _) = _ints(trace, each.event, keys.TORCH_BLOCK_KEYS)
        is_change = trace.is_named(each.event, keys.TORCH_EVENT.__eq__)
        # Without addresses, a release goes with the latest allocation of its size.
        address = address if has_address[is_change].all() else _by_size(change * is_change)
        found = _paired(np.arange(count), each.event, address, change * is_change, count)
    else:
        (address, has_address), (size, _), (reserved, _), (allocated, _) = _ints(
            trace, each.event, keys.XLA_BLOCK_KEYS + keys.XLA_USE_KEYS
        )
        # A TPU's releases state no size.
        size = np.where(size > 0, size, np.abs(np.diff(allocated, prepend=allocated[0])))
        is_allocation = trace.is_named(each.event, keys.XLA_ALLOCATION.__eq__)
        change = np.where(is_allocation, size, -np.maximum(size, 1)) * has_address
        found = _paired(np.arange(count), each.event, address, change, count)
        parts.append(_reservations(each, reserved))
    found = pd.concat([found, *parts], ignore_index=True)
    return _balanced(found, each).sort_values("born", kind="stable", ignore_index=True)


def of_snapshot(trace: Trace, each: Allocator, held: str, taken: str, freed: str) -> pd.DataFrame:
    """Its blocks or its segments, by the names of their events."""
    before = each.held[trace.is_named(each.held, held.__eq__)]
    event = appended(before, each.event)
    (address, _), (size, _) = _ints(trace, event, keys.SNAPSHOT_KEYS[:2])
    sign = ints(trace.is_named(event, {held, taken}.__contains__))
    sign -= trace.is_named(event, freed.__eq__)
    reading = appended(np.full(len(before), -1), np.arange(len(each.event)))
    return _paired(reading, event, address, size * sign, len(each.event))


def _ints(trace: Trace, ids: Array, wanted: tuple[str, ...]) -> list[tuple[Array, Array]]:
    return [column.ints() for column in trace.args.get(ids, wanted).values()]


def _frame(born: Array, died: Array, size: Array, note: str, **more: Array) -> pd.DataFrame:
    columns = {"born": ints(born), "died": ints(died), "bytes": ints(size)}
    unknown = {"address": -1, "event": -1, "is_lost": False}
    frame = pd.DataFrame(columns).assign(**(unknown | more))
    return frame.assign(note=pd.Series(note, frame.index, object))


def _by_size(change: Array) -> Array:
    """Made-up addresses: a size, and how many blocks of that size are live."""
    height = pd.Series(np.sign(change)).groupby(np.abs(change)).cumsum().to_numpy()
    return pd.MultiIndex.from_arrays([np.abs(change), height + (change < 0)]).factorize()[0]


def _paired(reading: Array, event: Array, address: Array, change: Array, end: int) -> pd.DataFrame:
    rows = np.flatnonzero(change)
    rows = rows[np.argsort(address[rows], kind="stable")]
    reading, event, address, change = (each[rows] for each in (reading, event, address, change))
    is_first = run_starts(address)
    is_last = np.roll(is_first, -1)
    # An address that is handed out again was released, though no event said so.
    is_lost = ~is_last & (np.roll(change, -1) > 0)
    died, new = np.where(is_last, end, np.roll(reading, -1)), change > 0
    said = {"address": address[new], "event": event[new], "is_lost": is_lost[new]}
    seen = _frame(reading[new], died[new], change[new], "", **said)
    seen.loc[seen["born"] < 0, "note"] = BEFORE
    old = is_first & (change < 0)
    older = _frame(np.full(old.sum(), -1), reading[old], -change[old], BEFORE, event=event[old])
    return pd.concat([seen, older], ignore_index=True)


def _reservations(each: Allocator, reserved: Array) -> pd.DataFrame:
    """XLA sets aside a TPU program's working memory as a whole."""
    first = np.flatnonzero(run_starts(reserved))
    stop = appended(first[1:], len(reserved))
    found = _frame(first, stop, reserved[first], RESERVATION, event=each.event[first])
    return found[found["bytes"] > 0]


def live(found: pd.DataFrame, moment: int) -> pd.DataFrame:
    return found[(found["born"] <= moment) & (found["died"] > moment)]


def levels(found: pd.DataFrame, key: Array, count: int, moments: Array) -> Array:
    """For each of `count` keys that the blocks have, the bytes live at the ascending moments."""
    size, width = found["bytes"].to_numpy(), len(moments) + 1
    born, died = (
        sum_by(key * width + np.searchsorted(moments, found[end]), size, count * width)
        for end in ("born", "died")
    )
    return np.cumsum((born - died).reshape(count, width), axis=1)[:, :-1]


def _balanced(found: pd.DataFrame, each: Allocator) -> pd.DataFrame:
    """Other threads' events may be missing, but the readings count their memory too."""
    count, peak = len(each.event), each.peak
    born, size, is_lost = (found[key].to_numpy() for key in ("born", "bytes", "is_lost"))
    died = found["died"].to_numpy().copy()
    rest = each.bytes_in_use - levels(found, np.zeros_like(born), 1, np.arange(count))[0]
    before = max(int(rest[0]), 0)
    alive = np.flatnonzero((born <= peak) & (died > peak))

    def end_early(rows: Array, excess: int) -> int:
        """Take blocks to have been freed by the peak, oldest first. Returns their bytes."""
        rows = rows[np.argsort(born[rows], kind="stable")]
        rows = rows[np.cumsum(size[rows]) - size[rows] < excess]
        died[rows] = np.maximum(peak, born[rows])
        return int(size[rows].sum())

    spare = int(rest[peak]) + end_early(alive[is_lost[alive]], before - int(rest[peak]))
    for suspects in (died[alive] == count, died[alive] > peak):
        spare += end_early(alive[suspects & (died[alive] > peak)], -spare)
    before = min(before, max(spare, 0))
    # What else is in use at the peak lasts for as long as the readings leave room for it.
    no_room = np.flatnonzero(rest < rest[peak])
    first, stop = no_room[no_room < peak].max(initial=-1) + 1, no_room[no_room > peak]
    extra = [
        _frame(ints([-1]), ints([count]), ints([before]), BEFORE),
        _frame(ints([first]), ints([stop.min(initial=count)]), ints([spare - before]), UNRECORDED),
    ]
    found = pd.concat([found.assign(died=died), *extra], ignore_index=True)
    return found[found["bytes"] > 0].drop(columns="is_lost")
