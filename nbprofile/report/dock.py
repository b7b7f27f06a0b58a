"""The tables that back the headline."""

from __future__ import annotations

import pandas as pd

from ..profile import Profile
from ..trace.frames import us
from . import columns as col
from .bottlenecks import bottlenecks
from .tables import Table, by_name


def dock_tables(profile: Profile) -> dict[str, Table]:
    """The one that backs the headline comes first."""
    analyses, found = profile.analyses, profile.findings
    tables = {"bottlenecks": bottlenecks(profile)} if analyses.inputs else {}
    if any(each.kind != "input" or each.source.file for each in found):
        table = {"findings": findings(profile)}
        leads = found[0].kind == "input" and analyses.pipelines
        tables = tables | table if leads else table | tables
    if found:
        return tables
    names = {"names": by_name(profile.trace, None, "Most time")}
    return tables or names


def findings(profile: Profile) -> Table:
    found = profile.findings
    frame = pd.DataFrame(
        {
            "title": [each.title for each in found],
            "saving_share": [each.saving_share for each in found],
            "speedup": [each.speedup if each.speedup >= 1.005 else None for each in found],
            "advice": [
                each.advice.after(_line(each.source.place, each.source.text)) for each in found
            ],
            "event": [each.event for each in found],
            "go": [
                {"window": tuple(map(us, each.window_ps))} if each.window_ps else {}
                for each in found
            ],
        }
    ).astype({"speedup": float})
    columns = {"title": col.text("Finding"), "saving_share": col.share("At stake")}
    columns |= {"speedup": col.ratio("If cured"), "advice": col.advice("What to change")}
    return Table("Findings", frame, columns, lambda row: found[row].events)


def _line(place: str, text: str) -> str:
    return f"{place} reads “{text}”." if text else ""
