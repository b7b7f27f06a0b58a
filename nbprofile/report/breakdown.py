"""A ledger's rows in the few groups by which people think of a step."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..attribution.activities import MODEL, Activity
from ..attribution.ledger import Ledger
from ..trace.arrays import Array, sum_by


class Group(NamedTuple):
    label: str
    part: str
    """The part of a step whose colour it has."""


MODELS_OPS, KERNELS = Group("the model's ops", "compute"), Group("compute", "compute")
UNEXPLAINED, PYTHON = Group("unexplained", "idle"), Group("Python", "host")
_LAUNCHING, _GAPS = Group("launching", "host"), Group("gaps between kernels", "idle")
BETWEEN_OPS = Group("between ops", "host")
# What counts of a first use is the launch that it would have been anyway.
_OF_ACTIVITY = dict.fromkeys([*MODEL, Activity.first_use], MODELS_OPS) | {
    Activity.evaluation: Group("evaluation", "compute"),
    Activity.input: Group("waiting for input", "input"),
    Activity.collective: Group("collectives", "collective"),
    Activity.copy: Group("copies", "copy"),
    Activity.compilation: Group("compiling", "host"),
    Activity.garbage_collection: Group("garbage collection", "host"),
    Activity.waiting_for_core: Group("waiting for a core", "idle"),
    Activity.python: PYTHON,
}
GROUPS = list(
    dict.fromkeys([*_OF_ACTIVITY.values(), KERNELS, _LAUNCHING, _GAPS, BETWEEN_OPS, UNEXPLAINED])
)


def of_rows(ledger: Ledger) -> Array:
    """Positions in `GROUPS`. Beside a device, the model's time goes by whether that computes."""
    by_activity = [GROUPS.index(_OF_ACTIVITY.get(each, UNEXPLAINED)) for each in Activity]
    group = np.array(by_activity)[ledger.activity]
    if ledger.replay.graph.work.has_device(ledger.host):
        group[ledger.is_hidden] = GROUPS.index(MODELS_OPS)
        when_idle = np.where(ledger.node < 0, GROUPS.index(_LAUNCHING), GROUPS.index(_GAPS))
        of_model = np.where(ledger.device_idle, when_idle, GROUPS.index(KERNELS))
        group = np.where(group == GROUPS.index(MODELS_OPS), of_model, group)
    else:
        group[(group == GROUPS.index(MODELS_OPS)) & ~ledger.is_running] = GROUPS.index(BETWEEN_OPS)
    return group


def shares(ledger: Ledger) -> dict[Group, float]:
    """The largest first."""
    totals_ps = sum_by(of_rows(ledger), ledger.counted_ps, len(GROUPS))
    order = np.argsort(-totals_ps, kind="stable")
    return {GROUPS[at]: float(totals_ps[at] / ledger.total_ps) for at in order if totals_ps[at]}
