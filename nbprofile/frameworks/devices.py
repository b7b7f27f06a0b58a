"""What profilers record of a device and of a kernel's launch."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..trace.model import Trace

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
    table = _AMD if said.get("device_vendor") == "AMD" else _NVIDIA
    per_cycle = table.get(
        (int(number(said, "compute_cap_major")), int(number(said, "compute_cap_minor"))), 0
    )
    found = Peaks(
        number(said, "peak_teraflops_per_second") * 1e12
        or per_cycle * number(said, "core_count") * number(said, "clock_rate") * 1e3,
        number(said, "peak_hbm_bw_gigabytes_per_second") * 1e9 or number(said, "memory_bandwidth"),
    )
    return found if all(found) else None


def number(said: Mapping[str, Any], key: str) -> float:
    value = said.get(key)
    return float(value) if isinstance(value, int | float) and 0 < value < 2**63 else 0


def capacity_bytes(said: Mapping[str, Any]) -> int:
    return int(number(said, "totalGlobalMem"))


def launch_shape(said: Mapping[str, str]) -> tuple[str, str, int | None]:
    """The grid, the block and the registers of a thread, from a kernel's arguments as text."""
    details = dict(re.findall(r"(\w+):(\S+)", said["kernel_details"]))
    grid, block = (
        ",".join(re.findall(r"\d+", details.get(key, said[key]))) for key in ("grid", "block")
    )
    registers = re.fullmatch(r"\d{1,9}", details.get("regs", said["registers per thread"]))
    return grid, block, int(registers[0]) if registers else None
