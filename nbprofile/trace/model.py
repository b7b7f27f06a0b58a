"""A trace: events as columns, on tracks, in integer picoseconds."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .args import Args, Column
from .arrays import (
    Array,
    Interner,
    blocks,
    groups,
    ints,
    is_among,
    looked_up,
    nearest_marked,
    ranges,
)
from .notices import Notices

PS_PER_US = 1_000_000
# Times stay below this, about 26 days, so that adding two of them cannot overflow int64.
MAX_TIME_PS = 2**61

# A thread runs on a CPU, a stream holds a GPU's kernels and copies, a device track is any other
# line of an accelerator, an async track gathers spans that belong to no one thread, a memory
# track holds what a memory snapshot recorded, and a watch track a thread's lines or pauses.
TrackKind = Literal["thread", "stream", "device", "async", "memory", "watch"]


@dataclass(frozen=True)
class Track:
    host: str
    process: str
    name: str
    kind: TrackKind = "thread"


@dataclass(frozen=True)
class Counter:
    """The samples of one named series, in time order."""

    host: str
    process: str
    name: str
    time_ps: Array
    value: Array

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(self.value.min()), float(self.value.max())


@dataclass(frozen=True)
class Links:
    """Links of one kind between events, by event id."""

    kind: str
    source: Array
    target: Array


@dataclass(eq=False)
class Trace:
    """Events are ordered by track, then start, longer first; an event's position is its id.

    So a track's events are contiguous, and so are a host's, and a parent precedes its children.
    Everything that computes knows a host by its position in `hosts`, and a process or a device by
    its number in `track_process`. Their names are for tracks, frames and sentences.
    """

    tracks: list[Track]
    names: list[str]
    labels: list[str]
    """What the timeline writes for each of `names`."""
    categories: list[str]

    track: Array
    name: Array
    category: Array
    start_ps: Array
    """Counted from the first event."""
    duration_ps: Array
    self_ps: Array
    depth: Array
    parent: Array

    origin_ps: int
    """The first event's time on the recording's clock: since the epoch, where that is known."""
    args: Args
    crossed_tracks: set[int] = field(default_factory=set)
    """Tracks on which events overlap without nesting, so that depth alone cannot lay them out."""
    counters: list[Counter] = field(default_factory=list)
    links: list[Links] = field(default_factory=list)
    """The links that the file states outright. More follow from arguments."""
    properties: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    """What the file says of each (host, process), such as a device's peak rates."""
    programs: dict[str, bytes] = field(default_factory=dict)
    """Serialized HLO protos, by module name."""
    windows: dict[str, Array] = field(default_factory=dict)
    """For a host that was recorded in several stretches: each one's start and end, as rows."""
    notices: Notices = field(default_factory=Notices)

    def __len__(self) -> int:
        return len(self.start_ps)

    @cached_property
    def hosts(self) -> list[str]:
        named = [*(track.host for track in self.tracks), *(c.host for c in self.counters)]
        return list(dict.fromkeys(named))

    @cached_property
    def track_host(self) -> Array:
        """Each track's position in `hosts`."""
        number = {host: i for i, host in enumerate(self.hosts)}
        return np.array([number[track.host] for track in self.tracks], np.int32)

    @cached_property
    def track_process(self) -> Array:
        """A number for each track's process, which for an accelerator is the device."""
        numbers = Interner[tuple[str, str]]()
        return ints([numbers[track.host, track.process] for track in self.tracks])

    @cached_property
    def is_thread(self) -> Array:
        """Which tracks are CPU threads."""
        return np.array([track.kind == "thread" for track in self.tracks], bool)

    @cached_property
    def track_bounds(self) -> Array:
        """Track i holds the ids from `track_bounds[i]` up to `track_bounds[i + 1]`."""
        return np.searchsorted(self.track, np.arange(len(self.tracks) + 1, dtype=self.track.dtype))

    @cached_property
    def name_sample(self) -> Array:
        """The first event of each name, or -1. It tells what arguments the others have."""
        sample = np.full(len(self.names), -1, np.int32)
        for block in blocks(len(self)):
            name = self.name[block]
            new = np.flatnonzero(sample.take(name) < 0)[::-1]
            sample[name[new]] = new + block.start
        return sample

    @cached_property
    def span_ps(self) -> int:
        ends_ps = (int((self.start_ps[b] + self.duration_ps[b]).max()) for b in blocks(len(self)))
        return max([0, *ends_ps, *(int(counter.time_ps[-1]) for counter in self.counters)])

    def on_host(self, ids: Array, host: int) -> Array:
        """Those of the ascending `ids` that belong to a host."""
        tracks = np.searchsorted(self.track_host, np.array([host, host + 1], np.int32))
        first, stop = np.searchsorted(ids, self.track_bounds[tracks])
        return ids[first:stop]

    def is_on(self, ids: Array, test: Callable[[Track], object]) -> Array:
        """Which of `ids` are on a track that passes the test."""
        return np.array([bool(test(track)) for track in self.tracks], bool)[self.track[ids]]

    def on_threads(self, ids: Array) -> Array:
        return ids[self.is_thread[self.track[ids]]]

    def is_in(self, ids: Array, categories: Collection[str]) -> Array:
        """Which of `ids` have one of these categories."""
        return self.category_mask(categories)[self.category[ids]]

    def is_named(self, ids: Array, test: Callable[[str], object]) -> Array:
        """Which of `ids` have a name that passes the test."""
        name = self.name[ids]
        passes = np.zeros(len(self.names), bool)
        passes[name] = True
        used = np.flatnonzero(passes)
        passes[used] = [bool(test(self.names[each])) for each in used.tolist()]
        return passes[name]

    def in_time_order(self, ids: Array) -> Array:
        return ids[np.argsort(self.start_ps[ids], kind="stable")]

    def end_ps(self, ids: Array) -> Array:
        result: Array = self.start_ps[ids] + self.duration_ps[ids]
        return result

    def middle_ps(self, ids: Array) -> Array:
        result: Array = self.start_ps[ids] + self.duration_ps[ids] // 2
        return result

    def process_of(self, ids: Array) -> Array:
        result: Array = self.track_process[self.track[ids]]
        return result

    def arg(self, ids: Array, key: str) -> Column:
        return self.args.get(ids, [key])[key]

    def window_at(self, host: int, time_ps: Array) -> Array:
        """Which of a host's recording windows each moment is in, or follows."""
        windows = self.windows.get(self.hosts[host])
        if windows is None:
            return np.zeros(len(time_ps), np.int64)
        return np.searchsorted(windows[1:, 0], time_ps, "right")

    def window_of(self, ids: Array) -> Array:
        window = np.zeros(len(ids), np.int64)
        for host, at in groups(self.host_of(ids)) if self.windows else ():
            window[at] = self.window_at(host, self.start_ps[ids[at]])
        return window

    def outermost(self, ids: Array) -> Array:
        """Those of `ids` that are inside no other of them."""
        return ids[self.ancestor(ids, ids) < 0]

    def innermost_at(self, track: int, time_ps: Array) -> Array:
        """The innermost event of a track that is running at each moment, or -1."""
        first, stop = self.track_bounds[track : track + 2]
        found = np.searchsorted(self.start_ps[first:stop], time_ps, "right") - 1
        found = np.where(found >= 0, found + first, -1)
        open_ = np.arange(len(found))
        while len(open_):
            ids = found[open_]
            open_ = open_[(ids >= 0) & (self.end_ps(ids) <= time_ps[open_])]
            found[open_] = self.parent[found[open_]]
        return found

    def host_of(self, ids: Array) -> Array:
        result: Array = self.track_host[self.track[ids]]
        return result

    def name_mask(self, test: Callable[[str], object]) -> Array:
        """Which of `names` pass the test. Index it with `name` to learn that of events."""
        return np.fromiter(map(bool, map(test, self.names)), bool, len(self.names))

    def named(self, test: Callable[[str], object]) -> Array:
        """The ids of the events whose name passes the test."""
        return np.flatnonzero(looked_up(self.name_mask(test), self.name))

    def category_mask(self, categories: Collection[str]) -> Array:
        return np.array([category in categories for category in self.categories], bool)

    def in_category(self, categories: Collection[str]) -> Array:
        return np.flatnonzero(looked_up(self.category_mask(categories), self.category))

    def on_tracks(self, test: Callable[[Track], object]) -> Array:
        return self.events_of(ints([i for i, track in enumerate(self.tracks) if test(track)]))

    def events_of(self, tracks: Array) -> Array:
        first = self.track_bounds[tracks]
        return ranges(first, self.track_bounds[tracks + 1] - first)

    def at_or_above(self, ids: Array, among: Array) -> Array:
        """For each of `ids`, itself if it is one of `among`, or else its `ancestor`."""
        return np.where(is_among(ids, among), ids, self.ancestor(ids, among))

    def ancestor(self, ids: Array, among: Array) -> Array:
        """For each of `ids`, its nearest strict ancestor that is one of `among`, or -1."""
        marked = np.zeros(len(self) + 1, bool)
        marked[among] = marked[-1] = True
        found = self.parent[ids].astype(np.int64)
        open_ = np.flatnonzero(~marked[found])
        # Walking up costs a round for each level; past a few dozen, halving the paths is cheaper.
        for _ in range(48):
            if not len(open_):
                return found
            found[open_] = self.parent[found[open_]]
            open_ = open_[~marked[found[open_]]]
        found[open_] = nearest_marked(self.parent, marked[:-1])[found[open_]]
        return found
