"""The widget that `show` returns."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython

from ..analysis import frames
from ..errors import ProfileError
from ..run import Run
from ..trace.arrays import ints
from . import panels, snapshot
from .base import BaseWidget
from .choices import Choices
from .protocol import Json, Request
from .session import Session

_DEFAULT_HEIGHT_PX, _MIN_HEIGHT_PX = 640, 320


class ProfileWidget(BaseWidget):
    """A run's timeline and tables, linked to its frames."""

    def __init__(self, run: Run, choices: Choices, tab: str | None, height: int | None) -> None:
        if height is not None and (not isinstance(height, int | float) or not 0 < height < 10**5):
            raise ProfileError(f"height is {height!r}. Give a number of pixels, such as 800.")
        self._height_px = max(int(height or _DEFAULT_HEIGHT_PX), _MIN_HEIGHT_PX)
        self._choices = choices
        self._session: Session | None = None
        opening = self._open(run)
        offered = ["timeline", *(key for key, _ in opening.get("tabs", ()))]
        if tab is not None and str(tab).lower() not in ("timeline", "hosts", *panels.TAB_KEYS):
            raise ProfileError(f"There is no tab {tab!r}. This run has: {', '.join(offered)}.")
        if tab is not None and tab.lower() not in offered:
            opening["errors"].append(f"This run has nothing to show under {tab}.")
        elif tab is not None:
            opening["tab"] = tab.lower()
        super().__init__(opening, snapshot.html(self._live, opening), snapshot.text(run))

    def _open(self, run: Run) -> Json:
        self._session = Session(run, self._variable)
        opening = self._session.opening() | {"height": self._height_px}
        return self._choices.added_to(opening, self._session)

    @property
    def _live(self) -> Session:
        if self._session is None:
            raise ProfileError("This widget was closed. Show the run again.")
        return self._session

    @property
    def run(self) -> Run:
        """The run on show, which changes when another is chosen in the widget."""
        return self._live.run

    @property
    def selection(self) -> pd.DataFrame:
        """What is selected on the timeline, as rows of `run.events`."""
        return self.run.events.iloc[self._live.selected]

    @property
    def window(self) -> tuple[float, float]:
        """The start and the end of the visible time, in microseconds."""
        return self._live.window_us

    def zoom_to(self, start_us: float, end_us: float) -> None:
        """Show the time between `start_us` and `end_us`."""
        start_us, end_us = float(start_us), float(end_us)
        if not (math.isfinite(start_us) and math.isfinite(end_us) and start_us < end_us):
            raise ProfileError(
                f"Cannot zoom from {start_us} to {end_us}: the start must come first."
            )
        self._live.window_us = start_us, end_us
        self._zoom = {"window": [start_us, end_us], "turn": self._zoom.get("turn", 0) + 1}

    def highlight(self, rows_or_ids: Any) -> None:
        """Light up rows of `run.events`, or ids, and dim the rest. None clears it."""
        session = self._live
        session.highlighted = (
            ints() if rows_or_ids is None else frames.event_ids(session.trace, rows_or_ids)
        )
        count = None if rows_or_ids is None else len(session.highlighted)
        self._highlight = {"count": count, "turn": self._highlight.get("turn", 0) + 1}

    def close(self) -> None:
        """Remove the widget and let go of its run."""
        self._session = None
        super().close()

    def _answer(self, request: Request) -> Any:
        if request.text("op") != "open":
            return self._live.answer(request)
        opening = self._open(self._choices.open(request))
        with self.hold_sync():
            self._zoom, self._highlight, self._opening = {}, {}, self._state(opening)
        return None

    def _variable(self) -> str:
        shell = get_ipython()
        named = [
            item for item in (list(shell.user_ns.items()) if shell else ()) if item[0][:1] != "_"
        ]
        found = [name for name, value in named if value is self.run]
        found += [f"{name}.run" for name, value in named if value is self]
        return found[0] if found else "run"
