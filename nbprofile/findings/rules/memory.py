"""Memory that ran out, is fragmented, leaks or is nearly full. None of it is in the ledger."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.memory import Usage, failures, leaks, stacks
from ...analysis.memory.failures import Failure
from ...analysis.memory.leaks import Leak
from ...attribution.code.source_code import Source
from ...trace.arrays import ints
from .. import thresholds
from ..claim import Claim, Outside, Sight, Urgency

_NO_TIME = Outside(0.0)


class OutOfMemory(NamedTuple):
    usage: Usage
    failure: Failure
    leak: Leak | None
    """One that held a good part of what was in use."""


class Fragmented(NamedTuple):
    usage: Usage
    failure: Failure | None
    largest_free_bytes: int | None = None
    pinned_bytes: int = 0


class Leaking(NamedTuple):
    usage: Usage
    leak: Leak


class NearlyFull(NamedTuple):
    usage: Usage


def _at(event: int) -> Sight:
    return Sight(event, ints([event]))


def failure(usage: Usage) -> Iterator[Claim[OutOfMemory]]:
    if found := failures.last(usage):
        leak = leaks.find(usage)
        is_to_blame = leak and leak.kept["bytes"].sum() > found.used_bytes / 5
        yield Claim(
            OutOfMemory(usage, found, leak if is_to_blame else None),
            _at(found.event),
            usage.locate(stacks.users_frame(found.stack)),
            outside=_NO_TIME,
            urgency=Urgency.ended,
        )


def fragmentation(usage: Usage) -> Iterator[Claim[Fragmented]]:
    each, found = usage.allocator, failures.last(usage)
    if each.bytes_reserved is None:
        return
    reserved = int(each.bytes_reserved.max())
    if found and found.is_fragmentation:
        evidence, source = Fragmented(usage, found), Source()
        if pieces := failures.pieces(usage, found.moment):
            largest_bytes, blocks = pieces
            pinned = blocks["pinned_bytes"].groupby(usage.places[0][blocks.index]).sum()
            own = blocks[usage.places[0][blocks.index] == pinned.idxmax()]
            source = usage.locate(stacks.users_frame(usage.stacks[own["stack"].iloc[0]]))
            evidence = Fragmented(usage, found, largest_bytes, int(pinned.max()))
        urgency = Urgency.caused_the_end
        yield Claim(evidence, _at(found.event), source, outside=_NO_TIME, urgency=urgency)
    elif (
        not found
        and each.capacity_bytes
        and reserved > thresholds.NEARLY_FULL * each.capacity_bytes
        and each.peak_allocated_bytes < thresholds.NEEDED_OF_RESERVE * reserved
        and each.bytes_reserved[0] < reserved
    ):
        event = int(each.event[each.bytes_reserved.argmax()])
        yield Claim(Fragmented(usage, None), _at(event), outside=_NO_TIME)


def leak(usage: Usage) -> Iterator[Claim[Leaking]]:
    if found := leaks.find(usage):
        source, place = usage.locate(found.caller), usage.by_place(found.kept).index[0]
        events = found.kept.sort_values("bytes", kind="stable")["event"].to_numpy()
        is_urgent = (
            found.bytes_per_step >= thresholds.URGENT_LEAK_SHARE * usage.allocator.peak_bytes
        )
        yield Claim(
            Leaking(usage, found),
            Sight(int(events[-1]), events),
            source,
            key=str(source) or usage.places[1][place],
            outside=_NO_TIME,
            urgency=Urgency.will_end if is_urgent else Urgency.none,
        )


def nearly_full(usage: Usage) -> Iterator[Claim[NearlyFull]]:
    each = usage.allocator
    peak_bytes = max(each.peak_bytes, each.peak_allocated_bytes)
    is_full = each.capacity_bytes and peak_bytes > thresholds.NEARLY_FULL * each.capacity_bytes
    if is_full and not failures.last(usage):
        by_stack = usage.live(each.peak).groupby("stack")["bytes"].sum()
        frame = stacks.users_frame(usage.stacks[by_stack.index[int(by_stack.argmax())]])
        yield Claim(
            NearlyFull(usage),
            _at(int(each.event[each.peak])),
            usage.locate(frame),
            outside=_NO_TIME,
        )
