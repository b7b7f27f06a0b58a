"""A comparison as its displays take it."""

from __future__ import annotations

from typing import NamedTuple

from ...analysis.compare.outcome import Outcome
from ...profile import Profile


class Compared(NamedTuple):
    outcome: Outcome
    profiles: tuple[Profile, Profile]
    """Of each side, the rerun of median speed, whose names and events are shown."""
