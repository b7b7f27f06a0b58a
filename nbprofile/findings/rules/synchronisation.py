"""The host stops to read results, and the device's queue runs dry."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...attribution.activities import Activities, Activity
from ...attribution.code import source_code
from ...attribution.ledger import Ledger
from ...attribution.loop import Loop
from ...execution.graph import changes
from ...execution.graph.queues import PAUSE_PS
from ...execution.graph.replay import Change
from ...frameworks.hardware import gpu_runtime
from ...trace.arrays import Array, excluding, ints, is_among, union
from ...trace.intervals import Intervals
from .. import thresholds
from ..claim import Claim, Sight

_READS = source_code.calls(
    *("item", "cpu", "tolist", "numpy", "float", "int", "bool", "nonzero", "synchronize"),
    *("block_until_ready", "device_get", "asarray"),
)


class Waiting(NamedTuple):
    calls: int
    call: int
    """The op or the call that costs most."""
    is_copy_to_device: bool


def reading_loops(
    activities: Activities, ledger: Ledger, taken: Change
) -> Iterator[Claim[Waiting]]:
    """A loop that reads one value after another is replaced whole, by one op on the device."""
    loop, syncs = activities.loop, _syncs(activities, taken)
    trace, owners = loop.trace, loop.owners
    syncs = syncs[activities.at(trace.start_ps[syncs]) != Activity.evaluation]
    in_steps = loop.steps.count(trace.start_ps[syncs])
    if ledger.steps.is_whole_run or np.median(in_steps) < thresholds.READS_IN_A_LOOP:
        return
    weight = np.ones(len(syncs))
    frames = union(owners.user_frame(syncs[owners.commonest_caller(syncs, weight)]))
    frames = frames[frames >= 0]
    reading = Intervals.of(trace, frames[~loop.are_core(frames)]) & loop.in_framework
    if not len(reading):
        chains = loop.bridged(syncs) & loop.steps
        reading = chains[chains.count(trace.start_ps[syncs]) >= thresholds.READS_IN_A_LOOP]
    yield _claim(loop, syncs, weight, reading - loop.in_model, thresholds.WORTH_A_LINE)


def waits(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Waiting]]:
    loop, syncs = activities.loop, _syncs(activities, taken)
    if len(syncs):
        blocked = loop.execution.graph.hosts[loop.host].blocked
        weight = blocked.within(loop.trace.start_ps[syncs], loop.trace.end_ps(syncs)) + 1
        yield _claim(loop, syncs, weight, Intervals(), thresholds.WORTH_CURING)


def _syncs(activities: Activities, taken: Change) -> Array:
    loop, work = activities.loop, activities.loop.execution.work
    if not work.has_device(loop.host) or work.lacks_kernels(loop.host):
        return ints()
    syncs = excluding(loop.syncs, taken.skipped_waits)
    free = loop.steps - taken.time_on(loop.host) - activities.discount.whole
    return syncs[free.at(loop.trace.start_ps[syncs]) >= 0]


def _claim(
    loop: Loop, syncs: Array, weight: Array, reading: Intervals, least_speedup: float
) -> Claim[Waiting]:
    execution, trace, host = loop.execution, loop.trace, loop.host
    work = execution.work
    # The op that reads the value goes with its wait. A copy to the device has to stay.
    calls, own = execution.waits.readers(syncs), trace.on_host(work.on_devices, host)
    inward = work.launch[own[trace.is_named(own, gpu_runtime.TO_DEVICE)]]
    is_sending = is_among(calls, union(inward, trace.ancestor(inward[inward >= 0], calls)))
    readers = Intervals.of(trace, calls[(calls != syncs) & ~is_sending])
    cure = changes.of_loop(execution.graph, host, readers | reading) | Change(skipped_waits=syncs)
    # While the host was blocked it could have been queueing work, but no more than that much.
    start_ps, end_ps = trace.start_ps[syncs], trace.end_ps(syncs)
    blocked_ps = execution.graph.hosts[host].blocked.within(start_ps, end_ps)
    after = Intervals.union(np.maximum(start_ps, end_ps - PAUSE_PS), end_ps + blocked_ps)
    at = np.argmax(weight * loop.owners.commonest_caller(syncs, weight))
    event = int(syncs[at])
    return Claim(
        Waiting(len(np.unique(calls)), int(calls[at]), bool(is_sending[at])),
        Sight(event, syncs),
        loop.owners.source(event, _READS, source_code.masks, source_code.calls("to", "cuda")),
        cure,
        rows=Change({host: after}) | cure,
        least_speedup=least_speedup,
    )
