"""The widget of one run. `display.py` adds what needs the public `Run`."""

from __future__ import annotations

import gc
import math
from typing import Any

from ..errors import ProfileError
from ..profile import Profile
from ..report.errors import sentence
from ..report.html import table_html
from ..report.text import overview
from ..sources import budget
from ..trace import frames
from ..trace.arrays import ints
from . import panels, snapshot
from .base import BaseWidget, Screen, has_page
from .choices import Choices, Offer, Pick
from .panels import hosts
from .protocol import requests as asked
from .protocol.blocks import Block
from .protocol.encoding import as_text
from .protocol.opening import Headline, Highlight, RunOpening, Zoom
from .session import Session, is_large
from .tables import Tables

_DEFAULT_HEIGHT_PX, _MIN_HEIGHT_PX = 640, 320
_INTERRUPTED = Headline("The findings were interrupted.", "Run the cell again for them.", "plain")
_CLOSED = "This widget was closed. Show the run again."


class ProfileWidget(BaseWidget):
    def __init__(
        self, choices: Choices, profile: Profile | None, tab: str | None, height: int | None
    ) -> None:
        """Without a profile, it loads the first of the runs on offer.

        Where a page is watching, a large run opens as a preview, which `_show` completes.
        """
        if height is not None and (not isinstance(height, int | float) or not 0 < height < 10**5):
            raise ProfileError(f"height is {height!r}. Give a number of pixels, such as 800.")
        self._height_px = max(int(height or _DEFAULT_HEIGHT_PX), _MIN_HEIGHT_PX)
        self._choices = choices
        self._turn = 0
        self._session: Session | None = None
        self._failure: str | None = None
        """Why the chosen run or hosts could not be loaded."""
        # The Hosts tab covers the hosts on offer, of which a session knows only those loaded.
        self._host_tables = Tables()
        try:
            profile = profile or self._offer.load()
        except ProfileError as error:
            if not choices.has_other_runs:
                raise
            self._failure = f"{sentence(error)} Choose another run from the menu."
        self._use(profile)
        self._is_preview = False
        if profile and is_large(profile) and not profile.is_analysed and tab is None and has_page():
            self._is_preview, self._session = True, Session(profile, is_preview=True)
        opening = self._first_screen()
        if tab is not None:
            self._open_on(opening, tab)
        super().__init__(self._screen(opening))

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
        span_us = frames.us(self._live.trace.span_ps)
        if end_us <= 0 or start_us > span_us:
            raise ProfileError(
                f"Cannot zoom from {start_us:,} to {end_us:,}: that is outside the run, which "
                f"lasts from 0 to {span_us:,} µs. Times count from its first event."
            )
        self._live.window_us = start_us, end_us
        self._zoom = as_text(Zoom(self._zoom.get("turn", 0) + 1, (start_us, end_us)))

    def highlight(self, rows_or_ids: Any) -> None:
        """Light up rows of `run.events`, or ids, and dim the rest. None clears it."""
        session = self._live
        session.highlighted = (
            ints() if rows_or_ids is None else frames.event_ids(session.trace, rows_or_ids)
        )
        count = None if rows_or_ids is None else len(session.highlighted)
        self._highlight = as_text(Highlight(self._highlight.get("turn", 0) + 1, count))

    def close(self) -> None:
        """Remove the widget and let go of its run."""
        self._choices, self._failure = Choices([]), _CLOSED
        self._use(None)
        super().close()

    def _show(self) -> None:
        super()._show()
        if not self._is_preview:
            return
        profile = self._live.profile
        try:
            self._use(profile)
            self._turn += 1
            screen = self._screen(self._first_screen())
        except KeyboardInterrupt:
            self._session = Session(profile, is_preview=True)
            opening = self._first_screen()
            opening.headline, opening.is_preview = _INTERRUPTED, False
            self._replace(self._screen(opening))
            raise
        self._is_preview = False
        self._replace(screen)

    def _use(self, profile: Profile | None, picked: list[str] | None = None) -> None:
        """Every change of what is on show goes through here."""
        known = self._choices.offer.rows(None) if self._choices.offer else []
        self._session = None if profile is None else Session(profile, picked=picked, known=known)

    def _variable(self) -> str:
        """The name under which the user's code finds the run on show."""
        raise NotImplementedError

    @property
    def _offer(self) -> Offer:
        if self._choices.offer is None:
            raise ProfileError(_CLOSED)
        return self._choices.offer

    @property
    def _live(self) -> Session:
        if self._session is None:
            raise ProfileError(
                self._failure
                or f"None of the {len(self._offer.hosts):,} hosts is loaded yet. Pick one on the "
                "Hosts tab, or use load(..., hosts=[...])."
            )
        return self._session

    def _first_screen(self) -> RunOpening:
        opening = self._session.opening() if self._session else RunOpening([], [], 0, [], [], [])
        opening.height, opening.turn = self._height_px, self._turn
        self._choices.add_to(opening, self._session.shown.names if self._session else ())
        if self._failure:
            opening.errors.append(self._failure)
        elif self._session is None:
            opening.headline = Headline(**hosts.headline(self._offer.rows(None)))
        return opening

    def _open_on(self, opening: RunOpening, tab: str) -> None:
        key = str(tab).lower()
        offered = ["timeline"] * (self._session is not None) + [key for key, _ in opening.tabs]
        if key not in ("timeline", *panels.TAB_KEYS):
            raise ProfileError(f"There is no tab {tab!r}. This run has: {', '.join(offered)}.")
        if key in offered:
            opening.tab = key
        elif self._session is not None:
            opening.errors.append(f"This run has nothing to show under {tab}.")
        elif not self._failure:
            opening.errors.append(f"Load a host to see {tab}.")

    def _screen(self, opening: RunOpening) -> Screen:
        if opening.is_preview or opening.headline is _INTERRUPTED:
            lines = snapshot.verdict(opening)
            return Screen(opening, "".join(snapshot.paragraphs(lines)), " ".join(lines))
        if session := self._session:
            lines = snapshot.verdict(opening)
            text = " ".join(lines) if session.is_held_up else overview(session.profile)
            return Screen(opening, snapshot.html(session, opening), text)
        name, tables = opening.runs[opening.run], []
        if not self._failure:
            name += f": {len(opening.hosts):,} hosts, too large to load whole"
            self._hosts_tab()
            tables = [table_html(each.table) for each in self._host_tables.values()]
        lines = [name, *snapshot.verdict(opening)]
        html = snapshot.without_mathjax([*snapshot.paragraphs(lines), *tables])
        return Screen(opening, html, "\n".join(lines))

    def _answer(self, request: asked.Request[Any]) -> Any:
        offer = self._choices.offer
        match request:
            case asked.Open():
                return self._switch(self._choices.pick(request), request.step)
            # It waited behind the change of run, and its ids would mean other things now.
            case _ if request.turn not in (None, self._turn):
                raise ProfileError("Another run or host has been chosen since this was asked for.")
            case asked.GetExpression():
                rows = self._live.rows_expression(request.selection)
                return f"{self._variable()}.events.loc[{rows}]"
            case asked.GetPanel(key="hosts") if offer and offer.hosts:
                return self._hosts_tab()
            case asked.GetPage() if request.table in self._host_tables:
                return self._host_tables[request.table].page(request)
        return self._live.answer(request)

    def _hosts_tab(self) -> list[Block]:
        shown, offer = self._session.shown if self._session else None, self._offer
        rows = offer.rows(shown.profile if shown else None)
        if shown is not None:
            note = "Blank hosts have not been read; nbprofile.summarize(...) reads them all."
            note *= any(not row.events and row.error is None for row in rows)
        elif self._failure:
            note = "Pick a host below, or several from the hosts menu."
        else:
            note = f"Together these hosts need {budget.describe(offer.found.files)}. "
            note += "Pick one below, or several from the hosts menu."
        return self._host_tables.publish("all hosts", hosts.tab(rows, shown, note))

    def _switch(self, pick: Pick, step: int | None) -> None:
        if self._session and self._choices.is_within(pick, self._session.profile):
            self._use(self._session.profile, pick.hosts)
        else:
            self._load(pick)
        self._turn += 1
        opening = self._first_screen()
        if self._session and opening.timeline and step is not None:
            self._session.go_to_step(step)
            opening.timeline.window_us, opening.tab = self._session.window_us, None
        self._replace(self._screen(opening))

    def _load(self, pick: Pick) -> None:
        has_let_go = self._make_room(pick)
        try:
            self._use(self._choices.load(pick))
            self._failure = None
        except ProfileError as error:
            if not has_let_go:
                raise
            self._failure = sentence(error)

    def _make_room(self, pick: Pick) -> bool:
        """Let go of the hosts on show, if the next ones fit only in their place."""
        if self._session is None or not self._offer.hosts:
            return False
        wanted, held = pick.offer.files(pick.hosts), self._offer.files(self._session.trace.hosts)
        if budget.fits(wanted) or not budget.fits(wanted, held):
            return False
        self._use(None)
        gc.collect()
        return True
