"""The device waits while the driver allocates or frees its memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...attribution.activities import Activities
from ...attribution.code import source_code
from ...attribution.ledger import Ledger
from ...execution.graph import changes
from ...execution.graph.replay import Change
from ...trace.intervals import Intervals
from ..claim import Claim, Sight


class Allocations(NamedTuple):
    calls: int


def find(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[Allocations]]:
    loop, calls = activities.loop, activities.slow_calls.allocations
    if len(calls):
        event = loop.longest(calls)
        source = loop.owners.source(event, source_code.calls("empty_cache"))
        cure = changes.of_loop(loop.execution.graph, loop.host, Intervals.of(loop.trace, calls))
        yield Claim(Allocations(len(calls)), Sight(event, calls), source, cure)
