"""Stalls, counted over the whole block. The trace may have one too many of them, or none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....attribution.activities import Activities
from ....attribution.ledger import Forecast
from ....attribution.over_time.stalls import Stall
from ....attribution.recurrence import Recurrence
from ....execution.graph.replay import Change
from ....trace.arrays import Array, joined
from ....trace.intervals import Intervals
from ...claim import Claim, Outside, Sight
from ...thresholds import WORTH_CURING


def find(hosts: list[Activities], host: int, taken: Change) -> Iterator[Claim[Stall]]:
    """Those that no finding in the traced steps stands for, and no other rank's stall."""
    activities, claimed = hosts[host], taken.time_on(host)
    loop, block = activities.loop, activities.block
    for stall in activities.stalls if block else ():
        assert block is not None
        if stall.is_wait and _explained_share(block.history.number[stall.rows], hosts) > 0.5:
            continue
        ids = block.runs_of(stall.source)
        ids = ids[block.history.steps[stall.rows].at(loop.trace.start_ps[ids]) >= 0]
        own, outside = Intervals.of(loop.trace, ids), Outside.saving(stall.share)
        if outside.speedup >= WORTH_CURING and 2 * (own & claimed).total_ps <= own.total_ps:
            sight = Sight(loop.longest(ids) if len(ids) else -1, ids)
            cure = Change({loop.host: own})
            yield Claim(stall, sight, stall.source, cure, key=str(stall.source), outside=outside)


def _explained_share(numbers: Array, hosts: list[Activities]) -> float:
    """Of some steps: those in which a host stalls for a reason of its own, or has just done so."""
    own = joined(
        [
            e.block.history.number[s.rows]
            for e in hosts
            if e.block
            for s in e.stalls
            if not s.is_wait
        ]
    )
    return float(np.isin(numbers, [own, own + 1]).mean())


def recounted(activities: Activities, claim: Claim[object]) -> Claim[object] | None:
    """A claim on some of the traced steps, at the rate at which the block has such steps.

    None if it is then too small to tell, or is better told as that stall.
    """
    loop, block = activities.loop, activities.block
    if claim.outside or block is None or not activities.stalls:
        return claim
    traced = loop.recurrence(claim.cure.time_on(loop.host))
    if not (len(traced.struck) and traced.is_occasional):
        return claim
    rows = block.history.steps.at(loop.steps[traced.struck].middle_ps)
    stall = max(activities.stalls, key=lambda each: np.isin(rows, each.rows).sum())
    if stall.is_wait or 2 * np.isin(rows, stall.rows).sum() < len(rows):
        return claim
    # No sample hit it in the trace, but the history has its line.
    if not claim.source.file:
        return None
    # The same steps may stall for another reason too.
    part = min(traced.each_ps / stall.recurrence.each_ps, 1)
    outside = Outside.saving(part * stall.share)
    recurrence = Recurrence((part * stall.recurrence.by_step_ps).astype(np.int64))
    is_enough = outside.speedup >= min(claim.least_speedup, WORTH_CURING)
    return replace(claim, outside=outside, recurrence=recurrence) if is_enough else None


def diluted(activities: Activities, forecast: Forecast) -> Forecast:
    """A gain in the traced steps, over a block that has more stalls than they do."""
    loop, block, stalls = activities.loop, activities.block, activities.stalls
    if block is None or not stalls:
        return forecast
    is_counted = loop.steps.at(block.history.steps[block.rows].middle_ps) >= 0
    traced_ps = sum(each.recurrence.by_step_ps[is_counted].sum() for each in stalls)
    rest = max(1 - sum(each.share for each in stalls), 0)
    traced_rest = 1 - traced_ps / max(loop.steps.total_ps, 1)
    if rest >= traced_rest:
        return forecast
    saved_share = (1 - 1 / forecast.speedup) * rest / traced_rest
    return forecast._replace(speedup=float(1 / (1 - saved_share)))
