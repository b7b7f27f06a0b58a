"""How long the steps would take if some events took another time."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np

from ..errors import ProfileError
from ..execution.graph import changes
from ..execution.graph.replay import Change, Replay, speedup
from ..execution.model import Execution
from ..execution.steps.bounds import HostSteps
from ..trace.arrays import Array
from ..trace.frames import us

# Beyond this, times in picoseconds could overflow.
_MAX_SCALE = 1000


@dataclass(frozen=True)
class WhatIf:
    """Of the steps after warm-up, on the hosts of the changed events. No steps count as one."""

    speedup: float
    """Below 1 if the steps would be slower."""
    step_us: float
    """The mean step with that gain."""
    recorded_step_us: float


def of_gain(gain: float, hosts: list[HostSteps]) -> WhatIf:
    count = sum(len(each.steady) for each in hosts)
    recorded_us = float(us(sum(each.steady.total_ps for each in hosts))) / max(count, 1)
    return WhatIf(gain, recorded_us / gain, recorded_us)


def forecast(execution: Execution, replay: Replay, ids: Array, scale: float) -> WhatIf:
    if not isinstance(scale, Real) or not 0 <= scale <= _MAX_SCALE:
        raise ProfileError(
            f"scale is {scale!r}. Give how many times as long the events would take, from 0 to "
            f"{_MAX_SCALE}: 0.5 halves them."
        )
    trace, ids = execution.trace, np.unique(ids)
    hosts = np.unique(trace.host_of(ids)).tolist() or list(range(len(trace.hosts)))
    change = changes.of_events(execution.graph, execution.fetches, ids, float(scale))
    return of_change(execution, replay, change, hosts)


def of_change(execution: Execution, replay: Replay, change: Change, hosts: list[int]) -> WhatIf:
    before_ps, after_ps = (replay.steady_ps(e)[hosts].sum() for e in (Change(), change))
    steps = [execution.host_steps[host] for host in hosts]
    return of_gain(float(speedup(before_ps, after_ps)), steps)
