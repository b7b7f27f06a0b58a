"""The answer to "is the job waiting for its input?", whatever loads that input."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...findings.advice import Advice
from ...trace.arrays import Array
from ...trace.frames import from_rows, us
from ...units import duration, percent, times
from .timing import BOUND_SHARE, Rhythm


@dataclass(frozen=True)
class InputVerdict:
    """Whether the steps wait for input. With no input recorded, all but `summary` are None."""

    input_bound: bool | None
    wait_share: float | None
    """The share of the loop's time spent waiting, start-up included."""
    stage: str | None
    """The stage that causes most of the lasting wait; None unless input-bound."""
    speedup: float | None
    """How much faster the recorded steps would run if that stage cost nothing."""
    summary: str


NO_INPUT = InputVerdict(None, None, None, None, "No input pipeline was recorded in this profile.")


@dataclass(frozen=True, eq=False)
class Cause:
    """A stage, and the waiting that it caused."""

    pipeline: str
    stage: str
    label: str
    by_step_ps: Array
    speedup: float
    steady_speedup: float
    pattern: str
    advice: Advice
    event: int
    """Its call that caused the most waiting."""
    events: Array


@dataclass(frozen=True, eq=False)
class HostInput:
    host: str
    rhythm: Rhythm
    causes: list[Cause]
    """Most waiting first, except that a lasting cause goes before a start-up cost."""
    step_event: Array
    """The longest call for input in each step."""
    calls: Array
    """Every event in which the loop waited."""

    @property
    def is_bound(self) -> bool:
        return bool(self.causes) and self.rhythm.is_bound


def rank(causes: list[Cause], rhythm: Rhythm) -> list[Cause]:
    causes = sorted(causes, key=lambda cause: -cause.by_step_ps.sum())
    if rhythm.is_bound and causes:
        lasting = max(causes, key=lambda cause: cause.by_step_ps[~rhythm.is_startup].sum())
        causes.sort(key=lambda cause: cause is not lasting)
    return causes


def worst(hosts: list[HostInput]) -> HostInput | None:
    """Hosts train in step, so the one that waits most sets the pace."""
    return max(
        hosts, key=lambda each: (each.rhythm.is_bound, each.rhythm.steady_share), default=None
    )


def across_hosts(hosts: list[HostInput]) -> list[tuple[HostInput, Cause]]:
    """Every cause: the verdict's first, then by the waiting caused."""
    pairs = [(found, cause) for found in hosts for cause in found.causes]
    leader = worst(hosts)
    first = leader.causes[:1] if leader and leader.rhythm.is_bound else []
    return sorted(pairs, key=lambda pair: (pair[1] not in first, -pair[1].by_step_ps.sum()))


def table(hosts: list[HostInput]) -> pd.DataFrame:

    rows = [
        (
            found.host,
            cause.pipeline,
            cause.stage,
            us(cause.by_step_ps.sum()),
            cause.by_step_ps.sum() / found.rhythm.total_ps,
            cause.speedup,
            cause.advice.as_text(),
            cause.pattern,
            cause.event,
        )
        for found, cause in across_hosts(hosts)
    ]
    columns = {"host": str, "pipeline": str, "stage": str, "wait_us": float, "wait_share": float}
    return from_rows(
        rows, columns | {"speedup": float, "advice": str, "pattern": str, "event": np.int64}
    )


def judge(hosts: list[HostInput]) -> InputVerdict:
    found = worst(hosts)
    if found is None:
        return NO_INPUT
    rhythm = found.rhythm
    steps = "steps" if len({each.host for each in hosts}) == 1 else f"steps on {found.host}"
    if not (rhythm.is_bound and found.causes):
        summary = f"Not input-bound: {steps} wait {percent(rhythm.steady_share)} of their time"
        startup_ps = rhythm.wait_ps[rhythm.is_startup].sum()
        if rhythm.steady_share > BOUND_SHARE:
            summary += " for input, but the accelerator has queued work to do meanwhile."
        elif startup_ps > 0.02 * rhythm.total_ps and found.causes:
            cause = max(found.causes, key=lambda each: each.by_step_ps[rhythm.is_startup].sum())
            summary += f", after a one-off start-up wait of {duration(us(startup_ps))}"
            summary += f" for {cause.label}."
        else:
            summary += " for input."
        return InputVerdict(False, rhythm.wait_share, None, 1.0, summary)

    cause = found.causes[0]
    share, speedup, when = rhythm.wait_share, cause.speedup, ""
    # Where a long start colours the whole recording, describe the steps that follow it.
    if not 0.75 < cause.steady_speedup / cause.speedup < 1.33:
        share, speedup, when = rhythm.steady_share, cause.steady_speedup, "after start-up, "
    own = cause.by_step_ps[~rhythm.is_startup].sum() / rhythm.wait_ps[~rhythm.is_startup].sum()
    target = cause.label
    if own <= 0.8:
        target = f"input, {'mostly' if own > 0.5 else 'above all'} for {target}"
    if cause.pattern == "recurring":
        target += ", in bursts"
    gain = f"up to {times(speedup)} faster without it"
    if speedup < 1.05:
        gain = "something else is nearly as slow, so curing it alone gains little"
    summary = (
        f"Input-bound: {when}{steps} wait {percent(share)} of their time for {target}; {gain}."
    )
    return InputVerdict(True, rhythm.wait_share, cause.stage, cause.speedup, summary)
