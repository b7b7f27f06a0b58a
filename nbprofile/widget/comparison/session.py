"""A comparison in the kernel: a session for each side, and the tables of changes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...analysis.compare.sample import StepSample
from ...report.comparison import static, tables, wording
from ...report.comparison.compared import Compared
from ...trace.arrays import Array
from ...trace.frames import us
from ...trace.intervals import Intervals
from ...units import shorten
from ..protocol.message import MAX_NAME_CHARS, item
from ..protocol.opening import ComparisonOpening, Located, ShownStep, Side
from ..protocol.requests import Locate, Request
from ..protocol.timeline import Activity, TimelineState
from ..session import Session
from ..timeline import first_screen

# The opening state is saved with the notebook, so it is kept small.
_TRACKS, _ROWS, _SLICES, _DOTS, _PAGE_ROWS = 60, 24, 1500, 300, 10


class ComparisonSession:
    def __init__(self, comparison: Compared) -> None:
        outcome = comparison.outcome
        self._sessions = [
            Session(profile, follows_finding=False) for profile in comparison.profiles
        ]
        self._samples = [side[0] for side in outcome.sides]
        views = tables.views(outcome)
        paged = [
            [
                session.tables.add(table.title, table)
                for table in (*(view.table(side) for view in views), *tables.settings(outcome))
            ]
            for side, session in enumerate(self._sessions)
        ]
        leading = tables.leading(comparison, views)
        sides = [
            Side(
                label=static.SIDES[side],
                name=shorten(static.name(session.profile), MAX_NAME_CHARS),
                extent=static.extent(outcome, side),
                mean_us=outcome.speeds[side],
                runs=[_spread(sample, _DOTS // len(samples) + 1) for sample in samples],
                step=_step(samples[0], samples[0].typical),
                timeline=_timeline(session, samples[0], self._samples),
            )
            for side, (session, samples) in enumerate(
                zip(self._sessions, outcome.sides, strict=True)
            )
        ]
        self.opening = ComparisonOpening(
            summary=wording.summary(comparison),
            tone=wording.tone(outcome),
            ratio=static.ratio_text(outcome) if outcome.has_times else ("", ""),
            notes=[shorten(note, 300) for note in wording.notes(outcome)],
            sides=sides,
            tables=[each.block(_PAGE_ROWS) for each in paged[0]],
            tab=leading.title if leading else None,
        )

    def answer(self, request: Request[Any]) -> Any:
        side = request.side or 0
        session = item(self._sessions, side, "side")
        if not isinstance(request, Locate):
            return session.answer(request)
        events = session.tables[request.table].events(request.row)
        return _locate(session, self._samples[side], events)


def _locate(session: Session, sample: StepSample, events: Array) -> Located | None:
    """In the typical step, unless that has far less of the events than the mean step has."""
    trace, step = session.trace, sample.typical
    by_step_ps = Intervals.of(trace, events).within(sample.start_ps, sample.end_ps) * sample.counts
    if not by_step_ps.any():
        return None
    if 2 * by_step_ps[step] < by_step_ps @ sample.weights:
        step = int(by_step_ps.argmax())
    from_ps = np.maximum(trace.start_ps[events], sample.start_ps[step])
    within_ps = np.minimum(trace.end_ps(events), sample.end_ps[step]) - from_ps
    return Located(session.tracks.locate(int(events[within_ps.argmax()])), _step(sample, step))


def _spread(sample: StepSample, at_most: int) -> Array:
    """The step times or, of too many, evenly spaced ranks from the shortest to the longest."""
    times_us = np.sort(sample.timing.times_us)
    ranks = np.linspace(0, len(times_us) - 1, min(len(times_us), at_most))
    return times_us[np.rint(ranks).astype(int)]


def _step(sample: StepSample, at: int) -> ShownStep:
    number = None if sample.steps is None else sample.steps.marks.number[at]
    return ShownStep(us(sample.start_ps[at]), sample.all_us[at], number)


def _timeline(session: Session, sample: StepSample, both: list[StepSample]) -> TimelineState:
    """It opens on the typical step, with as much time in view as the other side's needs."""
    start_ps, tracks = int(sample.start_ps[sample.typical]), session.tracks
    lengths_ps = [each.end_ps - each.start_ps for each in both]
    typical_ps = int(max(ps[each.typical] for ps, each in zip(lengths_ps, both, strict=True)))
    from_ps, to_ps = max(start_ps - typical_ps // 10, 0), start_ps + typical_ps * 11 // 10 + 1
    # A short run must be able to follow any step of the other side's.
    reach_ps = int(sample.start_ps[-1]) + int(max(map(np.max, lengths_ps))) * 11 // 10 + 1
    nothing = np.zeros(0, np.uint8)
    return TimelineState(
        span_us=us(max(session.trace.span_ps, reach_ps)),
        window_us=(us(from_ps), us(to_ps)),
        track_count=len(tracks.shown),
        tracks=tracks.describe(0, _TRACKS),
        tiles=[first_screen.top_rows(tracks, _ROWS, from_ps, to_ps, _SLICES)],
        activity=Activity(nothing, nothing),
    )
