"""What the page may ask. Each request names its reply's type, and its tag is the page's `op`."""

from __future__ import annotations

from typing import Annotated, Any, Generic, TypeVar

import msgspec

from .blocks import Block, HistoryBlock, Page
from .graph import Facts, FilePiece, GraphView, Matches, Modules, Picture, ReportKind
from .message import Index, Message, Text, Time, invalid
from .opening import ComparisonOpening, Located
from .source import Listing
from .timeline import AreaDetails, Details, Explored, Forecast, Found, Link, Place, Tile, Track

_Reply = TypeVar("_Reply")
_Rows = Annotated[list[Index], msgspec.Meta(max_length=600)]


class _Mark(Message, tag_field="by"):
    pass


class SearchMark(_Mark, tag="search"):
    text: Text


class RowMark(_Mark, tag="row"):
    table: Text
    row: Index


class PythonMark(_Mark, tag="python"):
    turn: Index


class PathMark(_Mark, tag="path"):
    pass


Mark = SearchMark | RowMark | PythonMark | PathMark


class Request(Message, Generic[_Reply], tag_field="op", kw_only=True):
    side: Index | None = None
    """In a comparison, which run is meant."""
    turn: Index | None = None
    """That of the opening on the page, which may since have been replaced."""


class Open(Request[None], tag="open"):
    """Show another of the runs or hosts on offer. They go by position, never by path."""

    run: Index
    hosts: list[Index] | None = None
    step: Index | None = None
    """The position, among the first host's steps, of one to open on."""


class GetTracks(Request[list[Track]], tag="tracks"):
    offset: Index


class GetViewport(Request[Tile], tag="viewport"):
    from_us: Time
    to_us: Time
    pixel_us: Time
    tracks: _Rows
    rows: _Rows
    mark: Mark | None = None
    """Asks for the marked events alone."""


class SetWindow(Request[None], tag="window"):
    from_us: Time
    to_us: Time


class SelectEvent(Request[Details], tag="selectEvent"):
    event: Index


class SelectArea(Request[AreaDetails], tag="selectArea"):
    tracks: list[Index]
    from_us: Time
    to_us: Time
    view: Text = ""
    """Each view of a widget keeps the table of its own last area."""


class Deselect(Request[None], tag="deselect"):
    pass


class GetExplored(Request[Explored], tag="explored"):
    pass


class GetExpression(Request[str], tag="expression"):
    """Python that gives the rows of a selection."""

    selection: SelectEvent | SelectArea


class GetPathEvent(Request[int], tag="pathEvent"):
    """The event that a slice of a critical path stands for, or -1."""

    track: Index
    slice: Index


class SelectRow(Message, tag_field="op", tag="selectRow"):
    table: Text
    row: Index


class SelectLine(Message, tag_field="op", tag="selectLine"):
    host: Index
    row: Index


class GetForecast(Request[Forecast], tag="whatIf"):
    subject: SelectEvent | SelectArea | SelectRow | SelectLine | None = None
    by_name: bool = False
    """Takes in every event that shares a name with the subject."""
    finding: Index | None = None
    """A position in `run.findings`. Its cure is replayed, in place of any subject."""


class GetWorkFacts(Request[list[tuple[str, str]]], tag="workFacts"):
    """A kernel's op, inputs and module, which take longer than its own details."""

    event: Index


class GetPlace(Request[Place], tag="place"):
    """Where an event is drawn, without selecting it."""

    event: Index


class GetLinks(Request[list[Link]], tag="links"):
    event: Index


class Search(Request[Found], tag="search"):
    """The match after `event` or, without one, after `time_us`."""

    text: Text
    time_us: Time = 0
    event: Index | None = None
    backward: bool = False


class GetListing(Request[Listing], tag="listing"):
    host: Index


class GetSourceText(Request[list[str]], tag="sourceText"):
    """No lines, unless the file is at hand and agrees with what was recorded."""

    host: Index
    file: Text


class GetLineDetails(Request[list[Block]], tag="lineDetails"):
    host: Index
    row: Index


class GetHistory(Request[HistoryBlock], tag="history"):
    """A closer view, of some of its rows."""

    host: Index
    first: Index
    stop: Index


class GetPanel(Request[list[Block]], tag="panel"):
    key: Text


class GetPage(Request[Page], tag="table"):
    table: Text
    limit: Annotated[int, msgspec.Meta(ge=0, le=5000)]
    offset: Index = 0
    sort: Text = ""
    descending: bool = False
    filter: Text = ""
    whole: bool = False
    """Leaves long texts uncut, for saving. A page may then hold fewer rows."""


class Locate(Request[Located | None], tag="locate"):
    """In a comparison: the longest of a row's events in a step that has them."""

    table: Text
    row: Index


class CompareWithLast(Request[ComparisonOpening], tag="compareWithLast"):
    """With the run that the cell made before. Requests that have a `side` are then about that."""


class GetModules(Request[Modules], tag="modules"):
    pass


class DrawGraph(Request[Picture], tag="drawGraph"):
    module: Text
    view: GraphView


class SaveGraph(Request[FilePiece], tag="saveGraph"):
    module: Text
    view: GraphView
    dot: bool
    offset: Index


class GetInstruction(Request[Facts], tag="instruction"):
    module: Text
    instruction: Index


class FindInstruction(Request[Matches], tag="findInstruction"):
    module: Text
    text: Text


class GetReport(Request[list[Block]], tag="report"):
    module: Text
    report: ReportKind


BY_OP: dict[Any, type[Request[Any]]] = {
    each.__struct_config__.tag: each for each in Request.__subclasses__()
}


def parse(content: Any) -> Request[Any]:
    op = content.get("op") if isinstance(content, dict) else None
    if not isinstance(op, str) or op not in BY_OP:
        raise invalid("operation")
    try:
        return msgspec.convert(content, BY_OP[op])
    except msgspec.ValidationError as error:
        raise invalid(f"request ({error})") from None
