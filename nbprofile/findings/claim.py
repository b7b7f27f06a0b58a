"""What a rule returns, and what the engine makes of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

from ..attribution.code.source_code import Source
from ..attribution.recurrence import Recurrence
from ..execution.graph.replay import Change
from ..trace.arrays import Array
from .thresholds import WORTH_CURING

Evidence = TypeVar("Evidence", covariant=True)


class Urgency(IntEnum):
    """What ends the job outranks any gain in speed."""

    none = 0
    will_end = 1
    caused_the_end = 2
    ended = 3


class Sight(NamedTuple):
    """What shows a finding on the timeline."""

    event: int
    events: Array
    window_ps: tuple[int, int] | None = None
    """Where that is a gap, and no event."""


class Outside(NamedTuple):
    """The figures of what is not in the ledger: what happens once, or has yet to happen."""

    share: float
    speedup: float = 1.0
    is_one_off: bool = False

    @classmethod
    def saving(cls, share: float) -> Outside:
        """For time that was measured in steps that were not traced."""
        return cls(share, 1 / (1 - min(share, 0.999)))


@dataclass(frozen=True, eq=False)
class Claim(Generic[Evidence]):
    evidence: Evidence
    sight: Sight
    source: Source = field(default_factory=Source)
    cure: Change = field(default_factory=Change)
    rows: Change | None = None
    """The part of the ledger that it claims, where that is not just what the cure changes."""
    least_speedup: float = WORTH_CURING
    least_share: float = 0
    key: str = ""
    """Tells apart claims of one rule. Those that share it on several hosts are one finding."""
    outside: Outside | None = None
    urgency: Urgency = Urgency.none
    recurrence: Recurrence | None = None
    """Over the whole block, where that is known better than from the traced steps."""
    is_wait: bool = False
    """Its line may only be waiting for another host, whose claim then speaks for both."""


@dataclass(frozen=True, eq=False)
class Finding(Generic[Evidence]):
    kind: str
    claim: Claim[Evidence]
    hosts: tuple[int, ...]
    """Those that have it. The first has it worst, and the figures are its own."""
    share: float
    speedup: float
    later_speedup: float | None = None
    """What it would gain once the first finding is cured, where it gains too little before."""

    @property
    def host(self) -> int:
        return self.hosts[0]

    @property
    def is_one_off(self) -> bool:
        return self.claim.outside is not None and self.claim.outside.is_one_off
