"""The tab of spans and their steps: the user's own, and a trace's async events."""

from __future__ import annotations

from ...analysis import spans
from ...profile import Profile
from ...report import columns as col
from ...report.tables import Table
from ..blocks import Block


def label(profile: Profile) -> str | None:
    return "Spans" if any(track.kind == "async" for track in profile.trace.tracks) else None


def build(profile: Profile, _choice: str) -> list[Block]:
    columns = {
        "span": col.text("Span"),
        "step": col.text("Step"),
        "count": col.number("Count"),
        "median_us": col.time("Median"),
    }
    return [
        Table(
            "Spans and steps",
            spans.table(profile.trace),
            columns | {"p95_us": col.time("p95"), "total_us": col.time("Total")},
        )
    ]
