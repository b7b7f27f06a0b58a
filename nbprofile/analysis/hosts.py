"""One small row for each host, and which hosts hold the others back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..attribution.model import Attribution
from ..attribution.parts import PARTS
from ..attribution.ranks import record
from ..attribution.ranks.record import Record
from ..attribution.ranks.verdicts import Verdicts, judge
from .memory import Allocator


class HostRow(NamedTuple):
    host: str
    steps: int = 0
    step_us: float = math.nan
    wait_share: float = math.nan
    peak_bytes: int | None = None
    error: str | None = None
    events: int = 0
    parts_us: tuple[float, ...] = (math.nan,) * len(PARTS)
    """The typical step, split as the time of all steps after warm-up is."""
    record: Record | None = None


def rows(attribution: Attribution, allocators: list[Allocator]) -> list[HostRow]:
    execution, found = attribution.execution, []
    trace = execution.trace
    sizes = np.bincount(trace.track_host, np.diff(trace.track_bounds), len(trace.hosts))
    for number, (steps, parts) in enumerate(
        zip(execution.host_steps, attribution.parts, strict=True)
    ):
        waits = [each.timing.wait_share for each in execution.fetches if each.host == number]
        row = HostRow(
            trace.hosts[number],
            wait_share=max(waits, default=math.nan),
            peak_bytes=max((e.peak_bytes for e in allocators if e.host == number), default=None),
            events=int(sizes[number]),
            record=record.of_host(execution, number, parts),
        )
        if not steps.is_whole_run:
            step_us, total_ps = steps.typical_ps / 1e6, max(steps.steady.total_ps, 1)
            shares = {part: parts[part][steps.is_counted].sum() / total_ps for part in PARTS}
            row = row._replace(
                steps=len(steps.start_ps),
                step_us=step_us,
                # A TPU's infeed is waiting that no input pipeline records.
                wait_share=row.wait_share if waits else shares["input"] or math.nan,
                parts_us=tuple(share * step_us for share in shares.values()),
            )
        found.append(row)
    return found


def verdicts(found: Sequence[HostRow]) -> Verdicts:
    return judge({row.host: row.record for row in found if row.record})
