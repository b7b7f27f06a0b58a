"""Tracks that the timeline shows but the profile does not record: steps, modules and scopes."""

from __future__ import annotations

from dataclasses import dataclass

from ..trace.arrays import Array


@dataclass(frozen=True, eq=False)
class Derived:
    """Slices in time order. Those on one lane do not overlap."""

    host: str
    process: str
    name: str
    start_ps: Array
    duration_ps: Array
    lane: Array
    label: Array
    labels: list[str]
    is_folded: bool = False
