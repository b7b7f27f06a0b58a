"""The tabs. Each module says whether a run has anything for it, and builds its blocks."""

from __future__ import annotations

from .. import graph
from ..blocks import Block
from ..protocol import invalid
from . import hosts, memory, notices, ops, spans, steps
from . import input as input_
from .shown import Shown

__all__ = ["TAB_KEYS", "Shown", "build", "tabs"]

_PANELS = {
    "hosts": hosts,
    "input": input_,
    "steps": steps,
    "ops": ops,
    "memory": memory,
    "spans": spans,
    "notices": notices,
}
TAB_KEYS = ("source", *_PANELS, "graph")


def tabs(shown: Shown) -> list[tuple[str, str]]:
    """The key and label of each tab that has something to show. Nothing costly is computed."""
    labels = {key: panel.label(shown) for key, panel in _PANELS.items()}
    last = labels.pop("notices")
    labels |= {
        "graph": "Graph" if graph.is_available(shown.profile) else None,
        "notices": last,
    }
    return [(key, label) for key, label in labels.items() if label]


def build(shown: Shown, key: str) -> list[Block]:
    """`key` is a tab's, or that and a choice within the tab, as in "ops:kernels"."""
    tab, _, choice = key.partition(":")
    if tab not in _PANELS or not _PANELS[tab].label(shown):
        raise invalid("tab")
    return _PANELS[tab].build(shown, choice)
