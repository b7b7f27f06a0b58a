"""The steps wait for their batches."""

from __future__ import annotations

from collections.abc import Iterator

from ...analysis.input.causes import BOUND_SHARE, HostInput, worst
from ...attribution.code import source_code
from ...attribution.code.ownership import Ownership
from ...attribution.code.source_code import Source
from ...execution.graph.replay import Change
from ..claim import Claim, Outside, Sight


def find(inputs: list[HostInput], owners: Ownership, host: int) -> Iterator[Claim[HostInput]]:
    found = worst([each for each in inputs if each.host == host])
    if found is None or not found.is_bound:
        return
    cause = found.causes[0]
    yield Claim(
        found,
        Sight(cause.event, cause.events),
        source_of(found, owners),
        cause.cure,
        rows=Change({host: found.fetches.waiting}),
        # A second stage may be nearly as slow, so it stands by its share whatever it gains.
        least_speedup=1,
        least_share=BOUND_SHARE,
        outside=Outside(cause.share, cause.speedup) if cause.is_coming else None,
    )


def source_of(found: HostInput, owners: Ownership) -> Source:
    """The code that makes the batches or, if that is a library's, the line that asks for them."""
    blame = found.causes[0].blame
    if blame and blame.call >= 0:
        source = source_code.locate(owners.python.function(blame.call))
        # In a worker, a tracer also knows the class of a transform.
        is_same = blame.name.endswith(f".{source.function}")
        return source._replace(function=blame.name) if is_same else source
    return owners.holding(found.host, found.fetches.waiting)
