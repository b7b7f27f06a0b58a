"""The widget that `show` returns."""

from __future__ import annotations

import gc
import math
from collections.abc import Callable
from html import escape
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython

from ..errors import ProfileError
from ..profile import Profile
from ..report.errors import sentence
from ..report.html import table_html
from ..report.tables import Table
from ..report.text import overview
from ..sources import budget
from ..trace import frames
from ..trace.arrays import ints
from . import panels, snapshot, tables
from .base import BaseWidget
from .choices import Choices, Offer, Pick
from .panels import hosts
from .protocol import Json, Request
from .session import Session

_DEFAULT_HEIGHT_PX, _MIN_HEIGHT_PX = 640, 320
_HOSTS_TABLE = "hosts"


class ProfileWidget(BaseWidget):
    """A run's timeline and tables, linked to its frames."""

    def __init__(
        self,
        profile: Profile | None,
        run: Any,
        as_run: Callable[[Profile], Any],
        choices: Choices,
        tab: str | None,
        height: int | None,
    ) -> None:
        """Without a profile, it opens on the summary of the hosts on offer.

        `run` is what the user's code knows the profile as, and `as_run` makes one for another.
        """
        if height is not None and (not isinstance(height, int | float) or not 0 < height < 10**5):
            raise ProfileError(f"height is {height!r}. Give a number of pixels, such as 800.")
        self._height_px = max(int(height or _DEFAULT_HEIGHT_PX), _MIN_HEIGHT_PX)
        self._choices, self._run, self._as_run = choices, run, as_run
        self._session: Session | None = None
        self._hosts_table: Table | None = None
        opening = self._open(profile)
        offered = ["timeline"] * (profile is not None) + [key for key, _ in opening["tabs"]]
        if tab is not None and str(tab).lower() not in ("timeline", *panels.TAB_KEYS):
            raise ProfileError(f"There is no tab {tab!r}. This run has: {', '.join(offered)}.")
        if tab is not None and tab.lower() not in offered:
            opening["errors"].append(
                f"This run has nothing to show under {tab}."
                if profile
                else f"Load a host to see {tab}."
            )
        elif tab is not None:
            opening["tab"] = tab.lower()
        if profile is not None:
            super().__init__(opening, snapshot.html(self._live, opening), overview(profile))
            return
        lines = [f"{opening['runs'][0]}: {len(opening['hosts']):,} hosts, too large to load whole"]
        lines.append(" ".join(opening["headline"][key] for key in ("text", "more")).strip())
        html = "".join(f"<p><b>{escape(line)}</b></p>" for line in lines)
        self._hosts_tab()
        html += table_html(self._hosts_table) if self._hosts_table else ""
        html = f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
        super().__init__(opening, html, "\n".join(lines))

    def _open(self, profile: Profile | None) -> Json:
        self._session = None if profile is None else Session(profile, self._variable)
        if self._session is None:
            opening = {"errors": [], "headline": hosts.headline(self._offer.frame(None))}
        else:
            opening = self._session.opening()
        return self._choices.added_to(opening | {"height": self._height_px}, profile)

    @property
    def _offer(self) -> Offer:
        if self._choices.offer is None:
            raise ProfileError("This widget was closed. Show the run again.")
        return self._choices.offer

    @property
    def _live(self) -> Session:
        if self._session is None:
            raise ProfileError(
                f"None of the {len(self._offer.hosts):,} hosts is loaded yet. Pick one on the "
                "Hosts tab, or use load(..., hosts=[...])."
            )
        return self._session

    @property
    def run(self) -> Any:
        """The run on show, which changes when another is chosen in the widget."""
        profile = self._live.profile
        if self._run is None:
            self._run = self._as_run(profile)
        return self._run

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
        self._session, self._run, self._choices = None, None, Choices([])
        super().close()

    def _answer(self, request: Request) -> Any:
        op, offer = request.text("op"), self._choices.offer
        if op == "open":
            return self._switch(self._choices.pick(request))
        # The Hosts tab covers the hosts on offer, of which a session knows only those loaded.
        if op == "panel" and request.text("key") == "hosts" and offer and offer.hosts:
            return self._hosts_tab()
        if op == "table" and request.text("table") == _HOSTS_TABLE and self._hosts_table:
            return tables.answer(self._hosts_table, request)
        return self._live.answer(request)

    def _hosts_tab(self) -> list[Json]:
        profile, offer = self._session.profile if self._session else None, self._offer
        frame = offer.frame(profile)
        if profile is None:
            note = f"Together these hosts need {budget.describe(offer.found.files)}. "
            note += "Pick one below, or several from the hosts menu."
        else:
            note = " ".join(hosts.headline(frame)[key] for key in ("text", "more"))
            if ((frame["events"] == 0) & frame["error"].isna()).any():
                note += " Blank hosts have not been read; nbprofile.summarize(...) reads them all."
        published = []
        for block in hosts.compare(frame, profile.trace.hosts if profile else (), note):
            if isinstance(block, Table):
                self._hosts_table = block
            published.append(
                tables.block(block, _HOSTS_TABLE) if isinstance(block, Table) else block
            )
        return published

    def _switch(self, pick: Pick) -> None:
        self._make_room(pick)
        try:
            opening = self._open(self._choices.load(pick))
        except ProfileError as error:
            if self._session is not None or "tile" not in self._opening:
                raise
            opening = self._open(None) | {"errors": [sentence(error)]}
        self._run = None
        with self.hold_sync():
            self._zoom, self._highlight, self._opening = {}, {}, self._state(opening)

    def _make_room(self, pick: Pick) -> None:
        """Let go of the hosts on show, if the next ones fit only in their place."""
        if self._session is None or not self._offer.hosts:
            return
        wanted, held = pick.offer.files(pick.hosts), self._offer.files(self._session.trace.hosts)
        if not budget.fits(wanted) and budget.fits(wanted, held):
            self._session = self._run = None
            gc.collect()

    def _variable(self) -> str:
        shell = get_ipython()
        named = [
            item for item in (list(shell.user_ns.items()) if shell else ()) if item[0][:1] != "_"
        ]
        found = [name for name, value in named if value is self.run]
        found += [f"{name}.run" for name, value in named if value is self]
        return found[0] if found else "run"
