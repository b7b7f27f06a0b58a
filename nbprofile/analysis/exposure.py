"""How much of the steps some work takes while nothing computes beside it."""

from __future__ import annotations

from ..execution.model import Execution
from ..execution.work import Kind
from ..trace.arrays import Array

NOTABLE_SHARE = 0.05


def share(execution: Execution, host: int, ids: Array) -> float:
    """On the device where it is largest. Another device's computing hides nothing."""
    work, steps = execution.work, execution.host_steps[host]
    if not len(ids):
        return 0.0
    compute = work.of_kind(Kind.compute, host)
    return max(
        steps.share_of(work.seen_from(device, ids) - work.seen_from(device, compute))
        for device in work.devices(host) or (None,)
    )
