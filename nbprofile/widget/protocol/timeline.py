"""What the kernel says about the timeline. Times count from the run's first event."""

from __future__ import annotations

from .blocks import CodeLine, FlameBlock, Instruction, TableBlock
from .message import Float32, Int32, Message, Span, Uint8, Uint16, Unit


class Track(Message):
    id: int
    """Unlike its position, this is the same in a run's preview and in what follows it."""
    host: str
    process: str
    name: str
    kind: str
    """One of the model's kinds of track, or "summary" or "counter"."""
    size: int
    """How many slices or samples it has, or 0 if that is not known yet."""
    row_count: int
    first_rows: list[int]
    """The rows that it opens on, ascending."""
    idle: bool
    unit: Unit | None = None
    is_path: bool = False
    """It is a host's critical path, which belongs to no process."""
    is_aside: bool = False
    """Other hosts were picked, so its own opens folded."""


class CounterReadings(Message):
    track: int
    range: Span
    readings: Float32
    """Four numbers for each bucket: its position, and its lowest, highest and last value."""


class Tile(Message):
    """Some rows' slices, at most one for each bucket. `left` and `right` count buckets."""

    from_us: float
    to_us: float
    bucket_us: float
    tracks: Int32
    rows: Int32
    sizes: Int32
    left: Float32
    right: Float32
    duration_us: Float32
    id: Int32
    count: Int32
    colour: Uint8
    name: Uint16
    names: list[str]
    counters: list[CounterReadings]


class Activity(Message):
    """The overview strip, as heights from 0 to 255."""

    busy: Uint8
    waiting: Uint8


class TimelineState(Message):
    span_us: float
    window_us: Span
    track_count: int
    tracks: list[Track]
    tiles: list[Tile]
    activity: Activity


class Place(Message):
    """Where an event is drawn, and its label."""

    event: int
    name: str
    track: int
    row: int
    start_us: float
    duration_us: float


class Details(Message):
    place: Place
    name: str
    category: str
    self_us: float
    args: list[tuple[str, str]]
    parent: Place | None = None
    instruction: Instruction | None = None
    line: CodeLine | None = None
    written: CodeLine | None = None
    """Where that is another: the line of a backward op's forward op, or of a compiled op."""


class Link(Message):
    place: Place
    kind: str
    incoming: bool


class AreaDetails(Message):
    count: int
    table: TableBlock
    flame: FlameBlock
    lines: list[tuple[CodeLine, float]]
    """The leading ones, each with its microseconds in the area."""
    is_on_path: bool = False
    """It lies over critical paths alone, and holds the events that are on them."""


class SelectedArea(Message):
    tracks: list[int]
    span_us: Span


class Explored(Message):
    """What `window` and `selection` give in Python, for a new view to take up."""

    window_us: Span
    event: int | None = None
    area: SelectedArea | None = None


class Forecast(Message):
    count: int
    outcomes: list[tuple[str, str]]
    """How long the events would take, and what that would gain."""
    note: str


class Step(Message):
    """A step, as a search finds it: by its number, through the event that marks it."""

    number: int
    event: int
    window_us: Span


class Found(Message):
    count: int
    position: int | None = None
    event: int | None = None
    window_us: Span | None = None
    """The bounds of the step, when the match is one."""
    is_partial: bool = False
    """A saved page had no room for some events, which may match too."""
