"""The tab that lists what was repaired, lost or is in doubt."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...analysis.advice import Advice
from ...analysis.units import counted
from ..blocks import Block, note

if TYPE_CHECKING:
    from ...run import Run


def label(run: Run) -> str | None:
    return counted(len(run.notices), "notice") if len(run.notices) else None


def build(run: Run, _choice: str) -> list[Block]:
    return [
        note(f"{kind.replace('_', ' ').capitalize()} ({count:,})", Advice(message))
        for kind, count, message in run.notices.itertuples(index=False)
    ]
