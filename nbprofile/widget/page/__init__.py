"""One self-contained HTML page: the same front end, with the data where the kernel would be."""

from __future__ import annotations

import base64
import gzip
import json
import os
from html import escape
from itertools import chain
from pathlib import Path

import numpy as np

from ... import units
from ...export.target import replacing
from ...privacy import source_text
from ...profile import Profile
from ...report.text import picked_host
from ...trace.frames import us
from .. import snapshot
from ..protocol.encoding import as_text
from ..protocol.opening import RunOpening
from ..protocol.requests import GetLineDetails, GetReport
from ..protocol.saved import Saved
from ..session import Session
from ..tables import PagedTable
from ..timeline.area import Area
from . import events, tabs, timeline
from .scrubbing import scrubbed

MAX_EVENTS = 300_000
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)


def write(profile: Profile, path: str | os.PathLike[str]) -> None:
    with source_text.sharing():
        # The findings that the notebook shows quote the real files, so the page has its own.
        session = Session(Profile(profile.execution, profile.name, profile.offered))
        opening = session.opening()
        if host := picked_host(profile):
            opening.hosts = [(host, True)]
        content = [profile.name, snapshot.html(session, opening), as_text(_saved(session, opening))]
    title, fallback, saved = scrubbed(content)
    # As base64, nothing from the profile can be read as markup.
    data = json.dumps(saved).encode()
    packed = base64.b64encode(gzip.compress(data, 5, mtime=0)).decode()
    script = (Path(__file__).parents[1] / "bundle" / "page.js").read_text(encoding="utf-8")
    with replacing(path) as draft:
        draft.write_text(
            f'<!doctype html><html lang="en"><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" content="width=device-width,initial-scale=1">'
            f"<title>{escape(title)}</title>"
            f'<body style="margin:0;font-family:sans-serif"><div id="snapshot">{fallback}</div>'
            f'<script id="profile" type="text/plain">{packed}</script>'
            f"<script>{script}</script></body></html>",
            encoding="utf-8",
        )


def _saved(session: Session, opening: RunOpening) -> Saved:
    profile, tracks = session.profile, session.tracks
    kept = timeline.kept(tracks, MAX_EVENTS)
    is_partial = len(kept.events) < len(profile.trace)
    if is_partial:
        opening.errors.append(
            f"This page holds the longest event of every {units.duration(us(2**kept.level))} on "
            f"each row, because the run has more than {MAX_EVENTS:,}. The tabs count every event; "
            "highlights, searches and selected areas do not. Open it in a notebook to see them all."
        )
    panels = tabs.panels(session, opening)
    replies = session.graph.opening_replies()
    replies += tabs.source_replies(session) if ("source", "Source") in opening.tabs else []
    reports = [reply for asked, reply in replies if isinstance(asked, GetReport | GetLineDetails)]
    tabs.mark_cut_tables(chain(opening.dock, *panels.values(), *reports))
    return Saved(
        opening=opening,
        is_partial=is_partial,
        tracks=tracks.describe(0, len(tracks.shown)),
        slices=kept.slices,
        counters=timeline.counters(tracks),
        events=events.columns(session, kept.events),
        links=events.links(profile, kept.events),
        steps=events.steps(session, kept.events),
        lines_track=events.lines_tracks(session),
        on_path=np.isin(kept.events, session.on_path).astype(np.uint8),
        panels=panels,
        tables={key: tabs.table(each, kept.events) for key, each in session.tables.items()},
        area_table=PagedTable(Area(profile.trace, [], 0, 0).table(), "area").block(),
        replies=replies,
    )
