"""A saved page's events: what selecting one shows, and what a search looks in."""

from __future__ import annotations

import numpy as np

from ...profile import Profile
from ...report.tables.table import shown_name
from ...trace.args import Column
from ...trace.arrays import Array, Interner, ints, position
from ...units import shorten
from .. import cells, graph
from ..protocol.saved import SavedArgument, SavedEvents, SavedLinks
from ..protocol.timeline import Step
from ..session import Session
from ..source import of_events
from ..timeline import selection


def columns(session: Session, ids: Array) -> SavedEvents:
    trace = session.trace
    instruction, instructions = graph.for_events(session.profile, ids)
    (line, written), lines = of_events.of_events(session.profile, ids)
    names = list(map(shown_name, trace.names, trace.labels))
    return SavedEvents(
        id=ids.astype(np.int32),
        name=trace.name[ids].astype(np.int32),
        names=[shorten(name, selection.NAME_CHARS) for name in names],
        name_cells=["" if (cut := cells.shown(name)) == name else cut for name in names],
        name_ranks=cells.text_ranks(names).astype(np.int32),
        search_texts=session.search.name_texts,
        category=trace.category[ids].astype(np.int32),
        categories=[shorten(each, selection.CATEGORY_CHARS) for each in trace.categories],
        self_ps=trace.self_ps[ids].astype(np.float64),
        parent=trace.parent[ids].astype(np.int32),
        instruction=instruction.astype(np.int32),
        instructions=instructions,
        line=line.astype(np.int32),
        written=written.astype(np.int32),
        lines=lines,
        args=[_argument(key, column) for key, column in trace.args.get(ids).items()],
    )


def _argument(key: str, column: Column) -> SavedArgument:
    distinct = Interner[tuple[str, bool]]()
    code = np.full(column.size, -1, np.int32)
    for rows, values in column.parts:
        is_number = values.dtype.kind in "iuf"
        code[rows] = [distinct[selection.arg_text(each), is_number] for each in values.tolist()]
    entries = np.flatnonzero(code >= 0)
    return SavedArgument(
        key=shorten(key, selection.KEY_CHARS),
        entries=entries.astype(np.int32),
        code=code[entries],
        texts=[shorten(text, selection.VALUE_CHARS) for text, _ in distinct],
        uncut=[text * (len(text) > selection.VALUE_CHARS) for text, _ in distinct],
        is_number=np.array([is_number for _, is_number in distinct], np.uint8),
    )


def links(profile: Profile, ids: Array) -> list[SavedLinks]:
    found = []
    for each in selection.links_of(profile.execution):
        both = (position(ids, each.source) >= 0) & (position(ids, each.target) >= 0)
        source, target = (end[both].astype(np.int32) for end in (each.source, each.target))
        found.append(SavedLinks(shorten(each.kind, selection.KIND_CHARS), source, target))
    return found


def steps(session: Session, ids: Array) -> list[Step]:
    found = session.search.steps
    is_kept = position(ids, ints([step.event for step in found])) >= 0
    return [step for step, kept in zip(found, is_kept, strict=True) if kept]


def lines_tracks(session: Session) -> Array:
    tracks, of_thread = session.tracks, session.profile.execution.lines.of_thread
    own = [-1 if each.recorded is None else of_thread[each.recorded] for each in tracks.shown]
    return np.array([tracks.position(each) if each >= 0 else -1 for each in own], np.int32)
