"""What a selected kernel or copy ran for."""

from __future__ import annotations

import math

from ...analysis.analyses import Analyses
from ...frameworks.hardware.kernel_names import Class
from ...trace.arrays import ints, position
from ...units import size


def work_facts(analyses: Analyses, event: int) -> list[tuple[str, str]]:
    """Labels and texts. None for an event that is no device's work."""
    ids, costs = ints([event]), analyses.costs
    if position(analyses.execution.work.on_devices, ids)[0] < 0:
        return []
    (op,) = costs.costed(ids).ops
    has_op = op.name != analyses.trace.names[analyses.trace.name[event]]
    flops, moved = op.cost.flops, op.cost.bytes
    cost = [
        f"{flops / 1e9:,.2f} GFLOP" if flops > 0 else "",
        "" if math.isnan(moved) else size(moved),
    ]
    kind = Class(costs.kind(ids)[0])
    facts = {
        "Op": op.name if has_op else "",
        "Inputs": f"{op.dtype} {op.shapes}".strip(),
        "Module": analyses.scopes.path_of(event),
        "Op's cost": ", ".join(filter(None, cost)),
        "Class": "" if kind == Class.other else f"{kind.name} {costs.dtype(ids)[0]}".strip(),
    }
    return [(label, text) for label, text in facts.items() if text]
