"""A selected event: its details, and the events that it is linked with."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from ...execution.model import Execution
from ...report.tables.table import shown_name
from ...trace.frames import us
from ...trace.model import Links
from ...units import counted, shorten
from ..protocol.blocks import CodeLine, Instruction
from ..protocol.timeline import Details, Link
from .tracks import Tracks

_MAX_ARGS, _MAX_LINKS = 100, 100
NAME_CHARS, CATEGORY_CHARS, KEY_CHARS, VALUE_CHARS, KIND_CHARS = 4000, 200, 100, 1000, 60


def arg_text(value: Any) -> str:
    """As text, so that the page cannot round a 64-bit integer."""
    if isinstance(value, bytes):
        return counted(len(value), "byte")
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def event_details(
    tracks: Tracks,
    event: int,
    instruction: Instruction | None,
    lines: tuple[CodeLine | None, CodeLine | None],
) -> Details:
    trace = tracks.trace
    args = list(trace.args.of(event).items())[:_MAX_ARGS]
    parent, name = int(trace.parent[event]), trace.name[event]
    return Details(
        place=tracks.locate(event),
        name=shorten(shown_name(trace.names[name], trace.labels[name]), NAME_CHARS),
        category=shorten(trace.categories[trace.category[event]], CATEGORY_CHARS),
        self_us=us(trace.self_ps[event]),
        args=[(shorten(key, KEY_CHARS), shorten(arg_text(v), VALUE_CHARS)) for key, v in args],
        parent=None if parent < 0 else tracks.locate(parent),
        instruction=instruction,
        line=lines[0],
        written=lines[1],
    )


def links_of(execution: Execution) -> list[Links]:
    """With those from the last rank to reach each collective to the others, which line them up."""
    matching = execution.collectives
    rows = np.flatnonzero(matching.is_matched & (matching.last != np.arange(len(matching.last))))
    event = matching.parts["event"]
    return [*execution.links, Links("collective", event[matching.last[rows]], event[rows])]


def linked(tracks: Tracks, links: list[Links], event: int) -> list[Link]:
    found = [
        (each.kind, int(other), incoming)
        for each in links
        for incoming, here, there in (
            (True, each.target, each.source),
            (False, each.source, each.target),
        )
        for other in there[here == event][:_MAX_LINKS]
    ]
    return [
        Link(tracks.locate(other), shorten(kind, KIND_CHARS), incoming)
        for kind, other, incoming in found[:_MAX_LINKS]
    ]
