"""The widget of a comparison: a session for each side, and the tables of changes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...analysis.compare.sample import StepSample
from ...errors import ProfileError
from ...report.comparison import static, tables, wording
from ...report.comparison.compared import Compared
from ...trace.arrays import Array, ints
from ...trace.frames import us
from ...units import shorten
from ..base import BaseWidget
from ..protocol import Json, Request
from ..session import ROWS_AT_FIRST, Session
from ..tables import block
from ..timeline import viewport

# The opening state is saved with the notebook, so it is kept small.
_TRACKS, _ROWS, _SLICES, _DOTS, _BARS = 60, 24, 1500, 300, 7


class ComparisonWidget(BaseWidget):
    def __init__(self, comparison: Compared) -> None:
        outcome = comparison.outcome
        self._sessions = [Session(profile) for profile in comparison.profiles]
        self._samples = [side[0] for side in outcome.sides]
        views = tables.views(outcome)
        for side, session in enumerate(self._sessions):
            session.tables |= {view.title: view.table(side) for view in views}
        leading = tables.leading(outcome, views)
        longest_ps = max(round(side[0].all_us[side[0].typical] * 1e6) for side in outcome.sides)
        sides = [
            {
                "label": static.SIDES[side],
                "name": static.name(session.profile),
                "extent": static.extent(outcome, side),
                "mean": (outcome.base_us, outcome.new_us)[side],
                "runs": [_spread(sample, _DOTS // len(samples) + 1) for sample in samples],
                **_typical_step(session, samples[0], longest_ps),
            }
            for side, (session, samples) in enumerate(
                zip(self._sessions, outcome.sides, strict=True)
            )
        ]
        opening = {
            "view": "comparison",
            "summary": wording.summary(outcome),
            "tone": "bad" if outcome.regressed else "good" if outcome.improved else "plain",
            "ratio": static.ratio_text(outcome),
            "notes": [shorten(note, 300) for note in wording.notes(outcome)],
            "sides": sides,
            "tables": [
                block(self._sessions[0].tables[view.title], view.title, _BARS) for view in views
            ],
            "tab": leading and leading.title,
        }
        super().__init__(opening, static.html(comparison), static.text(comparison))

    def close(self) -> None:
        """Remove the widget and let go of its runs."""
        self._sessions, self._samples = [], []
        super().close()

    def _answer(self, request: Request) -> Any:
        if not self._sessions:
            raise ProfileError("This widget was closed. Show the comparison again.")
        side = request.index("side", 2, 0)
        session = self._sessions[side]
        if request.text("op") != "locate":
            return session.answer(request)
        table = session.known_table(request)
        row = request.index("row", len(table.frame))
        return _longest(session, self._samples[side], table.events(row) if table.events else ints())


def _longest(session: Session, sample: StepSample, events: Array) -> Json | None:
    """Where the longest of the events that reach into the typical step is drawn."""
    trace, step = session.trace, sample.typical
    from_ps = np.maximum(trace.start_ps[events], sample.start_ps[step])
    within_ps = np.minimum(trace.end_ps(events), sample.end_ps[step]) - from_ps
    if within_ps.max(initial=0) <= 0:
        return None
    event = int(events[within_ps.argmax()])
    return session.tracks.locate(event) | {"name": shorten(trace.labels[trace.name[event]], 200)}


def _spread(sample: StepSample, at_most: int) -> Array:
    """The step times or, of too many, evenly spaced ranks from the shortest to the longest."""
    times_us = np.sort(sample.times_us)
    ranks = np.linspace(0, len(times_us) - 1, min(len(times_us), at_most))
    return times_us[np.rint(ranks).astype(int)]


def _typical_step(session: Session, sample: StepSample, longest_ps: int) -> Json:
    """A timeline that opens on the step, with as much time in view as the other side's needs."""
    start_ps, shown = int(sample.start_ps[sample.typical]), session.tracks.shown
    from_ps, to_ps = max(start_ps - longest_ps // 10, 0), start_ps + longest_ps * 11 // 10 + 1
    wanted = [
        (i, row)
        for i, track in enumerate(shown[:_ROWS])
        for row in range(1 if track.is_idle else min(track.row_count, ROWS_AT_FIRST))
    ]
    level = viewport.level_for((to_ps - from_ps) / 1000)
    nothing = np.zeros(0, np.uint8)
    return {
        "step": {
            "number": None if sample.steps is None else sample.steps.marks.number[sample.typical],
            "start": us(start_ps),
            "duration": sample.all_us[sample.typical],
        },
        "timeline": {
            # A short run must be able to follow the other side's longer step.
            "span": us(max(session.trace.span_ps, to_ps)),
            "trackCount": len(shown),
            "tracks": [track.describe() for track in shown[:_TRACKS]],
            "tile": viewport.tile(shown, wanted[:_ROWS], from_ps, to_ps, level, max_slices=_SLICES),
            "overview": {"activity": nothing, "waiting": nothing},
        },
    }
