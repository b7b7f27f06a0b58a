"""The watch's tracks: each beside its thread, and open only where it bears on the answer."""

from __future__ import annotations

import re

import numpy as np

from ...execution.model import Execution
from ...frameworks import recorders
from ...trace.arrays import groups, ints
from ...trace.intervals import Intervals
from .track import TimelineTrack

_PAUSES = recorders.GARBAGE_COLLECTION, recorders.CORE_WAIT, recorders.GIL_WAIT
_THREAD_ID = re.compile(r" \(\d+\)$")
# A track opens on this many rows of lines, each with the row of what they call.
_LINE_ROWS = 3
_LEAST_SHARE = 0.02
# Small enough to change no order but that among a thread's own tracks.
_NEXT_TO = 1e-6


def arrange(recorded: list[TimelineTrack], execution: Execution, blamed: str) -> None:
    """`blamed` is the line of the finding that the timeline opens on."""
    trace, lines = execution.trace, execution.lines
    if not any(each.kind == "watch" for each in recorded):
        return
    has_lines = set(np.unique(trace.track[lines.event]).tolist())
    blamed_tracks = trace.track[lines.event[trace.is_named(lines.event, blamed.__eq__)]][:1]
    for track in has_lines:
        recorded[track].name = _THREAD_ID.sub("", recorded[track].name)
        recorded[track].is_idle = track not in blamed_tracks
        recorded[track].rank = 0.9 * (track in blamed_tracks)
    # A thread's busiest track comes last.
    for track in sorted(np.flatnonzero(trace.is_thread), key=lambda each: recorded[each].rank):
        if (own := lines.of_thread[track]) >= 0:
            _place(recorded[own], recorded[track], recorded[own].rank)
    pauses = trace.in_category(_PAUSES)
    for host in np.flatnonzero(lines.loop >= 0).tolist():
        own, thread = recorded[lines.loop[host]], execution.threads.loop[host]
        own.name, own.process, own.is_idle = "Your lines", "Python", False
        _place(own, recorded[thread] if thread >= 0 else own, 1.9)
        for track in np.unique(trace.track[trace.on_host(pauses, host)]).tolist():
            below = recorded[track]
            below.process, below.rank, below.is_idle = own.process, own.rank - _NEXT_TO / 2, False
    # With nothing else to show, there is room for all rows.
    if all(each.kind == "watch" for each in recorded):
        return
    self_ps = lines.self_ps(lines.event, Intervals(ints([0]), ints([trace.span_ps])))
    for track, at in groups(trace.track[lines.event]):
        by_row = np.bincount(trace.depth[lines.event[at]], self_ps[at])
        rows = np.argsort(-by_row, kind="stable")[:_LINE_ROWS]
        rows = rows[by_row[rows] >= _LEAST_SHARE * by_row.max()]
        rows = np.union1d(rows, rows + 1)
        recorded[track].first_rows = rows[rows < recorded[track].row_count].tolist()


def _place(lines: TimelineTrack, thread: TimelineTrack, least_rank: float) -> None:
    """Just above the thread, which rises with it."""
    thread.rank = max(thread.rank, least_rank)
    lines.process, lines.rank = thread.process, thread.rank + _NEXT_TO
