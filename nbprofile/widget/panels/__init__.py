"""The tabs. Each module says whether a run has anything for it, and builds its blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import graph
from ..blocks import Block
from ..protocol import Json, Request
from ..tables import Table
from ..timeline.selection import by_name
from . import input as input_
from . import notices, spans

if TYPE_CHECKING:
    from ...run import Run

_PANELS = {"input": input_, "spans": spans, "notices": notices}
TAB_KEYS = (*_PANELS, "graph")


def tabs(run: Run) -> list[tuple[str, str]]:
    """The key and label of each tab that has something to show. Nothing costly is computed."""
    labels = {key: panel.label(run) for key, panel in _PANELS.items()}
    last = labels.pop("notices")
    labels |= {"graph": "Graph" if graph.is_available(run) else None, "notices": last}
    return [(key, label) for key, label in labels.items() if label]


def build(run: Run, key: str) -> list[Block]:
    """`key` is a tab's, or that and a choice within the tab, as in "ops:kernels"."""
    tab, _, choice = key.partition(":")
    if tab not in _PANELS or not _PANELS[tab].label(run):
        raise Request.refuse("tab")
    return _PANELS[tab].build(run, choice)


def headline(run: Run) -> Json:
    verdict = run.input
    return {
        "text": verdict.summary,
        "more": "",
        "tone": "bad" if verdict.input_bound else "good",
        "go": None,
    }


def dock_tables(run: Run) -> dict[str, Table]:
    if run._analyses.inputs:
        return {"bottlenecks": input_.bottlenecks(run)}
    return {"names": by_name(run._trace, None, "Most time")}
