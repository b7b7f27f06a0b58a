"""Whether a change in step time looks like the machine's doing rather than the program's."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from ...trace.arrays import Array
from .noise import MACHINE_FACTOR
from .sample import StepSample

# Ops below this share of their side's time are too short to time.
_TIMED_SHARE = 0.002
_ENOUGH_OPS = 3


def crowding(sample: StepSample) -> float:
    """How long all of a recording's threads waited for a core, as a share of its cores' time."""
    load = sample.analyses.attribution.activities[sample.host].pauses.load
    return min(load.core_wait_us / load.offered_us, 1) if load.offered_us > 0 else 0


def is_same_program(ops: pd.DataFrame) -> bool:
    """Whether nearly all op time is in ops that both sides call as often, on the same shapes."""
    same_calls = np.isclose(ops["base_calls"], ops["new_calls"], rtol=0.1)
    return is_nearly_all(ops, same_calls & ~ops["is_resized"])


def is_nearly_all(rows: pd.DataFrame, chosen: Array | pd.Series[bool]) -> bool:
    time_us = rows[["base", "new"]].max(axis=1)
    return bool(time_us[chosen].sum() >= 0.98 * time_us.sum())


def has_shapes(ops: pd.DataFrame) -> bool:
    """On both sides."""
    return bool(ops["is_sized"].any())


def moved_alike(ops: pd.DataFrame, parts: pd.DataFrame, base_us: float, new_us: float) -> bool:
    """Whether most ops of the host, or of the device, went the way that the step did.

    A busy machine does not slow every op by one factor: some double while a few gain. So this asks
    that the middle op accounts for most of the change, and that nothing stands far out from it.
    """
    direction, step = math.copysign(1, new_us - base_us), abs(math.log(new_us / base_us))
    faster, slower = ("base", "new") if direction > 0 else ("new", "base")
    # Without the ops' shapes a much wider layer passes for the same, but the others stay put.
    needs_all = step > math.log(MACHINE_FACTOR) and not has_shapes(ops)
    for _, own in ops.groupby(["side", "level"]):
        timed = own[(own[faster] > _TIMED_SHARE * own[faster].sum()) & (own[slower] > 0)]
        if len(timed) < _ENOUGH_OPS:
            continue
        moves = np.log((timed[slower] / timed[faster]).to_numpy())
        middle = float(np.median(moves))
        if middle < step / 2 or (moves > step / 4).mean() < 0.6:
            continue
        if needs_all and timed[faster][moves < step / 3].sum() > 0.15 * timed[faster].sum():
            continue
        factor = math.exp(middle * direction)
        if not any(_stands_out(each, factor, new_us - base_us) for each in (ops, parts)):
            return True
    return False


def _stands_out(rows: pd.DataFrame, factor: float, delta_us: float) -> bool:
    expected = rows["base"] * factor
    excess = rows["new"] - expected
    is_far = excess.abs() > 0.5 * np.minimum(expected, rows["new"])
    return bool((is_far & (excess / delta_us > 0.4)).any())
