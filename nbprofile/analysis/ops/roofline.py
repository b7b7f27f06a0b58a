"""How near each op comes to what its device can compute and move."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...frameworks.devices import Peaks


def points(ops: pd.DataFrame, device: Peaks) -> pd.DataFrame:
    """The rows of `run.ops` that can be placed, with their intensity, rate and bound."""
    placed = ops[
        (ops["side"] == "device") & (ops[["flops", "bytes_accessed", "self_us"]] > 0).all(axis=1)
    ]
    intensity, flops_per_s = (
        placed["flops"] / placed["bytes_accessed"],
        placed["flops"] / placed["self_us"] * 1e6,
    )
    roof = np.minimum(device.flops_per_s, intensity * device.bytes_per_s)
    return placed.assign(
        intensity=intensity,
        tflops=flops_per_s / 1e12,
        bound=np.where(roof < device.flops_per_s, "memory", "compute"),
        roof_share=flops_per_s / roof,
    )
