"""Copies that no computing hides."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ...attribution.activities import Activities
from ...attribution.code import source_code
from ...attribution.ledger import Ledger
from ...execution.graph import changes
from ...execution.graph.replay import Change
from ...execution.work import Kind
from ...frameworks.hardware import gpu_runtime
from ...trace.arrays import Array, excluding, union
from ...trace.intervals import Intervals
from .. import thresholds
from ..claim import Claim, Sight

Way = Literal["to_device", "to_host", "within"]


class Copies(NamedTuple):
    calls: int
    way: Way
    memory: Literal["pageable", "pinned", ""]


def find(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Copies]]:
    loop, work, trace = activities.loop, activities.loop.execution.work, activities.loop.trace
    ids = excluding(work.of_kind(Kind.copy, loop.host), taken.work)
    if not len(ids):
        return
    inward, outward = (trace.is_named(ids, e) for e in (gpu_runtime.TO_DEVICE, gpu_runtime.TO_HOST))
    ways: dict[Way, Array] = {
        "to_device": ids[inward],
        "to_host": ids[outward],
        "within": ids[~inward & ~outward],
    }
    way = max(ways, key=lambda each: (trace.duration_ps[ways[each]].sum(), len(ways[each])))
    event = loop.longest(ways[way])
    name = trace.names[trace.name[event]]
    evidence = Copies(len(ids), way, "pinned" if gpu_runtime.PINNED(name) else "")
    # The host's part in a copy to the device is the op that stages it and waits for it.
    launch = union(work.launch[ids[inward]])
    op = trace.ancestor(launch[launch >= 0], work.host_ops)
    staging = Intervals.of(trace, np.where(op >= 0, op, launch[launch >= 0]))
    yield Claim(
        evidence._replace(memory="pageable") if gpu_runtime.PAGEABLE(name) else evidence,
        Sight(event, ids),
        loop.owners.source(
            event, source_code.calls("to", "cuda", "cpu", "device_put", "device_get")
        ),
        Change(work=ids) | changes.of_loop(loop.execution.graph, loop.host, staging),
        least_speedup=thresholds.WORTH_A_LINE,
        rows=Change({loop.host: staging}, ids),
    )
