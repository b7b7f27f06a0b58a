"""What a saved page holds in place of a kernel.

Whatever takes judgement is worked out here and embedded: which events a row stands for, how a
column sorts, which text a filter or a search looks in. The page only looks things up and adds up.
"""

from __future__ import annotations

from typing import Any

from .blocks import Block, CodeLine, Instruction, Row, TableBlock
from .message import Float64, Int32, Message, Span, Uint8
from .opening import RunOpening
from .timeline import Step, Track


class SavedSlices(Message):
    """Every row's slices, row after row, in time order."""

    sizes: Int32
    """How many each row has."""
    id: Int32
    path_event: Int32
    """The event that a slice of a critical path stands for, if the page holds it; otherwise -1."""
    count: Int32
    start_ps: Float64
    duration_ps: Float64
    label: Int32
    labels: list[str]
    colours: Uint8


class SavedCounter(Message):
    track: int
    range: Span
    time_ps: Float64
    value: Float64


class SavedArgument(Message):
    key: str
    entries: Int32
    """Ascending positions in the saved events."""
    code: Int32
    """For each entry, a position in the three lists below."""
    texts: list[str]
    uncut: list[str]
    """What a search looks in, where that is more than the text; otherwise ""."""
    is_number: Uint8


class SavedEvents(Message):
    """By ascending id."""

    id: Int32
    name: Int32
    names: list[str]
    name_cells: list[str]
    """For each name, what a table shows, where that is less than the name; otherwise ""."""
    name_ranks: Int32
    search_texts: list[str]
    """For each name, what a search looks in."""
    category: Int32
    categories: list[str]
    self_ps: Float64
    parent: Int32
    instruction: Int32
    """A position in `instructions`, or -1."""
    instructions: list[Instruction]
    line: Int32
    written: Int32
    """This and `line` are positions in `lines`, or -1."""
    lines: list[CodeLine]
    args: list[SavedArgument]


class SavedLinks(Message):
    kind: str
    source: Int32
    target: Int32


class SavedTable(Message):
    columns: list[str]
    rows: list[Row]
    uncut: list[Row]
    """Those of the rows that differ when long texts are left whole."""
    filter_texts: list[str]
    ranks: list[Float64]
    """For each column, what its rows sort by. A negative rank sorts last, in both directions."""
    event_gaps: list[Int32]
    """For each row, the differences between its events' ascending ids, which compress well."""
    is_partial: bool


class Saved(Message):
    opening: RunOpening
    is_partial: bool
    """Only the longest event of each stretch of time is held."""
    tracks: list[Track]
    slices: SavedSlices
    counters: list[SavedCounter]
    events: SavedEvents
    links: list[SavedLinks]
    steps: list[Step]
    lines_track: Int32
    """For each track, that of the lines that its thread ran, or -1."""
    on_path: Uint8
    """For each of the events, whether it stays lit when all else is dimmed for the path."""
    panels: dict[str, list[Block]]
    tables: dict[str, SavedTable]
    area_table: TableBlock
    """The table of an area that holds nothing."""
    replies: list[tuple[Any, Any]]
    """Requests that were answered beforehand, each with its reply."""
