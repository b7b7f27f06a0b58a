"""What the steps would gain if some events were quicker, in words."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .. import units
from ..analysis.what_if import WhatIf, forecast, of_change
from ..attribution.model import Attribution
from ..execution.graph.replay import Change
from ..findings.claim import Finding
from ..trace.arrays import Array, groups
from .protocol.timeline import Forecast

_LEAST_SPEEDUP, _MOST_SPEEDUP = 1.005, 100
# Below this, one decimal would read 1.0×.
_LEAST_ROUNDED = 1.05


def in_words(
    attribution: Attribution, ids: Array, change: Callable[[float], Change] | None = None
) -> Forecast:
    """`change` scales what the events stand for, where that is more than themselves."""
    if not len(ids):
        return Forecast(0, [], "There is no whole event in that.")
    execution, trace = attribution.execution, attribution.execution.trace
    hosts = [(execution.host_steps[host], ids[at]) for host, at in groups(trace.host_of(ids))]
    has_steps = not all(steps.is_whole_run for steps, _ in hosts)
    half, none = (
        of_change(execution, attribution.replay, change(scale), [steps.host for steps, _ in hosts])
        if change
        else forecast(execution, attribution.replay, ids, scale)
        for scale in (0.5, 0.0)
    )
    outcomes = [("half as long", _outcome(half, has_steps)), ("no time", _outcome(none, has_steps))]
    whole = "The mean step" if has_steps else "The run"
    note = f"{whole} takes {units.duration(none.recorded_step_us)} now."
    if has_steps and not any(
        np.any(steps.steady.within(trace.start_ps[own], trace.end_ps(own) + 1))
        for steps, own in hosts
    ):
        note += " Only steps after warm-up count, and this lies outside them."
    return Forecast(0 if change else len(ids), outcomes, note)


def of_finding(finding: Finding[object]) -> Forecast:
    """Rounded as in the headline."""
    speedup, note = finding.speedup, ""
    if finding.is_one_off:
        note = "It happens once, so the steps after it gain nothing."
    elif finding.later_speedup:
        note = f"Once the host keeps up, it gains {units.times(finding.later_speedup)}."
    gain = f"{units.times(speedup)} faster" if speedup >= _LEAST_ROUNDED else _gain(speedup)
    return Forecast(0, [("cured", gain)], note)


def _gain(speedup: float) -> str:
    if speedup < _LEAST_SPEEDUP:
        return "no faster"
    return f"{speedup:.2f}× faster" if speedup < 2 else f"{units.times(speedup)} faster"


def _outcome(result: WhatIf, has_steps: bool) -> str:
    if result.speedup > _MOST_SPEEDUP:
        return "next to nothing is left"
    left = f", {units.duration(result.step_us)} {'a step' if has_steps else 'in all'}"
    return _gain(result.speedup) + left * (result.speedup >= _LEAST_SPEEDUP)
