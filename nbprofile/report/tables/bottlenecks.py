"""The table of input stages, by the waiting that they caused."""

from __future__ import annotations

import pandas as pd

from ...analysis.input.causes import NEGLIGIBLE_SHARE, Cause, HostInput, across_hosts
from ...profile import Profile
from ..input import verdict
from . import columns as col
from .table import Table


def which_call(found: HostInput, cause: Cause) -> str:
    """Says which of a stage's calls its `event` is."""
    when = " during start-up" if cause.pattern == "start-up" else " after start-up"
    when = when if found.timing.is_startup.any() else ""
    return f"This stage's call that caused the most waiting{when}. Another may be longer."


def bottlenecks(profile: Profile) -> Table:
    inputs = profile.analyses.inputs
    pairs = across_hosts(inputs)
    frame = verdict.table(profile.trace, inputs).assign(
        share=[cause.share for _, cause in pairs],
        name=[cause.label for _, cause in pairs],
        advice=pd.Series([verdict.advice(profile.trace, *pair) for pair in pairs], dtype=object),
        go=pd.Series(
            [{"why": which_call(*pair)} if pair[0].fetches.stages else {} for pair in pairs],
            dtype=object,
        ),
    )
    frame.loc[frame["wait_share"] < NEGLIGIBLE_SHARE, "advice"] = None
    frame.loc[frame["speedup"] < 1.005, "speedup"] = float("nan")
    columns = {"host": col.text("Host")} if len(profile.trace.hosts) > 1 else {}
    columns |= {
        "name": col.text("Stage"),
        "share": col.share("Steps wait"),
        "wait_us": col.time("Loop's wait"),
    }
    if frame["pipeline"].nunique() > 1:
        columns["pipeline"] = col.text("Pipeline")
    columns |= {"speedup": col.ratio("If cured"), "advice": col.advice("What to change")}
    return Table("Bottlenecks", frame, columns, lambda row: pairs[row][1].events)
