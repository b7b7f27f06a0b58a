"""What the rules share whose cure makes kernels faster."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from ....analysis.costs.origins import Origins
from ....analysis.costs.sequence import KernelSequence
from ....attribution.code.source_code import LineTest
from ....execution.graph.replay import Change
from ....trace.arrays import Array
from ....trace.intervals import Intervals
from ... import thresholds
from ...claim import Claim, Sight

Evidence = TypeVar("Evidence")


def is_notable(kernels: KernelSequence, which: Array) -> bool:
    return bool(kernels.time_ps[which].sum() > thresholds.KERNEL_SHARE * kernels.time_ps.sum())


def claim(
    kernels: KernelSequence,
    origins: Origins,
    evidence: Evidence,
    at_fault: Array,
    cured_ps: Array,
    *tests: LineTest,
    host_time: Intervals | None = None,
) -> Claim[Evidence]:
    """`cured_ps` has a time for each of `kernels`. `host_time` is no longer spent."""
    changed = cured_ps < kernels.time_ps
    cure = Change(
        {kernels.host: host_time} if host_time else {},
        kernels.event[changed],
        work_scale=cured_ps[changed] / kernels.time_ps[changed],
    )
    ids, time_ps = kernels.event[at_fault], kernels.time_ps[at_fault]
    steady = kernels.execution.host_steps[kernels.host].steady
    event = int(ids[np.argmax(time_ps * (steady.at(kernels.trace.start_ps[ids]) >= 0))])
    source = origins.main_source(ids, time_ps, *tests)
    return Claim(evidence, Sight(event, ids), source, cure, cure | Change(work=ids))
