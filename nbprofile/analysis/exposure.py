"""How much of the steps some work takes while nothing computes beside it."""

from __future__ import annotations

from ..execution.model import Execution
from ..execution.work import Kind
from ..trace.arrays import Array
from ..trace.intervals import Intervals

NOTABLE_SHARE = 0.05


def share(execution: Execution, host: int, ids: Array) -> float:
    """On the device where it is largest. Another device's computing hides nothing."""
    trace, work, steps = execution.trace, execution.work, execution.host_steps[host]
    if not len(ids):
        return 0.0
    compute = work.of_kind(Kind.compute, host)
    devices = [trace.process_of(own[:1])[0] for own in work.devices(host)]

    def on(device: int | None, events: Array) -> Intervals:
        is_shared = trace.is_thread[trace.track[events]] | (device is None)
        return Intervals.of(trace, events[is_shared | (trace.process_of(events) == device)])

    return max(steps.share_of(on(each, ids) - on(each, compute)) for each in devices or [None])
