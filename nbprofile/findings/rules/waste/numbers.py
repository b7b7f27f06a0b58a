"""Numbers that are slow to compute with: float64, and subnormal values on a CPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....analysis import settings
from ....analysis.costs.kernels import by_name
from ....execution.evidence import Subnormals
from ....frameworks import pytorch
from ....frameworks.hardware import kernel_names
from ....frameworks.ops import operands
from ....frameworks.settings import FLOAT64, X64
from ... import thresholds
from ...claim import Claim
from .work import SAMPLE, ModelWork

# oneDNN has no float64, so PyTorch falls back on a plain kernel.
_SAVED_OF_CONVOLUTION = 0.7


class Float64(NamedTuple):
    on_cpu: bool
    is_switched_on: bool
    """Whether JAX was told to allow it."""


def _recorded_share(work: ModelWork) -> float:
    """Of one step's computing, by the dtypes that ops record or kernels' names tell."""
    trace, costs, has_device = work.trace, work.analyses.costs, work.execution.work.has_device
    if not (
        trace.programs or has_device(work.host) or any(map(trace.args.may_have, operands.KEYS))
    ):
        return 0
    ids = work.of_one_step(work.execution.work.computing[work.host])[:SAMPLE]
    if not (total_ps := trace.self_ps[ids].sum()):
        return 0
    costed = costs.costed(ids)
    is_wide = np.array([op.dtype == FLOAT64 for op in costed.ops])[costed.op]
    is_wide |= by_name(trace, ids, kernel_names.dtype_of, object) == FLOAT64
    return float(trace.self_ps[ids[is_wide]].sum() / total_ps)


def float64(work: ModelWork) -> Iterator[Claim[Float64]]:
    share = work.evidence.float64_share or _recorded_share(work)
    if share < thresholds.NOTABLE_SHARE or not len(work.ops):
        return
    # Any processor computes on, and moves, at least twice as many values in float32.
    saved = np.full(len(work.ops), 0.5)
    if work.is_pytorch and work.execution.work.computes_on_cpu(work.host):
        saved[work.trace.is_named(work.ops, pytorch.CONVOLUTION)] = _SAVED_OF_CONVOLUTION
    cure = work.cheaper(work.ops, 1 - share * saved)
    found = Float64(work.execution.work.computes_on_cpu(work.host), bool(work.settings.get(X64)))
    source = work.set_at(X64)
    rows = cure | work.cheaper(work.ops, 1 - share)
    yield work.claim(
        found, work.ops, cure, source if source.file else work.set_at(FLOAT64), rows=rows
    )


def subnormals(work: ModelWork) -> Iterator[Claim[Subnormals]]:
    """Told even where they cost nothing, since the next machine may be one where they do."""
    if not (found := work.evidence.subnormals):
        return
    ids = work.ops[work.trace.is_named(work.ops, pytorch.MODEL_OP + pytorch.RUNS_PRODUCT_NODE)]
    if len(ids):
        # Each operand is in two of a layer's three products in training.
        extra = (found.slowdown - 1) * (2 / 3 if len(work.nodes) else 1)
        cure = work.cheaper(ids, 1 / (1 + extra * (found.slowdown >= thresholds.WORTH_CURING)))
        yield work.claim(
            found,
            ids,
            cure,
            settings.line(work.trace, found.source),
            rows=work.cheaper(ids, 0),
            least_share=thresholds.NOTABLE_SHARE,
        )
