"""How near each op comes to what its device can compute and move."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...trace.model import Trace

# Dense 16-bit flops in one cycle of one multiprocessor or compute unit, by compute capability.
_NVIDIA = {(6, 0): 256, (6, 1): 256, (7, 0): 1024, (7, 5): 1024, (8, 0): 2048, (8, 6): 1024}
_NVIDIA |= {(8, 9): 1024, (9, 0): 4096, (10, 0): 8192}
_AMD = {(9, 0): 1024, (9, 4): 2048}


class Peaks(NamedTuple):
    flops_per_s: float
    bytes_per_s: float


def peaks(trace: Trace) -> Peaks | None:
    """Of the first device whose peaks are known."""
    return next(filter(None, map(_peaks_of, trace.properties.values())), None)


def _peaks_of(said: Mapping[str, Any]) -> Peaks | None:
    def number(key: str) -> float:
        value = said.get(key)
        return float(value) if isinstance(value, int | float) and 0 < value < 1e30 else 0

    table = _AMD if said.get("device_vendor") == "AMD" else _NVIDIA
    per_cycle = table.get((int(number("compute_cap_major")), int(number("compute_cap_minor"))), 0)
    found = Peaks(
        number("peak_teraflops_per_second") * 1e12
        or per_cycle * number("core_count") * number("clock_rate") * 1e3,
        number("peak_hbm_bw_gigabytes_per_second") * 1e9 or number("memory_bandwidth"),
    )
    return found if all(found) else None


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
