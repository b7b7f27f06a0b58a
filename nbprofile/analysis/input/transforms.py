"""Which function, or which span, a DataLoader's workers spend their time in."""

from __future__ import annotations

import numpy as np

from ...attribution.code.ownership import CALLEE_SHARE, Culprit, Ownership
from ...frameworks import python
from ...trace.arrays import Array, groups, joined
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US, Trace
from .causes import LEAST_BLAME, Blame


def _untraced_ps(trace: Trace, ids: Array, fetch: Array) -> Array:
    """Tracing slows code by its number of calls, and would make the wrong transform look guilty."""
    queued_share = _arg_ps(trace, fetch, "queued_us") / np.maximum(trace.duration_ps[fetch], 1)
    running_ps = trace.duration_ps[ids] * (1 - np.minimum(queued_share, 1))
    result: Array = np.maximum(running_ps - _arg_ps(trace, ids, "tracer_us"), 0.1 * running_ps)
    return result


def _arg_ps(trace: Trace, ids: Array, key: str) -> Array:
    return np.nan_to_num(trace.arg(ids, key).floats()) * PS_PER_US


def guilty_function(trace: Trace, owners: Ownership, fetches: Array) -> Culprit | None:
    """A function of the user's or a library's transform, but not one that only calls another."""
    calls = owners.python
    inside = calls.event[trace.ancestor(calls.event, fetches) >= 0]
    is_transform = np.array([python.is_transform(each) for each in calls.functions], bool)
    ids = inside[np.isin(inside, owners.users) | is_transform[calls.function_of(inside)]]
    ids = ids[~calls.is_recursive(ids)]
    whole_ps = max(_untraced_ps(trace, fetches, fetches).sum(), 1)
    share = _untraced_ps(trace, ids, trace.ancestor(ids, fetches)) / whole_ps
    function = calls.function_of(ids)
    totals = np.bincount(function, share, 1)
    is_heavy = totals[function] >= LEAST_BLAME
    if not is_heavy.any():
        return None
    ids, share, function = ids[is_heavy], share[is_heavy], function[is_heavy]
    caller = trace.ancestor(ids, ids)
    in_others = np.bincount(calls.function_of(caller[caller >= 0]), share[caller >= 0], len(totals))
    own = np.where(totals >= LEAST_BLAME, totals - in_others, -1)
    # What calls many transforms keeps the sum of the lesser ones, so it needs a clear lead.
    chosen = np.argmax(own * np.where(in_others > 0, CALLEE_SHARE, 1))
    ids, share = ids[function == chosen], share[function == chosen]
    return Culprit(ids, int(ids[share.argmax()]), min(float(share.sum()), 1))


def longest_span(trace: Trace, fetches: Array) -> Blame | None:
    """The innermost span, or step of one, that takes most of the fetches' time."""
    spans, inside = trace.on_tracks(lambda track: track.kind == "async"), []
    for process, at in groups(trace.process_of(fetches)):
        own = spans[trace.process_of(spans) == process]
        during_ps = Intervals.of(trace, fetches[at]).within(trace.start_ps[own], trace.end_ps(own))
        inside.append(own[during_ps == trace.duration_ps[own]])
    ids = joined(inside)
    shares = np.bincount(trace.name[ids], trace.duration_ps[ids], 1) / max(
        trace.duration_ps[fetches].sum(), 1
    )
    name = np.where(shares > 0.5, shares, np.inf).argmin()
    return (
        Blame(trace.names[name], min(shares[name], 1), is_span=True) if shares[name] > 0.5 else None
    )
