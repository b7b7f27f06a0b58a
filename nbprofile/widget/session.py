"""Answers to everything the page asks about one run. It knows nothing of how requests arrive."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np

from ..analysis.hosts import HostRow
from ..attribution.code.source_code import Source
from ..attribution.entries import Entries
from ..findings.claim import Finding
from ..profile import Profile
from ..report.errors import sentence
from ..report.headline import headline, leading
from ..report.tables import critical_path, lines
from ..report.tables.dock import dock_tables
from ..report.tables.work_facts import work_facts
from ..trace.arrays import Array, appended, excluding, ints
from ..trace.frames import us
from ..trace.model import MAX_TIME_PS, PS_PER_US
from ..units import shorten
from . import graph, panels, what_if
from .held_up import OF_REPLAY, HeldUp
from .panels import history, memory
from .protocol import requests as asked
from .protocol.blocks import Block, CodeLine, Go
from .protocol.message import MAX_NAME_CHARS, Span, invalid, item
from .protocol.opening import Headline, RunOpening
from .protocol.timeline import (
    AreaDetails,
    Details,
    Explored,
    Forecast,
    Found,
    SelectedArea,
    Tile,
    Track,
)
from .source import of_events
from .source.tab import KEY as SOURCE
from .source.tab import SourceTab
from .tables import PagedTable, Tables
from .timeline import first_screen, path_track, selection, track, viewport
from .timeline.area import Area
from .timeline.marks import Marks
from .timeline.search import Matches, Search
from .timeline.summary_tracks import SummaryTrack
from .timeline.track import TimelineTrack
from .timeline.tracks import Tracks

_TRACKS_PER_REPLY = 400
_DOCK_PAGE_ROWS = 15
_LARGE_EVENTS = 400_000
_COMING = Headline("Looking for what slows this run…", "The findings will appear here.", "plain")


def is_large(profile: Profile) -> bool:
    """Whether its analyses take long enough for the wait to be felt."""
    return len(profile.trace) > _LARGE_EVENTS


class Session:
    def __init__(
        self,
        profile: Profile,
        follows_finding: bool = True,
        is_preview: bool = False,
        picked: Collection[str] | None = None,
        known: Sequence[HostRow] = (),
    ) -> None:
        """A comparison follows no finding, so that both of its sides list their hosts alike.

        A preview shows what was recorded, while the findings are worked out. `picked` names the
        hosts to show, and `known` has what is known of every host on offer.
        """
        self.shown, self._known = panels.Shown(profile, picked), known
        self.is_held_up = False
        self._is_preview = is_preview
        self._follows_finding = follows_finding
        self.profile, self.trace = profile, profile.trace
        self.selected: Array = ints()
        self._selection: int | SelectedArea | None = None
        self.highlighted: Array = ints()
        self.window_us: Span = (0.0, us(self.trace.span_ps))
        self.tables = Tables()
        self.search = Search(profile.execution)
        self._panels: dict[str, list[Block]] = {}
        self._marks: tuple[object, int, Marks] | None = None
        self._area_numbers = count()
        self._area_tables: dict[str, str] = {}

    @property
    def _hosts_with_paths(self) -> list[int]:
        """Without steps or a model's ops, a trace may be of anything, and has no loop to follow."""
        return [
            steps.host
            for steps in self.profile.execution.host_steps
            if not steps.is_whole_run
            or self.profile.attribution.activities[steps.host].loop.computes
        ]

    @cached_property
    def _paths(self) -> tuple[list[Entries], list[str]]:
        """The critical paths, or else why the timeline goes without."""
        try:
            paths = list(map(self.profile.attribution.entries, self._hosts_with_paths))
            return [each for each in paths if len(each.row)], []
        except Exception as error:
            return [], [f"The critical path is left out. {sentence(error)}"]

    @property
    def _first_paths(self) -> tuple[list[Entries], list[str]]:
        """On a large run they take as long as the verdict, which does not wait for them."""
        return ([], []) if is_large(self.profile) else self._paths

    def _path_tracks(self) -> list[TimelineTrack]:
        execution = self.profile.execution
        if not is_large(self.profile):
            return [track.summary(path_track.path_track(execution, e)) for e in self._paths[0]]

        def made(host: int) -> SummaryTrack:
            return path_track.path_track(execution, self.profile.attribution.entries(host))

        lanes = path_track.most_lanes(self.profile.attribution)
        return [
            track.deferred_path(self.trace.hosts[host], path_track.NAME, lanes, partial(made, host))
            for host in self._hosts_with_paths
        ]

    @cached_property
    def _finding(self) -> Finding[object] | None:
        """The one that the timeline opens on."""
        try:
            return leading(self.profile) if self._follows_finding else None
        except Exception:
            # The headline reports it.
            return None

    @cached_property
    def on_path(self) -> Array:
        return critical_path.events_on(self.profile.execution, self._paths[0])

    @cached_property
    def tracks(self) -> Tracks:
        if self._is_preview:
            return Tracks(self.trace)
        first_host = self._finding.host if self._finding else 0
        aside = set(self.trace.hosts) - self.shown.names
        line = str(self._finding.claim.source) if self._finding else ""
        return Tracks(
            self.trace, self.profile.analyses, self._path_tracks(), first_host, aside, line
        )

    @cached_property
    def source(self) -> SourceTab:
        return SourceTab(self.shown, self.tables, is_large(self.profile))

    @cached_property
    def graph(self) -> graph.Graph:
        return graph.Graph(self.profile, self.tables)

    def answer(self, request: asked.Request[Any]) -> Any:
        match request:
            case asked.GetTracks():
                return self._tracks(request.offset)
            case asked.GetViewport():
                return self._viewport(request)
            case asked.SetWindow():
                self.window_us = request.from_us, request.to_us
            case asked.SelectEvent():
                return self._select_event(self._event(request.event))
            case asked.SelectArea():
                return self._select_area(request)
            case asked.Deselect():
                self._selection, self.selected = None, ints()
            case asked.GetExplored():
                chosen = self._selection
                if isinstance(chosen, int):
                    return Explored(self.window_us, event=chosen)
                return Explored(self.window_us, area=chosen)
            case asked.GetPathEvent():
                return self._path_event(request)
            case asked.GetForecast():
                reply = self._forecast(request)
                if self.is_held_up:
                    reply.note = f"{reply.note} {OF_REPLAY}".strip()
                return reply
            case asked.GetWorkFacts():
                facts = work_facts(self.profile.analyses, self._event(request.event))
                return [(label, shorten(text, selection.VALUE_CHARS)) for label, text in facts]
            case asked.GetPlace():
                return self.tracks.locate(self._event(request.event))
            case asked.GetLinks():
                links = selection.links_of(self.profile.execution)
                return selection.linked(self.tracks, links, self._event(request.event))
            case asked.Search():
                return self._find(request)
            case asked.GetListing():
                return self.source.listing(request.host)
            case asked.GetSourceText():
                return self.source.text(request.host, request.file)
            case asked.GetLineDetails():
                return self.source.details(request.host, request.row)
            case asked.GetHistory():
                return history.chart(self.profile, request.host, request.first, request.stop)
            case asked.GetPanel():
                return self.panel(request.key)
            case asked.GetPage():
                return self.tables[request.table].page(request)
            case _:
                return self.graph.answer(request)
        return None

    def opening(self) -> RunOpening:
        """The first screen. It needs no reply, so it shows while the kernel is busy or gone."""
        opening = RunOpening([], [shorten(self.profile.name, MAX_NAME_CHARS)], 0, [], [], [])
        if self._is_preview:
            opening.timeline, opening.headline = first_screen.of_trace(self.tracks), _COMING
            opening.is_preview = True
            return opening
        # A failure in one part must not cost the others.
        for add in (self.add_timeline, self.add_answer, self._add_source):
            try:
                add(opening)
            except Exception as error:
                opening.errors.append(sentence(error))
        return opening

    def add_timeline(self, opening: RunOpening) -> None:
        opening.timeline = first_screen.of_run(self.tracks, self.profile.analyses, self._finding)
        opening.errors += self._first_paths[1]
        self.window_us = opening.timeline.window_us

    def add_answer(self, opening: RunOpening) -> None:
        opening.tabs = panels.tabs(self.shown)
        opening.headline = Headline(*headline(self.profile), go=self._to_finding())
        opening.tab = "memory" if memory.comes_first(self.shown) else None
        tables = dock_tables(self.profile, not is_large(self.profile))
        if held_up := HeldUp.find(self.profile, self._known):
            opening.headline, tables = held_up.headline(self._to_finding()), held_up.dock(tables)
            self.is_held_up = True
        opening.dock = [self.tables.add(*each).block(_DOCK_PAGE_ROWS) for each in tables.items()]

    def _add_source(self, opening: RunOpening) -> None:
        if not (hosts := self.source.hosts):
            return
        finding = self._finding if self._finding and self._finding.host in hosts else None
        opening.source_host = finding.host if finding else hosts[0]
        has_only_lines = lines.are_all(self.profile)
        if self.source.is_quick:
            opening.source = self.source.listing(opening.source_host)
            # Where only lines were recorded, their table says all that one by name would.
            opening.dock = [e for e in opening.dock if e.key != "names" or not has_only_lines]
            opening.dock.append(self.source.table(opening.source_host).block(_DOCK_PAGE_ROWS))
        opening.tabs.insert(0, (SOURCE, "Source"))
        source = finding.claim.source if finding and not self.is_held_up else Source()
        # A tracer's function whose file is not here has no code to show.
        has_code = source.text or self.profile.execution.lines.are_recorded(opening.source_host)
        if (source.file and has_code) or has_only_lines:
            opening.tab = opening.tab or SOURCE

    def _to_finding(self) -> Go | None:
        if (finding := self._finding) is None:
            return None
        event, _, window_ps = finding.claim.sight
        return Go(
            event=event if event >= 0 else None,
            window_us=window_ps and (us(window_ps[0]), us(window_ps[1])),
            finding=self.profile.findings.index(finding),
        )

    def go_to_step(self, position: int) -> None:
        """On the first host on show, unless it has fewer steps, as when its file has changed."""
        steps = self.profile.execution.host_steps[self.shown.hosts[0]]
        if position >= len(steps.start_ps):
            return
        bounds_ps = int(steps.start_ps[position]), int(steps.end_ps[position])
        from_ps, to_ps = first_screen.with_margin(*bounds_ps, self.trace.span_ps)
        self.window_us = us(from_ps), us(to_ps)
        if (event := int(steps.marks.event[position])) >= 0:
            self._selection, self.selected = event, ints([event])

    def panel(self, key: str) -> list[Block]:
        if key not in self._panels:
            self._panels[key] = self.tables.publish(key, panels.build(self.shown, key))
        return self._panels[key]

    def rows_expression(self, chosen: asked.SelectEvent | asked.SelectArea) -> str:
        """What picks a selection's rows out of `events`, as Python for between `.loc[` and `]`."""
        if isinstance(chosen, asked.SelectEvent):
            return f"[{self._event(chosen.event)}]"
        return self._area(chosen).expression()

    def _event(self, event: int) -> int:
        return item(range(len(self.trace)), event, "event")

    def _path_event(self, request: asked.GetPathEvent) -> int:
        events = item(self.tracks.shown, request.track, "track").path_events
        if events is None or request.slice >= len(events):
            raise invalid("slice")
        return int(events[request.slice])

    def _forecast(self, request: asked.GetForecast) -> Forecast:
        if request.finding is not None:
            return what_if.of_finding(item(self.profile.findings, request.finding, "finding"))
        match subject := request.subject:
            case None:
                raise invalid("subject")
            case asked.SelectEvent():
                ids = ints([self._event(subject.event)])
            case asked.SelectArea():
                ids = self._area(subject).whole_events
            case asked.SelectRow():
                ids = self.tables[subject.table].events(subject.row)
            case asked.SelectLine(host, row):
                ids, change = (
                    self.source.table(host).events(row),
                    partial(self.source.change, host, row),
                )
                return what_if.in_words(self.profile.attribution, ids, change)
        if request.by_name:
            ids = np.flatnonzero(np.isin(self.trace.name, self.trace.name[ids]))
        reply = what_if.in_words(self.profile.attribution, ids)
        if isinstance(subject, asked.SelectRow) and subject.table == "bottlenecks":
            reply.note += " A cure may change more than these."
        return reply

    def _tracks(self, first: int) -> list[Track]:
        item(self.tracks.shown, first, "offset")
        return self.tracks.describe(first, first + _TRACKS_PER_REPLY)

    def _viewport(self, request: asked.GetViewport) -> Tile:
        shown = self.tracks.shown
        from_ps, to_ps = _ps(request.from_us), _ps(request.to_us)
        wanted = list(zip(request.tracks, request.rows, strict=False))
        if from_ps > to_ps or any(row >= item(shown, i, "track").row_count for i, row in wanted):
            raise invalid("viewport")
        level = viewport.level_for(request.pixel_us * PS_PER_US)
        if request.mark is None:
            return viewport.tile(shown, wanted, from_ps, to_ps, level)
        return viewport.tile(shown, wanted, from_ps, to_ps, level, self._marked(request.mark).rows)

    def _marked(self, mark: asked.Mark) -> Marks:
        source: Matches | PagedTable | Array = self.highlighted
        row = -1
        if isinstance(mark, asked.SearchMark):
            source = self.search.find(mark.text)
        elif isinstance(mark, asked.RowMark):
            source, row = self.tables[mark.table], mark.row
        elif isinstance(mark, asked.PathMark):
            source = self.on_path
        # Read once: a request on another thread may replace it.
        known = self._marks
        if known is None or known[0] is not source or known[1] != row:
            if isinstance(source, Matches):
                marks = Marks(source.contains)
            else:
                ids = source.events(row) if isinstance(source, PagedTable) else source
                marks = Marks.of(ids, len(self.trace), isinstance(mark, asked.PathMark))
            known = self._marks = source, row, marks
        return known[2]

    def _select_event(self, event: int) -> Details:
        self._selection, self.selected = event, ints([event])
        code = (None, None) if self._is_preview else of_events.of_event(self.profile, event)
        instruction = graph.for_event(self.profile, event)
        return selection.event_details(self.tracks, event, instruction, code)

    def _area(self, request: asked.SelectArea) -> Area:
        chosen = [item(self.tracks.shown, i, "track") for i in request.tracks]
        bounds_ps = _ps(request.from_us), _ps(request.to_us)
        recorded = [each.recorded for each in chosen if each.recorded is not None]
        # Lines cover the same time as the events beside them, and are told apart from those.
        recorded = [
            each for each in recorded if self.trace.tracks[each].kind != "watch"
        ] or recorded
        hosts = {each.host for each in chosen if each.is_path}
        if recorded or not hosts:
            return Area(self.trace, recorded, *bounds_ps)
        of_hosts = [i for i, each in enumerate(self.trace.tracks) if each.host in hosts]
        return Area(self.trace, of_hosts, *bounds_ps, among=self.on_path)

    def _select_area(self, request: asked.SelectArea) -> AreaDetails:
        area = self._area(request)
        self.selected = area.ids
        self._selection = SelectedArea(request.tracks, (request.from_us, request.to_us))
        # A key is never used again, so nothing fetched for one area can pass for the next one's.
        key = f"area {next(self._area_numbers)}"
        self.tables.pop(self._area_tables.get(request.view, ""), None)
        self._area_tables[request.view] = key
        table = self.tables.add(key, area.table()).block()
        code = [] if self._is_preview else self._area_lines(request, area)
        return AreaDetails(len(area.ids), table, area.flame(), code, area.is_narrowed)

    def _area_lines(self, request: asked.SelectArea, area: Area) -> list[tuple[CodeLine, float]]:
        """Also those that its threads were on while nothing was traced."""
        chosen = [self.tracks.shown[i].recorded for i in request.tracks]
        tracks = self.profile.execution.lines.of_thread[[i for i in chosen if i is not None]]
        watched = Area(
            self.trace, tracks[tracks >= 0].tolist(), _ps(request.from_us), _ps(request.to_us)
        )
        others = excluding(area.ids, watched.ids)
        self_ps = appended(area.self_ps()[others], watched.self_ps()[watched.ids])
        return of_events.of_area(self.profile, appended(others, watched.ids), self_ps)

    def _find(self, request: asked.Search) -> Found:
        matches = self.search.find(request.text)
        if not len(matches):
            return Found(0)
        if request.event is None:
            event, time_ps = -1, _ps(request.time_us)
        else:
            event = self._event(request.event)
            time_ps = int(self.trace.start_ps[event])
        event, before = matches.after(time_ps, event, request.backward)
        return Found(len(matches), before + 1, event, matches.windows_us.get(event))


def _ps(time_us: float) -> int:
    return max(-MAX_TIME_PS, min(round(time_us * PS_PER_US), MAX_TIME_PS))
