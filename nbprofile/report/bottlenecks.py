"""The table of input stages, by the waiting that they caused."""

from __future__ import annotations

import pandas as pd

from ..analysis.input import verdict
from ..profile import Profile
from . import columns as col
from .tables import Table

_NEGLIGIBLE_SHARE = 0.005


def bottlenecks(profile: Profile) -> Table:
    inputs = profile.analyses.inputs
    pairs = verdict.across_hosts(inputs)
    frame = verdict.table(inputs, profile.trace.hosts).assign(
        name=[cause.label for _, cause in pairs],
        advice=pd.Series([cause.advice for _, cause in pairs], dtype=object),
    )
    frame.loc[frame["wait_share"] < _NEGLIGIBLE_SHARE, "advice"] = None
    columns = {"host": col.text("Host")} if len(profile.trace.hosts) > 1 else {}
    columns |= {
        "name": col.text("Stage"),
        "wait_share": col.share("Steps wait"),
        "wait_us": col.time("In all"),
    }
    if frame["pipeline"].nunique() > 1:
        columns["pipeline"] = col.text("Pipeline")
    columns |= {"speedup": col.ratio("If cured"), "advice": col.advice("What to change")}
    return Table("Bottlenecks", frame, columns, lambda row: pairs[row][1].events)
