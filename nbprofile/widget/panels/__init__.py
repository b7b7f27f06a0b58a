"""The tabs. Each module says whether a run has anything for it, and builds its blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import graph
from ..blocks import Block
from ..protocol import Request
from . import hosts, memory, notices, ops, spans, steps
from . import input as input_
from .answer import dock_tables, headline

if TYPE_CHECKING:
    from ...run import Run

__all__ = ["TAB_KEYS", "build", "dock_tables", "headline", "tabs"]

_PANELS = {
    "hosts": hosts,
    "input": input_,
    "steps": steps,
    "ops": ops,
    "memory": memory,
    "spans": spans,
    "notices": notices,
}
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
