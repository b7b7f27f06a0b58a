"""What a job is: a training loop that can be built with its planted cause or without it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

STEPS = 12

# Trains for STEPS steps, and gives the seconds that they took, without the framework's start-up.
Loop = Callable[[], float]


@dataclass(frozen=True)
class Cause:
    kind: Literal["host", "input", "compilation", "synchronisation"]
    function: str


@dataclass(frozen=True)
class Job:
    """`build(cured)` removes `cause` and leaves `second`, which is the smaller of the two."""

    build: Callable[[bool], Loop]
    cause: Cause | None = None
    second: Cause | None = None
    is_cpu_busy: bool = False
