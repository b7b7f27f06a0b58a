"""The Source tab."""

from __future__ import annotations

from typing import Literal

from .blocks import CodeLine
from .message import Message


class TimedLine(Message):
    line: CodeLine
    where: Literal["loop", "elsewhere", "compiled", "outside"]
    figure: str
    """Its share of the step or, off the critical path, its time."""
    share: float
    """How much of its meter is full."""
    event: int
    """Its longest, or -1 if it ran only outside the trace."""
    total_share: float = 0
    """With the lines that it calls."""
    job_share: float = 0
    """Of the whole block, where that is far more than of the traced steps."""
    callee: str = ""
    work: str = ""


class Listing(Message):
    """A host's lines that took time, in the order of the rows of `table`."""

    host: int
    hosts: list[tuple[int, str]]
    """All on show that have lines."""
    table: str
    lines: list[TimedLine]
    findings: list[tuple[CodeLine, str]]
    """Each with what was found there."""
    whole: str
    """What the shares are of."""
    remark: str
