"""What the widget opens on: a headline, and the tables that back it."""

from __future__ import annotations

import pandas as pd

from .. import units
from ..execution.steps import PARTS
from ..profile import Profile
from ..trace.frames import us
from ..units import shorten
from .bottlenecks import bottlenecks
from .tables import Table, by_name


def headline(profile: Profile) -> dict[str, str]:
    analyses, verdict = profile.analyses, profile.input
    of_input = verdict.summary if verdict.input_bound is not None else ""
    if profile.findings:
        text = profile.findings[0].title
        return {"text": shorten(text, 500), "more": of_input * (of_input != text), "tone": "bad"}
    if analyses.execution.steps:
        steps = max(analyses.execution.steps, key=lambda each: each.typical_ps)
        part = max(PARTS, key=steps.share)
        count, typical = len(steps.start_ps), units.duration(us(steps.typical_ps))
        share = units.percent(steps.share(part))
        facts = f"{units.counted(count, 'step')} of about {typical}, {share} {part}."
        return {"text": of_input or "Nothing stands out.", "more": facts, "tone": "good"}
    trace = profile.trace
    facts = f"{units.counted(len(trace), 'event')} in {units.duration(us(trace.span_ps))}."
    return {"text": of_input or facts, "more": "No training steps were found.", "tone": "plain"}


def dock_tables(profile: Profile) -> dict[str, Table]:
    """The one that backs the headline comes first."""
    analyses = profile.analyses
    found = profile.findings
    tables = {"bottlenecks": bottlenecks(profile)} if analyses.inputs else {}
    if any(each.kind != "input" for each in found):
        frame = pd.DataFrame(found).drop(columns="events")
        columns = {"title": "Finding", "saving_share": "At stake", "advice": "What to change"}
        table = {"findings": Table("Findings", frame, columns, lambda row: found[row].events)}
        tables = tables | table if found[0].kind == "input" else table | tables
    return tables or {"names": by_name(profile.trace, None, "Most time")}
