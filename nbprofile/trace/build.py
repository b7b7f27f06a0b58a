"""From the columns that a reader decoded, in any order, to a nested `Trace`."""

from __future__ import annotations

from collections import Counter as Tally
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..errors import ProfileError
from . import limits, nesting
from .args import ArgDecoder, Args
from .arrays import Array, appended, run_starts
from .model import MAX_TIME_PS, Trace, Track
from .notices import Notices
from .parallel import threaded

# Work on about this many events at once, so that it stays in cache.
_BATCH_EVENTS = 60_000


@dataclass
class Recorded:
    """What a reader hands over. `build` takes the columns and reorders them in place."""

    tracks: list[Track]
    names: list[str]
    categories: list[str]
    track: Array
    name: Array
    category: Array
    start_ps: Array
    duration_ps: Array
    origin_ps: int
    """The time on the recording's clock at which `start_ps` is 0."""
    args: ArgDecoder
    notices: Notices
    labels: list[str] | None = None
    is_leaf: Array | None = None
    """Events that are nobody's parent, as kernels are, however they overlap."""
    family: Array | None = None
    """Events nest only within one family. 0 is the track's ordinary stack."""


def build(recorded: Recorded, are_expected: Callable[[Trace, Array, Array], Array]) -> Trace:
    """Order and nest the events. Every track must hold at least one.

    `are_expected` says which of the pairs that overlap without nesting are no fault.
    """
    limits.check("track count", len(recorded.tracks), limits.MAX_TRACKS)
    size = len(recorded.start_ps)
    first_ps = int(recorded.start_ps.min()) if size else 0
    _check_times(recorded, first_ps)
    recorded.start_ps -= first_ps

    rows = np.arange(size, dtype=np.int32)
    columns = [rows, recorded.name, recorded.category, recorded.start_ps, recorded.duration_ps]
    columns += [column for column in (recorded.is_leaf, recorded.family) if column is not None]
    if (recorded.track[1:] < recorded.track[:-1]).any():
        _reorder([recorded.track, *columns], np.argsort(recorded.track, kind="stable"))
    trace = Trace(
        tracks=recorded.tracks,
        names=recorded.names,
        labels=recorded.labels or recorded.names,
        categories=recorded.categories,
        track=recorded.track,
        name=recorded.name,
        category=recorded.category,
        start_ps=recorded.start_ps,
        duration_ps=recorded.duration_ps,
        self_ps=np.empty(size, np.int64),
        depth=np.empty(size, np.int32),
        parent=np.empty(size, np.int32),
        origin_ps=recorded.origin_ps + first_ps,
        args=Args([(recorded.args, rows)]),
        notices=recorded.notices,
    )

    def finish(part: slice) -> list[tuple[set[int], Array]]:
        order = _time_order(trace.track[part], trace.start_ps[part], trace.duration_ps[part])
        if order is not None:
            _reorder([column[part] for column in columns], order)
        return [_nest(trace, recorded, each) for each in _batches(_lulls(trace, part))]

    for crossed_tracks, overlapping in chain(*threaded(finish, _batches(trace.track_bounds))):
        trace.crossed_tracks |= crossed_tracks
        if overlapping.size:
            trace.notices.add(
                "partial_overlap",
                int((~are_expected(trace, *overlapping)).sum()),
                "Events overlap an earlier one on their track without nesting in it. All are "
                "kept, and drawn on rows of their own.",
            )
    limits.check("nesting depth", int(trace.depth.max(initial=0)), limits.MAX_DEPTH)
    return trace


def _check_times(recorded: Recorded, first_ps: int) -> None:
    negative = recorded.duration_ps < 0
    recorded.duration_ps[negative] = 0
    recorded.notices.add(
        "negative_duration",
        int(negative.sum()),
        "Events have a negative duration. They are kept, with a duration of 0.",
    )
    last_ps = int(recorded.start_ps.max(initial=first_ps))
    if max(last_ps - first_ps, int(recorded.duration_ps.max(initial=0))) > MAX_TIME_PS:
        raise ProfileError(
            "its events span more than 26 days, so its times are corrupt or in the wrong unit. "
            "Record it again."
        )


def _batches(bounds: Array) -> Iterator[slice]:
    """From one of the ascending bounds to the last that a batch reaches, or else to the next."""
    at = 0
    while at < len(bounds) - 1:
        reached = max(at + 1, int(bounds.searchsorted(bounds[at] + _BATCH_EVENTS, "right")) - 1)
        yield slice(int(bounds[at]), int(bounds[reached]))
        at = reached


def _lulls(trace: Trace, part: slice) -> Array:
    """The part's own bounds and, between them, the events that start after all before them end."""
    start_ps = trace.start_ps[part]
    reach_ps = start_ps + trace.duration_ps[part]
    np.maximum.accumulate(reach_ps, out=reach_ps)
    return part.start + np.flatnonzero(np.r_[True, start_ps[1:] > reach_ps[:-1], True])


def _reorder(columns: list[Array], order: Array) -> None:
    for column in columns:
        column[:] = column.take(order)


def _time_order(track: Array, start_ps: Array, duration_ps: Array) -> Array | None:
    """By start, longer first, within each track; None if the events already stand so."""
    step = np.diff(start_ps)
    wrong = (step < 0) | ((step == 0) & (duration_ps[1:] > duration_ps[:-1]))
    if not (wrong & (track[1:] == track[:-1])).any():
        return None
    order = np.argsort(start_ps, kind="stable")
    if track[0] != track[-1]:
        order = order[np.argsort(track[order], kind="stable")]
    # Equal starts are few, so sorting only those by duration beats a sort on three keys.
    first = run_starts(track, start_ps[order])
    tied = np.flatnonzero(~(first & appended(first[1:], True)))
    order[tied] = order[tied][np.lexsort((-duration_ps[order[tied]], np.cumsum(first[tied])))]
    return order


def _nest(trace: Trace, recorded: Recorded, part: slice) -> tuple[set[int], Array]:
    """Fill in parent, depth and self time. Returns the crossed tracks and overlapping pairs."""
    track, start_ps, duration_ps = trace.track[part], trace.start_ps[part], trace.duration_ps[part]
    end_ps = start_ps + duration_ps
    can_hold = duration_ps > 0
    irregular = np.zeros(len(track), bool)
    if recorded.is_leaf is not None:
        can_hold &= ~recorded.is_leaf[part]
        irregular |= recorded.is_leaf[part]
    family = None if recorded.family is None else recorded.family[part]
    if family is None or not family.any():
        parent = nesting.parents(track, end_ps, can_hold)
    else:
        irregular |= family != 0
        order = np.lexsort((family, track))
        group = np.cumsum(run_starts(track[order], family[order]))
        parent = np.empty(len(order), np.int32)
        parent[order] = appended(order, -1)[nesting.parents(group, end_ps[order], can_hold[order])]
    trace.depth[part] = nesting.depths(parent)
    trace.self_ps[part], overlapping = nesting.self_times(track, start_ps, duration_ps, parent)
    trace.parent[part] = np.where(parent >= 0, parent + part.start, -1)
    irregular[overlapping[1]] = True
    if family is not None:
        # Async spans overlap everything by design.
        overlapping = overlapping[:, ~family[overlapping].any(axis=0)]
    return set(np.unique(track[irregular]).tolist()), overlapping + part.start


def tell_apart(
    names: Sequence[str], scopes: Sequence[Hashable], ids: Sequence[object]
) -> list[str]:
    """Append its id to each name that occurs more than once within its scope."""
    uses = Tally(zip(scopes, names, strict=True))
    return [
        f"{name} ({id_})" if uses[scope, name] > 1 else name
        for name, scope, id_ in zip(names, scopes, ids, strict=True)
    ]
