"""Which work in one queue waited for which in another, as the trace states or shows."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ...frameworks import NAMES, pytorch
from ...trace.arrays import Array, appended
from ...trace.model import PS_PER_US, Trace
from .queues import Queue
from .waits import SKEW_PS

# Work starts within this time of the end of what it waited for on another stream.
_HANDOVER_PS = 30 * PS_PER_US
# It is held up by something if it could have started this much sooner.
_HELD_PS = 10 * PS_PER_US

Between = tuple[Queue, Array, Queue, Array]
"""A queue and positions in it, then the queue and the positions that wait for those."""


def inferred(streams: list[Queue]) -> Iterator[Between]:
    """Work that was ready, yet started only when work on another stream ended."""
    for target in streams:
        queued_ps = target.queued_ps
        ready_ps = np.maximum(appended(0, target.end_ps[:-1]), queued_ps)
        held = np.flatnonzero(target.start_ps - ready_ps > _HELD_PS)
        start_ps = target.start_ps[held]
        for source in streams if len(held) else ():
            last = np.searchsorted(source.end_ps, start_ps, "right") - 1
            end_ps = source.end_ps[last]
            fits = (last >= 0) & (end_ps > start_ps - _HANDOVER_PS) & (end_ps > ready_ps[held])
            if source is not target and fits.any():
                fits &= source.queued_ps[last] <= queued_ps[held]
                yield source, last[fits], target, held[fits]


def stated(trace: Trace, host: int, streams: list[Queue]) -> Iterator[Between]:
    """From `cuda_sync` records of a stream that waits for an event which another records."""
    records = trace.on_host(trace.in_category(NAMES.sync_records), host)
    if not len(records):
        return
    correlation = pytorch.NAMES.correlation_keys[0]
    keys = (pytorch.STREAM_KEY, pytorch.WAITED_STREAM_KEY, pytorch.WAITED_RECORD_KEY, correlation)
    stream, waited, recorded, called = (
        each.ints(-1)[0] for each in trace.args.get(records, keys).values()
    )
    number = {
        each: trace.arg(each.event[:1], pytorch.STREAM_KEY).ints(-2)[0][0] for each in streams
    }
    # Correlation ids count the host's calls, so they tell what was launched before what.
    order = {
        each: np.maximum.accumulate(trace.arg(each.event, correlation).ints()[0])
        for each in streams
    }
    for source, target in permutations(streams, 2):
        rows = (stream == number[target]) & (waited == number[source]) & (recorded >= 0)
        last = np.searchsorted(order[source], recorded[rows]) - 1
        first = np.searchsorted(order[target], called[rows])
        exist = (last >= 0) & (first < len(target.event))
        last, first = last[exist], first[exist]
        fits = source.end_ps[last] <= target.start_ps[first] + SKEW_PS
        yield source, last[fits], target, first[fits]
