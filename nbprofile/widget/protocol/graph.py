"""What the Graph tab asks to see, and what it gets. Instructions go by number."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec

from .message import Index, Message, Text

_Numbers = Annotated[list[Index], msgspec.Meta(max_length=2000)]


class GraphView(Message):
    """What to draw. With none of the first four, the kernel chooses."""

    between: tuple[Index, Index] | None = None
    around: Index | None = None
    beside: Index | None = None
    """The whole computation that holds this instruction."""
    name: Text | None = None
    radius: Annotated[int, msgspec.Meta(ge=0, lt=100)] = 2
    limit: Index | None = None
    boundary: _Numbers | None = None
    expanded: _Numbers | None = None
    collapsed: _Numbers | None = None
    all: bool = False
    color: Text = "kind"
    config: bool = False


ReportKind = Literal["instructions", "lines", "memory"]


class Modules(Message):
    modules: list[tuple[str, float]]
    """Each one's name and time."""
    problems: list[str]


class Named(Message):
    id: int
    name: str


class Shape(Message):
    tag: str
    attributes: dict[str, str]
    text: str


class ShapeGroup(Message):
    id: str
    """n, c or e, for a node, cluster or edge, then a position in `parts` or `edges`."""
    shapes: list[Shape]


class Part(Named):
    open: bool | None
    """None for an instruction with nothing inside."""


class Picture(Message):
    title: str
    notes: list[str]
    legend: list[tuple[str, str]]
    """What each fill means, and the fill."""
    groups: list[ShapeGroup]
    parts: list[Part]
    edges: list[tuple[list[int], list[int]]]
    marked: list[int]
    focus: int | None
    radius: int
    root: int


class FilePiece(Message):
    text: str
    next: int | None


class InstructionEvents(Message):
    count: int
    longest: int
    table: str


class Facts(Named):
    heading: str
    facts: list[tuple[str, str]]
    links: list[tuple[str, list[Named], int]]
    """For each kind of neighbour: its label, the first few, and how many there are."""
    stack: list[tuple[str, str]]
    """Each frame's place and line of code."""
    config: str
    source: str | None = None
    text: str | None = None
    slices: InstructionEvents | None = None


class Match(Named):
    hint: str


class Matches(Message):
    matches: list[Match]
    total: int
