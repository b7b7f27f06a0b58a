"""The timeline's tracks, in the order shown: recorded ones, summary ones and counters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...analysis import memory
from ...analysis.analyses import Analyses
from ...execution.model import Execution
from ...report.critical_path import NamedPath
from ...trace.arrays import Array, ints, joined
from ...trace.frames import us
from ...trace.model import Counter, Trace
from ...units import shorten
from ..protocol.message import MAX_NAME_CHARS, Unit
from ..protocol.timeline import Place, Track
from . import detail, first_rows
from .lanes import lanes
from .path_track import path_track
from .summary_tracks import SummaryTrack, summary_tracks

# Below this share of the run, a track counts as idle and opens folded.
_IDLE_SHARE = 0.02
LABEL_CHARS = 160


@dataclass(eq=False)
class Slices:
    """What a track draws from: the trace's own columns, or those of a summary track."""

    start_ps: Array
    duration_ps: Array
    name: Array
    labels: list[str]


@dataclass(eq=False)
class TimelineTrack:
    host: str
    process: str
    name: str
    kind: str
    size: int
    row_count: int = 1
    first_rows: list[int] | None = None
    """Those that it opens on, if not the top ones."""
    is_idle: bool = False
    rank: float = 0
    recorded: int | None = None
    """Its position in `Trace.tracks`."""
    summary: SummaryTrack | None = None
    counter: Counter | None = None
    unit: Unit = "number"
    slices: Slices | None = None
    members: Callable[[], tuple[Array, Array]] = field(default=lambda: (np.empty(0), np.empty(0)))
    """The ids of its slices, in time order, and the row of each."""

    @property
    def path_events(self) -> Array | None:
        return self.summary.event if self.summary else None

    def split(self, ids: Array, lane: Array) -> list[detail.Row]:
        assert self.slices is not None
        return detail.rows(ids, lane, self.row_count, self.slices.start_ps, self.slices.duration_ps)

    @cached_property
    def rows(self) -> list[detail.Row]:
        return self.split(*self.members())


class Tracks:
    def __init__(self, analyses: Analyses, paths: Sequence[NamedPath], first_host: int) -> None:
        trace = self.trace = analyses.trace
        self._lanes = {track: lanes(trace, track) for track in trace.crossed_tracks}
        shown = self._recorded(analyses)
        _open_on_user_code(shown, analyses.execution)
        shown += [_summary(each) for each in summary_tracks(analyses)]
        shown += [_summary(path_track(analyses.execution, each)) for each in paths]
        shown += [_counter(each, "number") for each in trace.counters]
        shown += [_counter(memory.counter(trace, each), "bytes") for each in analyses.allocators]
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
                hosts[each.host],
                each.path_events is None,
                processes[each.host, each.process],
                each.summary is None,
                each.is_idle,
                -each.rank,
            ),
        )
        self._position = {each.recorded: i for i, each in enumerate(self.shown)}

    def _recorded(self, analyses: Analyses) -> list[TimelineTrack]:
        trace = self.trace
        if not len(trace):
            return []
        firsts, sizes = trace.track_bounds[:-1], np.diff(trace.track_bounds)
        depth = np.maximum.reduceat(trace.depth, firsts)
        busy = np.minimum(np.add.reduceat(trace.self_ps, firsts) / max(trace.span_ps, 1), 1)
        # A lone span around the whole recording is not what makes a track worth looking at.
        rank = np.sqrt(busy) * np.log10(sizes + 1) / np.log10(sizes.max() + 1)
        is_idle = ((busy < _IDLE_SHARE * busy.max()) | (rank < 0.1 * rank.max())) & (
            len(trace) > 200
        )
        # Devices lead, then the loop's own thread, then the stage to blame. Every TPU's lines keep
        # their recorded order.
        rank[[t.kind == "stream" for t in trace.tracks] & ~is_idle] += 4
        is_line = np.array([t.kind == "device" for t in trace.tracks])
        rank[is_line & ~is_idle] = 3
        for bonus, ids in _leading_events(analyses):
            rank[trace.track[ids]] += bonus * ~is_line[trace.track[ids]]
            is_idle[trace.track[ids]] = False
        slices = Slices(trace.start_ps, trace.duration_ps, trace.name, trace.labels)
        return [
            TimelineTrack(
                track.host,
                track.process,
                track.name,
                track.kind,
                int(sizes[i]),
                row_count=int(self._lanes[i].max() if i in self._lanes else depth[i]) + 1,
                is_idle=bool(is_idle[i]) and track.kind != "async",
                rank=float(rank[i]),
                recorded=i,
                slices=slices,
                members=_members(trace, i, self._lanes.get(i)),
            )
            for i, track in enumerate(trace.tracks)
        ]

    def describe(self, first: int, stop: int) -> list[Track]:
        return [
            Track(
                host=shorten(track.host, MAX_NAME_CHARS),
                process=shorten(track.process, 80),
                name=shorten(track.name, 80),
                kind=track.kind,
                size=track.size,
                row_count=track.row_count,
                first_rows=track.first_rows or list(range(min(track.row_count, first_rows.COUNT))),
                idle=track.is_idle,
                unit=track.unit if track.counter else None,
                is_path=track.path_events is not None,
            )
            for track in self.shown[first:stop]
        ]

    def locate(self, event: int) -> Place:
        trace, track = self.trace, int(self.trace.track[event])
        lane = self._lanes.get(track)
        return Place(
            event=event,
            name=shorten(trace.labels[trace.name[event]], LABEL_CHARS),
            track=self._position[track],
            row=trace.depth[event] if lane is None else lane[event - trace.track_bounds[track]],
            start_us=us(trace.start_ps[event]),
            duration_us=us(trace.duration_ps[event]),
        )


def _leading_events(analyses: Analyses) -> list[tuple[float, Array]]:
    """Events whose tracks rank high whatever their size: the loop's, and the slowest stage's."""
    inputs, steps = [each.input for each in analyses.pipelines], analyses.execution.steps
    loops = [each.marks.event for each in steps] or [
        each.event for each in analyses.execution.fetches
    ]
    blamed = [ints([each.causes[0].event]) for each in inputs if each.is_bound]
    return [*((0.9, ids) for ids in blamed), *((1.9, ids) for ids in loops)]


def _open_on_user_code(recorded: list[TimelineTrack], execution: Execution) -> None:
    markers = joined([each.marks.event for each in execution.steps])
    for track in recorded:
        if track.row_count > first_rows.COUNT:
            ids, lane = track.members()
            if (is_own := execution.python.is_user_code(ids)).any():
                is_own |= np.isin(ids, markers)
                track.first_rows = first_rows.choose(lane, execution.trace.duration_ps[ids], is_own)


def _members(trace: Trace, track: int, lane: Array | None) -> Callable[[], tuple[Array, Array]]:
    first, stop = trace.track_bounds[track : track + 2]
    return lambda: (
        np.arange(first, stop, dtype=np.int32),
        trace.depth[first:stop] if lane is None else lane,
    )


def _summary(track: SummaryTrack) -> TimelineTrack:
    return TimelineTrack(
        track.host,
        track.process,
        track.name,
        "summary",
        len(track.start_ps),
        row_count=int(track.lane.max(initial=0)) + 1,
        is_idle=track.is_folded,
        rank=0 if track.is_folded else 0.01,
        summary=track,
        slices=Slices(track.start_ps, track.duration_ps, track.label, track.labels),
        members=lambda: (np.arange(len(track.start_ps)), track.lane),
    )


def _counter(counter: Counter, unit: Unit) -> TimelineTrack:
    size = len(counter.value)
    return TimelineTrack(
        counter.host,
        counter.process,
        counter.name,
        "counter",
        size,
        counter=counter,
        unit=unit,
        rank=0.3,
    )
