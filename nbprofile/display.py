"""`show`, and the part of its widget that deals in the public `Run`."""

from __future__ import annotations

import sys
from itertools import count
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython

from .profile import Profile
from .report.text import printable
from .run import Run, profile_of
from .sources.discovery import find_runs
from .trace import frames
from .widget.base import Screen
from .widget.choices import Choices
from .widget.comparison.last_run import LastRun
from .widget.profile import ProfileWidget
from .widget.protocol.opening import RunOpening
from .widget.protocol.requests import CompareWithLast, Request


class RunWidget(ProfileWidget):
    """A run's timeline and tables, linked to its frames."""

    def __init__(
        self, run_or_source: Any, tab: str | None, height: int | None, last: LastRun | None = None
    ) -> None:
        self._last = last
        self._run = run_or_source if isinstance(run_or_source, Run) else None
        profile = None if self._run is None else profile_of(self._run)
        offered = find_runs(run_or_source) if profile is None else profile.offered
        super().__init__(Choices(offered), profile, tab, height)

    @property
    def run(self) -> Run:
        """The run on show, with all its loaded hosts. It changes when the widget loads others."""
        profile = self._live.profile
        if self._run is None:
            self._run = Run(profile)
        return self._run

    @property
    def selection(self) -> pd.DataFrame:
        """What is selected on the timeline, as rows of `run.events`."""
        # Not from `run.events` itself, which the user may have sorted or edited in place.
        return frames.events(self._live.trace).take(self._live.selected)

    def close(self) -> None:
        """Remove the widget and let go of its runs."""
        self._last = None
        super().close()

    def _first_screen(self) -> RunOpening:
        opening = super()._first_screen()
        if self._last and self._session:
            self._last.add_to(opening, self._session.profile)
        return opening

    def _screen(self, opening: RunOpening) -> Screen:
        screen, since = super()._screen(opening), opening.since_last
        return screen._replace(text=f"{screen.text}\n{printable(since.text)}") if since else screen

    def _answer(self, request: Request[Any]) -> Any:
        if self._last and (isinstance(request, CompareWithLast) or request.side is not None):
            return self._last.answer(request)
        return super()._answer(request)

    def _use(self, profile: Profile | None, picked: list[str] | None = None) -> None:
        if self._run is not None and profile_of(self._run) is not profile:
            self._run = None
        super()._use(profile, picked)

    def _variable(self) -> str:
        """One that holds this run with its events unedited. If there is none, one is made."""
        shell, profile = get_ipython(), self._live.profile
        variables = shell.user_ns if shell else vars(sys.modules["__main__"])
        events = frames.events(profile.trace)
        for name, value in list(variables.items()):
            # IPython rebinds the names that start with an underscore.
            is_this_run = type(value) is Run and name[0] != "_" and profile_of(value) is profile
            if is_this_run and value.events.reindex(columns=events.columns).equals(events):
                return name
        name = next(name for i in count(1) if (name := f"nbprofile_run_{i}") not in variables)
        variables[name] = Run(profile)
        return name


def show(run_or_source: Any, *, tab: str | None = None, height: int | None = None) -> RunWidget:
    """Show a run, or anything that `load` opens, in the cell. Returns the widget.

    `tab` names the tab to open on, and `height` is in pixels. A run too large to load
    whole opens on the Hosts tab, where hosts are picked.
    """
    widget = RunWidget(run_or_source, tab, height)
    widget._show()
    return widget


def show_again(run: Run, last: Run, *, tab: str | None, height: int | None) -> None:
    """As `show`, for a cell that made `last` the time before. Only the widget holds on to that."""
    RunWidget(run, tab, height, LastRun(profile_of(last), profile_of(run)))._show()
