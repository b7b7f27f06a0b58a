"""How long a model that generates text takes to its first token, and for each one after."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .. import units
from ..execution.steps.bounds import HostSteps
from ..frameworks.inference.serving import Phase
from ..trace.arrays import Array
from ..trace.frames import from_rows
from ..trace.model import Trace
from .tables import columns as col
from .tables.table import Table

_PHASES = Phase.prefill, Phase.mixed, Phase.decode


def _median(times_us: Array) -> float:
    known = times_us[~np.isnan(times_us)]
    return float(np.median(known)) if len(known) else np.nan


def medians_us(steps: HostSteps) -> tuple[float, float]:
    """To the first token, and per token after warm-up. Either may be NaN."""
    return _median(steps.first_token_us), _median(steps.per_token_us[steps.is_counted])


def figures(steps: HostSteps) -> dict[str, str]:
    if steps.passes is None:
        return {}
    # Time in a server's queue is not recorded, and a long prompt may take several steps.
    labels = (
        "to the first token, at least" if steps.passes.is_server else "to the first token",
        "per token",
    )
    known = zip(labels, medians_us(steps), strict=True)
    return {label: units.duration(time_us) for label, time_us in known if not np.isnan(time_us)}


def sentence(steps: HostSteps) -> str:
    """Empty for steps of another kind."""
    if (passes := steps.passes) is None or not passes.phase.any():
        return ""
    first_us, later_us = medians_us(steps)
    parts = []
    if not np.isnan(first_us):
        bound = "at least " if passes.is_server else ""
        parts.append(f"time to first token {bound}{units.duration(first_us)}")
    if not np.isnan(later_us):
        parts.append(f"{units.duration(later_us)} per token")
    counts = {phase.name: int((passes.phase == phase).sum()) for phase in _PHASES}
    kinds = [f"{count:,} {name}" for name, count in counts.items() if count]
    noun = units.agreeing(sum(counts.values()), "step")
    return f"{units.listed(kinds)} {noun}: {', then '.join(parts)}."


def frame(trace: Trace, hosts: list[HostSteps]) -> pd.DataFrame:
    """A row for each host that generates text."""
    rows = [
        (trace.hosts[each.host], np.count_nonzero(~np.isnan(each.per_token_us)), *medians_us(each))
        for each in hosts
        if each.passes is not None and each.passes.phase.any()
    ]
    columns = {
        "host": str,
        "decode_steps": np.int64,
        "first_token_us": float,
        "per_token_us": float,
    }
    return from_rows(rows, columns)


def table(trace: Trace, hosts: list[HostSteps]) -> Table:
    columns = {
        "host": col.text("Host"),
        "decode_steps": col.number("Decode steps"),
        "first_token_us": col.time("Time to first token"),
        "per_token_us": col.time("Per token"),
    }
    return Table("Median latency", frame(trace, hosts), columns)
