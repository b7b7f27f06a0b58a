"""One self-contained HTML page: the same front end, with the data where the kernel would be."""

from __future__ import annotations

import base64
import gzip
import json
import os
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from .. import units
from ..errors import ProfileError
from ..export.target import replacing
from ..profile import Profile
from ..trace.arrays import Array, Interner, joined, position
from ..trace.frames import us
from ..units import shorten
from . import snapshot
from . import tables as paging
from .protocol import Json, Request, as_text
from .session import Session
from .timeline import selection, viewport
from .timeline.detail import MAX_LEVEL

MAX_EVENTS = 300_000
_MAX_TABLE_ROWS = 1000
_MAX_READINGS = 20_000
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)


def write(profile: Profile, path: str | os.PathLike[str]) -> None:
    session = Session(profile)
    opening = session.opening()
    fallback = snapshot.html(session, opening)
    data = _timeline(session) | _tabs(session, opening)
    if data["level"] is not None:
        opening["caveat"] = (
            f"This page holds the longest event of every {units.duration(us(2 ** data['level']))} "
            f"on each row, because the run has more than {MAX_EVENTS:,}. Open it in a notebook "
            "to see them all."
        )
    data["opening"] = opening | {"runs": [shorten(profile.name, 80)], "run": 0, "hosts": []}
    # As base64, nothing from the profile can be read as markup.
    packed = base64.b64encode(
        gzip.compress(json.dumps(as_text(data)).encode(), 5, mtime=0)
    ).decode()
    script = (Path(__file__).parent / "bundle" / "page.js").read_text(encoding="utf-8")
    with replacing(path) as draft:
        draft.write_text(
            f'<!doctype html><html lang="en"><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" content="width=device-width,initial-scale=1">'
            f"<title>{escape(profile.name)}</title>"
            f'<body style="margin:0;font-family:sans-serif"><div id="snapshot">{fallback}</div>'
            f'<script id="profile" type="text/plain">{packed}</script>'
            f"<script>{script}</script></body></html>",
            encoding="utf-8",
        )


def _tabs(session: Session, opening: Json) -> Json:
    panels: Json = {}
    keys = [key for key, _ in opening.get("tabs", ()) if key != "graph"]
    for key in keys:
        panels[key] = session.panel(key)
        keys += [key for block in panels[key] for _, key in block.get("options", ())]
    replies = []
    for request in session.graph.saved_requests():
        try:
            replies.append([request, session.answer(Request(request))])
        except ProfileError:
            # The page says that this one needs a kernel, where the reason will be given.
            continue
    tables = {
        key: paging.page(table, limit=_MAX_TABLE_ROWS) for key, table in session.tables.items()
    }
    columns = {key: list(table.columns) for key, table in session.tables.items()}
    return {"panels": panels, "tables": tables, "columns": columns, "replies": replies}


def _kept(session: Session) -> tuple[int | None, list[tuple[Array, Array]]]:
    """For every row, the ids kept and how many events each stands for; and at which level."""
    rows = [row for track in session.tracks.shown if track.slices for row in track.rows]
    if len(session.trace) <= MAX_EVENTS:
        return None, [(row.ids, np.ones(len(row.ids), np.int32)) for row in rows]
    level = viewport.level_for(session.trace.span_ps / MAX_EVENTS)
    while True:
        kept = [row.between(0, 2**62, level) for row in rows]
        if sum(len(ids) for ids, _ in kept) <= MAX_EVENTS or level == MAX_LEVEL:
            return level, kept
        level += 1


def _timeline(session: Session) -> Json:
    trace, shown = session.trace, session.tracks.shown
    level, kept = _kept(session)
    owners = [track for track in shown if track.slices for _ in range(track.row_count)]
    labels = Interner[str]()
    recoded: dict[int, Array] = {}
    start_ps, duration_ps, label = [], [], []
    for track, (ids, _) in zip(owners, kept, strict=True):
        slices = track.slices
        assert slices is not None
        if id(slices) not in recoded:
            recoded[id(slices)] = np.array(
                [labels[shorten(each, 160)] for each in slices.labels], np.int32
            )
        start_ps.append(slices.start_ps[ids])
        duration_ps.append(slices.duration_ps[ids])
        label.append(recoded[id(slices)][slices.name[ids]])
    ids = joined([ids for ids, _ in kept]).astype(np.int32)
    is_event = np.repeat(
        [track.recorded is not None for track in owners], [len(i) for i, _ in kept]
    )
    events = np.sort(ids[is_event.astype(bool)]).astype(np.int64)
    return {
        "level": level,
        "tracks": [track.describe() for track in shown],
        "sizes": np.array([len(ids) for ids, _ in kept], np.int32),
        "id": ids,
        "count": joined([counts for _, counts in kept]).astype(np.int32),
        "start": us(joined(start_ps)),
        "duration": us(joined(duration_ps)),
        "label": joined(label).astype(np.int32),
        "labels": list(labels),
        "colours": np.array([viewport.colour(each) for each in labels], np.uint8),
        "counters": {i: _readings(track.counter) for i, track in enumerate(shown) if track.counter},
        "events": {
            "id": events.astype(np.int32),
            "name": trace.name[events].astype(np.int32),
            "names": [shorten(name, 4000) for name in trace.names],
            "category": trace.category[events].astype(np.int32),
            "categories": trace.categories,
            "self": us(trace.self_ps[events]),
            "parent": trace.parent[events].astype(np.int32),
            "args": _args(session, events),
        },
        "links": [
            {
                "kind": each.kind,
                "source": each.source[both].astype(np.int32),
                "target": each.target[both].astype(np.int32),
            }
            for each in session.profile.execution.links
            for both in [
                (position(events, each.source) >= 0) & (position(events, each.target) >= 0)
            ]
        ],
    }


def _readings(counter: Any) -> Json:
    """Of many samples, the highest of each stretch."""
    per = -(-len(counter.value) // _MAX_READINGS)
    first = np.arange(0, len(counter.value), per)
    return {"time": us(counter.time_ps[first]), "value": np.maximum.reduceat(counter.value, first)}


def _args(session: Session, events: Array) -> list[Json]:
    """For each key, the rows that have it and their values, as positions in a list of texts."""
    found = []
    for key, column in session.trace.args.get(events).items():
        values, texts = column.objects(), Interner[str]()
        rows = np.unique(joined([rows for rows, _ in column.parts])).astype(np.int32)
        code = np.array([texts[selection.arg_text(value)] for value in values[rows]], np.int32)
        found.append({"key": shorten(key, 100), "rows": rows, "code": code, "texts": list(texts)})
    return found
