"""The tables that back the headline."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...analysis.memory import snapshots_alone
from ...findings.claim import Finding
from ...findings.tasks import Task
from ...profile import Profile
from ...trace.frames import us
from ..findings.phrases import Phrases
from ..findings.telling import tell
from ..headline import leading, slowest
from ..memory import peak_table
from . import columns as col
from .bottlenecks import bottlenecks
from .critical_path import path_table
from .lines import Places
from .table import Table, by_name

_CAUSES = {"host": "Host work", "launch": "Launch overhead", "op": "One op", "copy": "Copies"}


def dock_tables(profile: Profile, with_path: bool = False) -> dict[str, Table]:
    """The one that backs the headline comes first."""
    analyses, attribution, found = profile.analyses, profile.attribution, profile.findings
    tables = {"bottlenecks": bottlenecks(profile)} if analyses.inputs else {}
    if any(each.kind != "input" or each.claim.source.file for each in found):
        table = {"findings": findings(profile)}
        leads = found[0].kind == "input" and any(each.fetches.stages for each in analyses.inputs)
        tables = tables | table if leads else table | tables
    if snapshots_alone(profile.trace) and analyses.allocators:
        return tables | {"memory": peak_table(analyses)}
    if with_path and len(profile.trace) and not leading(profile):
        host = slowest(profile).host
        if attribution.activities[host].loop.computes:
            title = f"Critical path{Phrases(profile.execution).on_host(host)}"
            path = path_table(profile.execution, attribution.entries(host), title)
            return {"path": path} | tables
    return tables or {"names": by_name(profile.trace, None, "Most time")}


def findings(profile: Profile) -> Table:
    found, stated, rows, places = profile.findings, leading(profile), [], Places(profile)
    for number, each in enumerate(found):
        (title, advice, _), (event, _, window_ps) = tell(profile, each), each.claim.sight
        line = places.of(each.host, each.claim.source) if each.claim.source.file else None
        window_us = window_ps and tuple(map(us, window_ps))
        rows.append(
            {
                "cause": _cause_and_line(each, line["text"].strip() if line else ""),
                "saving_share": each.share or np.nan,
                "speedup": each.speedup if each.speedup >= 1.005 else np.nan,
                "advice": advice if each is stated else advice.after(title),
                "event": event,
                "go": {"finding": number, "window": window_us, "line": line},
            }
        )
    columns = {"cause": col.text("Finding"), "saving_share": col.share("At stake")}
    columns |= {"speedup": col.ratio("If cured"), "advice": col.advice("What to change")}
    return Table("Findings", pd.DataFrame(rows), columns, lambda row: found[row].claim.sight.events)


def cause(finding: Finding[object]) -> str:
    evidence = finding.claim.evidence
    if finding.is_one_off:
        return "Start-up"
    if isinstance(evidence, Task) and evidence.task.made_of == "evaluation":
        return "Evaluation"
    return _CAUSES.get(finding.kind, finding.kind.replace("_", " ").capitalize())


def _cause_and_line(finding: Finding[object], text: str) -> str:
    """On up to three lines: what it is, where in the user's code, and what that line reads."""
    source, what = finding.claim.source, cause(finding)
    lines = [f"{what} in {source.function}" if source.file else what, source.place, text]
    return "\n".join(filter(None, lines))
