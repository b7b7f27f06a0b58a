"""The blocks that tabs are made of, and the rows of tables."""

from __future__ import annotations

from .message import Float32, Float64, Int32, Message, Span, Uint8, Unit


class Instruction(Message):
    """An HLO instruction, with its line of Python where that is known."""

    module: str
    name: str
    source: str | None = None
    text: str | None = None


class CodeLine(Message):
    """A line of the user's code. Its text is blanked, and empty where it is not known."""

    host: int
    file: str
    number: int
    function: str
    text: str


class Go(Message):
    """Where a row, a bar or a node leads. With both, `event` is selected and `window` framed."""

    event: int | None = None
    window_us: Span | None = None
    why: str | None = None
    """Which of several events `event` is, where it is not simply the longest."""
    finding: int | None = None
    """The position in `run.findings` of the finding that leads here."""
    hosts: list[int] | None = None
    step: int | None = None
    """With one of `hosts`: the position among its steps of the one to open on."""
    instruction: Instruction | None = None
    hlo: int | None = None
    """An instruction of the module on show, by number."""
    line: CodeLine | None = None


class Advice(Message):
    text: str
    code: str
    link: str


Cell = str | float | bool | Advice | None


class Row(Message):
    row: int
    """Its position in the table before sorting and filtering."""
    cells: list[Cell]
    numbers: list[str]
    """How each cell that holds a number reads, and "" for the others."""
    go: Go | None = None
    has_no_events: bool = False
    """It leads nowhere and lights nothing, though other rows of its table do."""


class Page(Message):
    rows: list[Row]
    total: int
    is_partial: bool = False
    """A saved page had no room for some of the rows, or of the events that they add up."""


class Column(Message):
    key: str
    label: str
    unit: Unit


class _Block(Message, tag_field="type"):
    pass


class TableBlock(_Block, tag="table"):
    key: str
    title: str
    columns: list[Column]
    marks: bool
    """Whether a row has events to light up."""
    page_rows: int
    page: Page


class NoteBlock(_Block, tag="note"):
    text: str
    advice: Advice | None = None


class FiguresBlock(_Block, tag="figures"):
    values: list[tuple[str, str]]
    """A label and a value for each."""


class ChoiceBlock(_Block, tag="choice"):
    options: list[tuple[str, str]]
    """A label and a panel's key for each."""


class Series(Message):
    name: str
    values: Float32


class BarsBlock(_Block, tag="bars"):
    title: str
    unit: Unit
    labels: list[str]
    series: list[Series]
    go: list[Go | None]
    muted: Uint8 | None = None


class Share(Message):
    label: str
    share: float
    series: int
    """Picks its colour."""


class SharesBlock(_Block, tag="shares"):
    title: str
    parts: list[Share]


class AreaBlock(_Block, tag="area"):
    title: str
    unit: Unit
    x: Float64
    y: Float64
    event: Int32
    marks: list[tuple[str, float]]


class Split(Message):
    name: str
    series: list[Series]
    """From the bottom up. The first is what is left over."""


class LayersBlock(_Block, tag="layers"):
    """Bytes over time, stacked in one of several ways. A moment is a position in `time_us`."""

    title: str
    time_us: Float64
    reading: Int32
    """How many readings come before each moment."""
    is_even: bool
    """Whether to open with the readings evenly spaced, and not by time."""
    splits: list[Split]
    split: int
    """The one to open on."""
    marks: list[tuple[str, int]]
    """Labelled moments. It opens on the last."""
    panel: str
    """With a moment appended, the key of the panel that tells of it."""
    saved: Int32
    """The moments whose panels a saved page holds."""
    reserved: Float32 | None = None
    capacity: float | None = None


class ScatterPoint(Message):
    x: float
    y: float
    size: float
    label: str
    go: Go | None = None


class ScatterBlock(_Block, tag="scatter"):
    title: str
    axes: tuple[str, str]
    points: list[ScatterPoint]
    line: list[list[float]]


class FlameBlock(_Block, tag="flame"):
    title: str
    names: list[str]
    colour: Uint8
    parent: Int32
    total: Float64
    event: Int32
    unit: Unit = "us"
    left_out_us: float = 0
    """The time of the outermost nodes that were too small to send."""


class HeatMapBlock(_Block, tag="heat"):
    """The arrays have an entry for each cell, row by row. Those of a place are -1 without one."""

    title: str
    rows: list[str]
    columns: list[str]
    value_us: Float32
    most_us: float
    """The value of the darkest shade."""
    step: Float64
    position: Int32
    """Among the steps of the cell's own host, which may number them in another way."""
    from_us: Float64
    to_us: Float64
    event: Int32
    go: list[Go | None]
    """By row: the host to load for a cell without a place."""


class Tally(Message):
    """Sums over stretches of a history's rows. The arrays have an entry for each stretch."""

    row: Int32
    count: Int32
    first_step: Float64
    last_step: Float64
    from_us: Float64
    to_us: Float64
    total_us: Float64
    traced: Int32
    """How many of its rows are."""
    fold_rows: Int32
    """Over how many rows its lines are known only together."""
    pauses: list[Series]
    lines: list[Float32]
    """The microseconds of each of the block's lines."""


class HistoryBlock(_Block, tag="history"):
    """Some rows of a whole job's history, as bars. A row is a step, or else a slice of time."""

    host: int
    is_by_time: bool
    row_count: int
    """Of the whole history."""
    zero_us: float
    """When the job began, on the trace's clock."""
    bars: Tally
    slowest: Tally
    """The slowest row of each bar."""
    typical_us: Float32
    rss_bytes: Float32
    """The highest of each bar, or 0."""
    lines: list[CodeLine]
    callees: list[str]


class TreeNode(Message):
    label: str
    detail: str
    parent: int
    share: float
    guilty: bool
    go: Go | None = None


class TreeBlock(_Block, tag="tree"):
    title: str
    nodes: list[TreeNode]


Block = (
    TableBlock
    | NoteBlock
    | FiguresBlock
    | ChoiceBlock
    | BarsBlock
    | SharesBlock
    | AreaBlock
    | LayersBlock
    | ScatterBlock
    | FlameBlock
    | TreeBlock
    | HeatMapBlock
    | HistoryBlock
)
