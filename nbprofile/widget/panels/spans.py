"""The tab of spans and their steps: the user's own, and a trace's async events."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..blocks import Block
from ..tables import Table

if TYPE_CHECKING:
    from ...run import Run


def label(run: Run) -> str | None:
    return "Spans" if any(track.kind == "async" for track in run._trace.tracks) else None


def build(run: Run, _choice: str) -> list[Block]:
    columns = {"span": "Span", "step": "Step", "count": "Count", "median_us": "Median"}
    return [Table("Spans and steps", run.spans, columns | {"p95_us": "p95", "total_us": "Total"})]
