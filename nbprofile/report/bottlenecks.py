"""The table of input stages, by the waiting that they caused."""

from __future__ import annotations

import pandas as pd

from ..analysis.input import verdict
from ..profile import Profile
from .tables import Table

_NEGLIGIBLE_SHARE = 0.005


def bottlenecks(profile: Profile) -> Table:
    inputs = profile.analyses.inputs
    pairs = verdict.across_hosts(inputs)
    frame = verdict.table(inputs).assign(
        name=[cause.label for _, cause in pairs],
        advice=pd.Series([cause.advice for _, cause in pairs], dtype=object),
    )
    frame.loc[frame["wait_share"] < _NEGLIGIBLE_SHARE, "advice"] = None
    columns = {"host": "Host"} if len(profile.trace.hosts) > 1 else {}
    columns |= {"name": "Stage", "wait_share": "Steps wait", "wait_us": "In all"}
    if frame["pipeline"].nunique() > 1:
        columns["pipeline"] = "Pipeline"
    columns |= {"speedup": "If cured", "advice": "What to change"}
    return Table("Bottlenecks", frame, columns, lambda row: pairs[row][1].events)
