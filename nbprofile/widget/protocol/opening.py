"""The widgets' state: the first screen, and what Python has asked them to show."""

from __future__ import annotations

from .blocks import Go, TableBlock
from .message import Float64, Message, Span, Tone
from .source import Listing
from .timeline import Place, TimelineState


class Headline(Message):
    text: str
    more: str
    tone: Tone
    go: Go | None = None
    """To the finding that it states."""


class SinceLast(Message):
    """How a cell's run compares with the one that it made before."""

    text: str
    tone: Tone


class RunOpening(Message, tag_field="view", tag="run"):
    """A part that failed in the kernel is absent, and explained in `errors`."""

    errors: list[str]
    runs: list[str]
    run: int
    hosts: list[tuple[str, bool]]
    """Each one's name, and whether it is on show."""
    tabs: list[tuple[str, str]]
    """Each one's key and label."""
    dock: list[TableBlock]
    headline: Headline | None = None
    timeline: TimelineState | None = None
    source: Listing | None = None
    """Absent also where it takes long, and has to be asked for."""
    source_host: int = 0
    tab: str | None = None
    height: int | None = None
    is_preview: bool = False
    """Only the timeline is there yet. Another opening will follow with the findings."""
    turn: int = 0
    """Counts the runs and hosts that the widget has shown before."""
    since_last: SinceLast | None = None


class ShownStep(Message):
    start_us: float
    duration_us: float
    number: int | None
    """Without one, the step is the whole recording."""


class Located(Message):
    place: Place
    step: ShownStep


class Side(Message):
    label: str
    name: str
    extent: str
    """How many steps and runs, in words."""
    mean_us: float
    runs: list[Float64]
    """The step times of each rerun, ascending."""
    step: ShownStep
    """The typical one."""
    timeline: TimelineState


class ComparisonOpening(Message, tag_field="view", tag="comparison"):
    summary: str
    tone: Tone
    ratio: tuple[str, str]
    """The value and its interval."""
    notes: list[str]
    sides: list[Side]
    tables: list[TableBlock]
    """Each has a name first and, but for the settings, a change last, with the largest on top."""
    tab: str | None


class Zoom(Message):
    turn: int
    """Counts the calls, so that the state changes even when the window is the same."""
    window_us: Span


class Highlight(Message):
    turn: int
    count: int | None
    """None clears the highlight."""
