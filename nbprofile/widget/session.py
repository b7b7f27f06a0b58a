"""Answers to everything the page asks about one run. It knows nothing of how requests arrive."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..profile import Profile
from ..report.errors import sentence
from ..report.headline import dock_tables, headline
from ..report.tables import Table
from ..trace.arrays import Array, ints
from ..trace.frames import us
from ..units import shorten
from . import graph, panels, tables
from .blocks import Block
from .protocol import Json, Request
from .timeline import selection, viewport
from .timeline.marks import Marks
from .timeline.overview import overview
from .timeline.search import Matches, Search
from .timeline.tracks import Tracks

_TRACKS_PER_REPLY = 500
_MAX_ROWS = 600
# The opening state is saved with the notebook, so it is kept small.
_OPENING_TRACKS, _OPENING_ROWS, _OPENING_SLICES = 100, 40, 2000
# A track opens with at most this many rows. The page knows the same number.
ROWS_AT_FIRST = 10


class Session:
    def __init__(self, profile: Profile, variable: Callable[[], str] = lambda: "run") -> None:
        """`variable` gives the expression by which the user's code reaches the run."""
        self.profile, self._variable = profile, variable
        self.analyses, self.trace = profile.analyses, profile.trace
        self.selected: Array = ints()
        self.highlighted: Array = ints()
        self.window_us = (0.0, us(self.trace.span_ps))
        self.tables: dict[str, Table] = {}
        self._panels: dict[str, list[Json]] = {}
        self._marks: tuple[object, int, Marks] | None = None
        self._search = Search(self.trace)

    @cached_property
    def tracks(self) -> Tracks:
        return Tracks(self.analyses)

    @cached_property
    def graph(self) -> graph.Graph:
        return graph.Graph(self)

    def answer(self, request: Request) -> Any:
        op = request.text("op")
        if op == "graph":
            return self.graph.answer(request)
        handlers: dict[str, Callable[[Request], Any]] = {
            "tracks": self._tracks,
            "viewport": self._viewport,
            "window": self._window,
            "select": self._select,
            "links": self._links,
            "search": self._find,
            "panel": lambda request: self.panel(request.text("key")),
            "table": lambda request: tables.answer(self.known_table(request), request),
        }
        if op not in handlers:
            raise request.refuse("operation")
        return handlers[op](request)

    def opening(self) -> Json:
        """The first screen. It needs no reply, so it shows while the kernel is busy or gone."""
        state: Json = {"span": us(self.trace.span_ps), "events": len(self.trace), "errors": []}
        # A failure in one part must not cost the others.
        for part in (self._opening_timeline, self._opening_answer):
            try:
                state |= part()
            except Exception as error:
                state["errors"].append(sentence(error))
        return state

    def _opening_timeline(self) -> Json:
        shown, steps = self.tracks.shown, self.profile.execution.steps
        if steps:
            first_us = us(min(int(each.start_ps[0]) for each in steps))
            last_us = us(max(int(each.end_ps[-1]) for each in steps))
            # Steps that are a sliver of the recording would be too small to see.
            if 0 < last_us - first_us < 0.3 * us(self.trace.span_ps):
                margin_us = (last_us - first_us) / 20
                self.window_us = max(first_us - margin_us, 0), last_us + margin_us
        return {
            "window": self.window_us,
            "trackCount": len(shown),
            "tracks": [track.describe() for track in shown[:_OPENING_TRACKS]],
            "tile": self.whole_run(_OPENING_ROWS, _OPENING_SLICES),
            "overview": overview(self.analyses),
        }

    def whole_run(self, row_count: int, max_slices: int) -> Json:
        """A tile of the top rows, as the timeline first lays them out."""
        shown, span_ps = self.tracks.shown, self.trace.span_ps
        wanted = [
            (i, row)
            for i, track in enumerate(shown[:row_count])
            for row in range(1 if track.is_idle else min(track.row_count, ROWS_AT_FIRST))
        ]
        level = viewport.level_for(span_ps / 1000)
        return viewport.tile(shown, wanted[:row_count], 0, span_ps, level, max_slices=max_slices)

    def _opening_answer(self) -> Json:
        dock = dock_tables(self.profile)
        self.tables |= dock
        return {
            "headline": headline(self.profile),
            "tabs": panels.tabs(self.profile),
            "dock": [tables.block(table, key, rows=8) for key, table in dock.items()],
        }

    def panel(self, key: str) -> list[Json]:
        if key not in self._panels:
            self._panels[key] = self.publish(key, panels.build(self.profile, key))
        return self._panels[key]

    def publish(self, key: str, blocks: list[Block]) -> list[Json]:
        """Blocks as the page takes them. Tables stay here, to be paged."""
        published = []
        for i, block in enumerate(blocks):
            if isinstance(block, Table):
                self.tables[f"{key}/{i}"] = block
            published.append(
                tables.block(block, f"{key}/{i}") if isinstance(block, Table) else block
            )
        return published

    def _tracks(self, request: Request) -> list[Json]:
        first = request.index("offset", len(self.tracks.shown))
        return [track.describe() for track in self.tracks.shown[first : first + _TRACKS_PER_REPLY]]

    def _viewport(self, request: Request) -> Json:
        shown = self.tracks.shown
        tracks = request.indexes("tracks", len(shown), _MAX_ROWS)
        rows = request.indexes("rows", 2**31, _MAX_ROWS)
        from_ps, to_ps = request.time_ps("from"), request.time_ps("to")
        wanted = list(zip(tracks, rows, strict=False))
        if from_ps > to_ps or any(row >= shown[track].row_count for track, row in wanted):
            raise request.refuse("viewport")
        level = viewport.level_for(request.number("pixel") * 1e6)
        if not request.has("mark"):
            return viewport.tile(shown, wanted, from_ps, to_ps, level)
        return viewport.tile(
            shown, wanted, from_ps, to_ps, level, self._marked(request.part("mark")).rows
        )

    def _marked(self, mark: Request) -> Marks:
        """The marks that the page names: a search, a table's row, or what Python highlighted."""
        if mark.has("search"):
            source: Any = self._search.find(mark.text("search"))
        else:
            source = self.known_table(mark) if mark.has("table") else self.highlighted
        row = mark.index("row", len(source.frame)) if isinstance(source, Table) else -1
        # Read once: a request on another thread may replace it.
        known = self._marks
        if known is None or known[0] is not source or known[1] != row:
            if isinstance(source, Matches):
                marks = Marks(source.contains)
            elif isinstance(source, Table):
                marks = Marks.of(source.events(row) if source.events else ints(), len(self.trace))
            else:
                marks = Marks.of(source, len(self.trace))
            known = self._marks = source, row, marks
        return known[2]

    def _window(self, request: Request) -> None:
        self.window_us = request.number("from"), request.number("to")

    def _select(self, request: Request) -> Json | None:
        trace, shown = self.trace, self.tracks.shown
        self.selected = ints()
        if request.has("event"):
            event = request.index("event", len(trace))
            self.selected = ints([event])
            return selection.event_details(self.tracks, event) | {
                "expression": f"{self._variable()}.events.loc[[{event}]]",
                "instruction": graph.for_event(self.profile, event),
            }
        if not request.has("tracks"):
            return None
        chosen = [shown[i].recorded for i in request.indexes("tracks", len(shown), len(shown))]
        recorded = [track for track in chosen if track is not None]
        area = selection.Area(trace, recorded, request.time_ps("from"), request.time_ps("to"))
        self.selected = area.ids
        # Each view of the widget has a selection of its own.
        key = f"area {shorten(request.text('view', ''), 20)}"
        return {
            "count": len(area.ids),
            "blocks": self.publish(key, [area.table(), area.flame()]),
            "expression": shorten(area.expression(self._variable()), 100_000),
        }

    def _links(self, request: Request) -> list[Json]:
        event = request.index("event", len(self.trace))
        return selection.linked(self.tracks, self.profile.execution.links, event)

    def _find(self, request: Request) -> Json:
        matches = self._search.find(request.text("text"))
        if not len(matches):
            return {"count": 0}
        if request.has("event"):
            event = request.index("event", len(self.trace))
            time_ps = int(self.trace.start_ps[event])
        else:
            event, time_ps = -1, request.time_ps("time")
        event, before = matches.step(time_ps, event, request.flag("backward"))
        return {"count": len(matches), "position": before + 1, "event": event}

    def known_table(self, request: Request) -> Table:
        if request.text("table") not in self.tables:
            raise request.refuse("table")
        return self.tables[request.text("table")]
