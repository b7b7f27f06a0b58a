"""What the widget opens on: a headline, and the tables that back it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from ...analysis import units
from ...analysis.frames import us
from ...analysis.steps import PARTS
from ..protocol import Json, shorten
from ..tables import Table
from ..timeline.selection import by_name
from .input import bottlenecks

if TYPE_CHECKING:
    from ...run import Run


def headline(run: Run) -> Json:
    analyses, verdict = run._analyses, run.input
    of_input = verdict.summary if verdict.input_bound is not None else ""
    if analyses.findings:
        text = analyses.findings[0].title
        return {"text": shorten(text, 500), "more": of_input * (of_input != text), "tone": "bad"}
    if analyses.steps:
        steps = max(analyses.steps, key=lambda each: each.typical_ps)
        part = max(PARTS, key=steps.share)
        count, typical = len(steps.start_ps), units.duration(us(steps.typical_ps))
        share = units.percent(steps.share(part))
        facts = f"{units.counted(count, 'step')} of about {typical}, {share} {part}."
        return {"text": of_input or "Nothing stands out.", "more": facts, "tone": "good"}
    trace = run._trace
    facts = f"{units.counted(len(trace), 'event')} in {units.duration(us(trace.span_ps))}."
    return {"text": of_input or facts, "more": "No training steps were found.", "tone": "plain"}


def dock_tables(run: Run) -> dict[str, Table]:
    """The one that backs the headline comes first."""
    analyses = run._analyses
    found = analyses.findings
    tables = {"bottlenecks": bottlenecks(run)} if analyses.inputs else {}
    if any(each.kind != "input" for each in found):
        frame = pd.DataFrame(found).drop(columns="events")
        columns = {"title": "Finding", "saving_share": "At stake", "advice": "What to change"}
        table = {"findings": Table("Findings", frame, columns, lambda row: found[row].events)}
        tables = tables | table if found[0].kind == "input" else table | tables
    return tables or {"names": by_name(run._trace, None, "Most time")}
