"""The timeline's tracks, in the order shown: recorded ones, summary ones and counters."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ...analysis import memory
from ...analysis.analyses import Analyses
from ...attribution.model import Attribution
from ...execution.input import workers
from ...trace.arrays import Array, ints, joined
from ...trace.frames import us
from ...trace.model import Trace
from ...units import shorten
from ..protocol.message import MAX_NAME_CHARS
from ..protocol.timeline import Place, Track
from . import track as made
from . import watch_tracks
from .summary_tracks import summary_tracks
from .track import TimelineTrack

# Below this share of the run, a track counts as idle and opens folded.
_IDLE_SHARE = 0.02
LABEL_CHARS = 160


class Tracks:
    def __init__(
        self,
        trace: Trace,
        analyses: Analyses | None = None,
        paths: Sequence[TimelineTrack] = (),
        first_host: int = 0,
        aside: Collection[str] = (),
        blamed_line: str = "",
    ) -> None:
        """Without `analyses`, it has only what was recorded. The hosts `aside` come last."""
        self.trace, self._aside = trace, aside
        shown = _recorded(trace, _leading_events(analyses) if analyses else [])
        shown += [made.counter(each, "number") for each in trace.counters]
        if analyses:
            _open_on_user_code(shown, analyses.attribution)
            watch_tracks.arrange(shown[: len(trace.tracks)], analyses.execution, blamed_line)
            shown += [*map(made.summary, summary_tracks(analyses)), *paths]
        allocators = analyses.allocators if analyses else []
        shown += [made.counter(memory.counter(trace, each), "bytes") for each in allocators]
        # What was recorded comes first, so it is numbered alike with and without the analyses.
        self._ids = {each: i for i, each in enumerate(shown)}
        hosts = {host: -1 if i == first_host else i for i, host in enumerate(trace.hosts)}
        best: dict[tuple[str, str], float] = {}
        for each in shown:
            best[each.host, each.process] = max(best.get((each.host, each.process), 0), each.rank)
        processes = {
            key: i for i, key in enumerate(sorted(best, key=lambda key: -round(best[key], 1)))
        }
        self.shown = sorted(
            shown,
            key=lambda each: (
                each.host in aside,
                hosts[each.host],
                not each.is_path,
                processes[each.host, each.process],
                each.kind != "summary",
                each.is_idle,
                -each.rank,
            ),
        )
        self._position = {each.recorded: i for i, each in enumerate(self.shown)}

    def describe(self, first: int, stop: int) -> list[Track]:
        return [
            Track(
                id=self._ids[track],
                host=shorten(track.host, MAX_NAME_CHARS),
                process=shorten(track.process, 80),
                name=shorten(track.name, 80),
                kind=track.kind,
                size=track.size,
                row_count=track.row_count,
                first_rows=track.first_rows,
                idle=track.is_idle,
                unit=track.unit if track.counter else None,
                is_path=track.is_path,
                is_aside=track.host in self._aside,
            )
            for track in self.shown[first:stop]
        ]

    def position(self, recorded: int) -> int:
        return self._position[recorded]

    def locate(self, event: int) -> Place:
        trace, track = self.trace, int(self.trace.track[event])
        row = trace.depth[event]
        if track in trace.crossed_tracks:
            row = self.shown[self._position[track]].members()[1][event - trace.track_bounds[track]]
        return Place(
            event=event,
            name=shorten(trace.labels[trace.name[event]], LABEL_CHARS),
            track=self._position[track],
            row=row,
            start_us=us(trace.start_ps[event]),
            duration_us=us(trace.duration_ps[event]),
        )


def _recorded(trace: Trace, leading: list[tuple[float, Array]]) -> list[TimelineTrack]:
    if not len(trace):
        return []
    firsts, sizes = trace.track_bounds[:-1], np.diff(trace.track_bounds)
    busy = np.minimum(np.add.reduceat(trace.self_ps, firsts) / max(trace.span_ps, 1), 1)
    # A thread is always on some line, which says nothing of how busy the other tracks are.
    busy[[track.kind == "watch" for track in trace.tracks]] = 0
    # A lone span around the whole recording is not what makes a track worth looking at.
    rank = np.sqrt(busy) * np.log10(sizes + 1) / np.log10(sizes.max() + 1)
    is_idle = ((busy < _IDLE_SHARE * busy.max()) | (rank < 0.1 * rank.max())) & (len(trace) > 200)
    # Devices lead, then the loop's own thread, then the stage to blame. Every TPU's lines keep
    # their recorded order.
    rank[[t.kind == "stream" for t in trace.tracks] & ~is_idle] += 4
    is_line = np.array([t.kind == "device" for t in trace.tracks])
    rank[is_line & ~is_idle] = 3
    for bonus, ids in leading:
        rank[trace.track[ids]] += bonus * ~is_line[trace.track[ids]]
        is_idle[trace.track[ids]] = False
    found = made.recorded(trace)
    for track, idle, own_rank in zip(found, is_idle.tolist(), rank.tolist(), strict=True):
        track.is_idle, track.rank = idle and track.kind != "async", own_rank
    return found


def _leading_events(analyses: Analyses) -> list[tuple[float, Array]]:
    """Events whose tracks rank high whatever their size: the loop's, and the slowest stage's."""
    inputs, steps = (
        [each for each in analyses.inputs if each.fetches.stages],
        analyses.execution.steps,
    )
    loops = [each.marks.event for each in steps] or [
        each.event for each in analyses.execution.fetches
    ]
    blamed = [ints([each.causes[0].event]) for each in inputs if each.is_bound]
    # The worker that kept the loop waiting longest goes just beneath the waits.
    fetch, wait = workers.awaited(analyses.trace)
    if len(fetch) and any(each.is_bound for each in analyses.inputs):
        blamed.append(fetch[[analyses.trace.duration_ps[wait].argmax()]])
    return [*((0.9, ids) for ids in blamed), *((1.9, ids) for ids in loops)]


def _open_on_user_code(recorded: list[TimelineTrack], attribution: Attribution) -> None:
    markers = joined([each.marks.event for each in attribution.execution.steps])

    def is_own(ids: Array) -> Array:
        is_users = attribution.owners.is_user_code(ids)
        return is_users | np.isin(ids, markers) if is_users.any() else is_users

    for track in recorded:
        track.is_own = is_own
