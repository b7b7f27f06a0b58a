"""Requests that an allocator could not meet, and whether the memory was there in pieces."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...frameworks.memory import allocators as keys
from ...frameworks.memory import training
from ...trace.arrays import appended
from . import lifetimes
from .stacks import Stack
from .usage import Usage

# Every allocator has some slack. Less than this share of the reserve is not worth the blame.
_NOTABLE_SLACK = 0.05
# An exception's handlers allocate a little. More than this, and the job went on.
_ALLOCATIONS_IN_HANDLERS = 10


@dataclass(eq=False)
class Failure:
    moment: int
    event: int
    stack: Stack
    requested_bytes: int
    tried_bytes: int
    """What a caching allocator asked the device for, to meet the request."""
    used_bytes: int
    """In whole blocks, as the error has it."""
    reserved_bytes: int
    device_free_bytes: int | None
    count: int
    """How many requests failed."""
    went_on: bool

    @property
    def unused_bytes(self) -> int:
        return max(self.reserved_bytes - self.used_bytes, 0)

    @property
    def is_fragmentation(self) -> bool:
        return self.unused_bytes >= max(self.requested_bytes, _NOTABLE_SLACK * self.reserved_bytes)


def last(usage: Usage) -> Failure | None:
    each, trace = usage.allocator, usage.trace
    if not len(each.failures):
        return None
    moments, stack, event = usage.failed
    born = usage.blocks["born"].to_numpy()
    went_on = len(born) - np.searchsorted(born, moments, "right") > _ALLOCATIONS_IN_HANDLERS
    tries = [any(training.TRIES_WORKSPACES(f.name) for f in own[-2:]) for own in usage.stacks]
    # cuDNN's next try comes at once, from the same call.
    following = appended(usage.blocks["stack"], -1)[np.searchsorted(born, moments)]
    real = np.flatnonzero(~(np.array(tries)[stack] & went_on & (following == stack)))
    if not len(real):
        return None
    at = real[-1]
    moment, said = int(moments[at]), trace.args.of(int(each.failures[at]))
    requested = said.get(keys.SNAPSHOT_KEYS[1], said.get(keys.TORCH_BLOCK_KEYS[1]))
    requested = requested if isinstance(requested, int) else 0
    free = said.get(keys.DEVICE_FREE_KEY)
    return Failure(
        moment,
        int(event[at]),
        usage.stacks[stack[at]],
        requested,
        keys.segment_bytes(requested) if each.name.startswith(keys.CACHED_DEVICES) else requested,
        int(each.bytes_allocated[moment]),
        0 if each.bytes_reserved is None else int(each.bytes_reserved[moment]),
        free if isinstance(free, int) else None,
        len(real),
        bool(went_on[at]),
    )


def is_expandable(usage: Usage) -> bool:
    trace = usage.trace
    said = trace.properties.get((trace.hosts[usage.allocator.host], keys.SNAPSHOT_PROCESS), {})
    return bool(said.get(keys.EXPANDABLE_KEY))


def pieces(usage: Usage, moment: int) -> tuple[int, pd.DataFrame] | None:
    """The largest free piece, and the live blocks with the free bytes that each one pins.

    A segment goes back to the device only when all of it is free. Only a snapshot has segments.
    """
    each = usage.allocator
    if each.origin != "snapshot" or is_expandable(usage):
        return None
    names = keys.HELD_SEGMENT, keys.SEGMENT_ALLOC, keys.SEGMENT_FREE
    segments = lifetimes.of_snapshot(usage.trace, each, *names)
    segments = lifetimes.live(segments, moment).sort_values("address")
    first, size = segments["address"].to_numpy(), segments["bytes"].to_numpy()
    live = usage.live(moment).sort_values("address")
    segment = np.searchsorted(first, live["address"], "right") - 1
    inside = (segment >= 0) & (live["address"] < appended(first + size, 0)[segment])
    live, segment = live[inside], segment[inside]
    if not len(live):
        return None
    whole = usage.trace.arg(live["event"].to_numpy(), keys.BLOCK_KEY).ints()[0]
    live = live.assign(bytes=np.maximum(live["bytes"], whole))
    # Each piece runs from a segment's start or a block's end to the next block or segment's end.
    starts = np.sort(appended(first, live["address"] + live["bytes"]))
    ends = np.sort(appended(first + size, live["address"]))
    used = np.bincount(segment, live["bytes"], len(size))
    pinned = (size - used)[segment] * live["bytes"] / used[segment]
    return int((ends - starts).max()), live.assign(pinned_bytes=pinned)
