"""Which parts are one collective, and how each splits into waiting and transfer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...frameworks.hardware.collectives import Collective
from ...trace.arrays import Array, appended, best_by, codes, groups, ints, joined
from ...trace.model import Trace
from . import alignment, offsets
from . import groups as process_groups
from .groups import Group
from .parts import IS_POINT_TO_POINT, MAY_LEAVE_EARLY, Rank, comparable, duration_ps


class Absence(NamedTuple):
    """A member of a group that has no part in some of its collectives."""

    host: int
    rows: Array
    """A part of each of those collectives."""
    own: Array
    """The parts that it does have."""


class Matching:
    """Arrays have an entry for each of `parts`, unless they say otherwise."""

    def __init__(self, parts: Array, ranks: list[Rank]) -> None:
        """`parts` are by host, and in time order within each."""
        self.parts, self.ranks = parts, ranks
        self.duration_ps = duration_ps(parts)
        self.group_size = ints(parts["group_size"])
        """0 where it is unknown."""
        self.is_matched = np.zeros(len(parts), bool)
        """Whether every loaded member of its group was found, and there is more than one."""
        self.absences: list[Absence] = []
        self._leader = np.arange(len(parts))
        self.is_uncertain = ~IS_POINT_TO_POINT[parts["kind"]]
        """Whether it could have been shared with any of several sets of ranks."""
        for group in (*process_groups.find(parts, ranks), *self._pairs()):
            self._match(group)
        self.offset_ps = self._offsets()
        """By host: how far its clock is ahead, where that is clear."""
        shift_ps = self.offset_ps[parts["host"]]
        self.start_ps, self.end_ps = parts["start_ps"] - shift_ps, parts["end_ps"] - shift_ps
        """On the one clock."""
        self._pair_by_time()
        order = np.argsort(self.start_ps, kind="stable")
        self.collective = np.empty(len(parts), np.int64)
        self.collective[order] = codes(self._leader[order])
        self.count = int(self.collective.max(initial=-1)) + 1

    def adopt(self, trace: Trace) -> None:
        """Take the times of a trace whose clocks have been set right."""
        event = self.parts["event"]
        self.start_ps, self.end_ps = trace.start_ps[event], trace.end_ps(event)

    def rows_of(self, host: int) -> Array:
        return np.arange(*self._host_bounds[host : host + 2])

    @cached_property
    def _host_bounds(self) -> Array:
        return np.searchsorted(self.parts["host"], np.arange(len(self.ranks) + 1))

    @cached_property
    def last(self) -> Array:
        """The part of the rank that came last, which is the one that took the least time."""
        # The root of a broadcast may be quick because it has left, not because it came late.
        score = np.where(MAY_LEAVE_EARLY[self.parts["kind"]], self.start_ps, -self.duration_ps)
        result: Array = best_by(self.collective, score, self.count)[self.collective]
        return result

    @cached_property
    def wait_ps(self) -> Array:
        """0 where it is not matched."""
        wait_ps = self.duration_ps - self.duration_ps[self.last]
        # Where ranks may leave early, each waited for the last who came while it was there.
        rows = np.flatnonzero(MAY_LEAVE_EARLY[self.parts["kind"]])
        moments_ps = appended(self.start_ps[rows], self.end_ps[rows])
        order = np.lexsort((moments_ps, np.tile(self.collective[rows], 2)))
        is_start = order < len(rows)
        latest = np.maximum.accumulate(np.where(is_start, np.arange(len(order)), 0))
        ended = rows[order[~is_start] - len(rows)]
        wait_ps[ended] = moments_ps[order[latest[~is_start]]] - self.start_ps[ended]
        # Gloo posts a send before it opens the send's span, so the receive can seem to end first.
        rows = np.flatnonzero(self.parts["kind"] == Collective.recv)
        until_sent_ps = self.start_ps[self.last[rows]] - self.start_ps[rows]
        wait_ps[rows] = np.minimum(until_sent_ps, self.duration_ps[rows])
        result: Array = wait_ps * self.is_matched
        return result

    @cached_property
    def meets(self) -> Array:
        """Whether it is matched, and could not end before the last rank had come."""
        # One that waited long, for a root that came just before the last, is as good as held.
        has_left = self.end_ps + self.duration_ps // 4 < self.start_ps[self.last]
        has_left &= MAY_LEAVE_EARLY[self.parts["kind"]]
        result: Array = self.is_matched & ~has_left
        return result

    @cached_property
    def present(self) -> Array:
        """How many parts its collective has."""
        return np.bincount(self.collective)[self.collective]

    @cached_property
    def spans_hosts(self) -> Array:
        host = ints(self.parts["host"])
        is_apart = host != host[best_by(self.collective, host, self.count)][self.collective]
        result: Array = self.is_matched & np.isin(self.collective, self.collective[is_apart])
        return result

    def _offsets(self) -> Array:
        rows = np.flatnonzero(self.is_matched)
        return offsets.estimate(self.parts[rows], codes(self._leader[rows]), len(self.ranks))

    def _pairs(self) -> Iterator[Group]:
        """The sends from one rank to another, with the other's receives from the one."""
        parts = self.parts
        rows = np.flatnonzero(IS_POINT_TO_POINT[parts["kind"]])
        self.group_size[rows] = 2
        rows = rows[parts["peer"][rows] >= 0]
        numbers = ints([each.number for each in self.ranks])
        own, peer = numbers[parts["host"][rows]], parts["peer"][rows]
        sends = parts["kind"][rows] == Collective.send
        ends = np.where(sends, own, peer), np.where(sends, peer, own)
        for _, at in groups(codes(*ends, parts["group"][rows])):
            sides = [rows[at[sends[at]]], rows[at[~sends[at]]]]
            if all(map(len, sides)):
                yield Group(sides, [int(parts["host"][each[0]]) for each in sides], 2)

    def _match(self, group: Group) -> None:
        rows = joined(group.rows)
        self.is_uncertain[rows] = False
        self.group_size[rows] = np.where(group.size > 1, group.size, self.group_size[rows])
        if len(group.rows) < 2:
            return
        own = comparable(self.parts[rows])
        bounds = np.cumsum([0, *map(len, group.rows)])
        if (own["sequence"] >= 0).all() and not IS_POINT_TO_POINT[own["kind"]].any():
            member = np.repeat(np.arange(len(group.rows)), np.diff(bounds))
            # One call can launch several kernels, and a CUDA graph repeats its numbers.
            repeat = pd.Series(member).groupby(codes(member, own["sequence"])).cumcount().to_numpy()
            number = codes(own["sequence"], repeat, own["signature"])
        else:
            number = alignment.numbered(np.split(own, bounds[1:-1]), alignment.partners)
        first = best_by(number, -rows, int(number.max()) + 1)
        self._leader[rows] = rows[first[number]]
        count = np.bincount(number)
        self.is_matched[rows] = count[number] == len(group.rows)
        short = np.flatnonzero((count > 0) & (count < len(group.rows)))
        if any(self.ranks[host].is_cut for host in group.hosts):
            # A rank is not absent from a step that it did not trace.
            shared = reduce(np.intersect1d, (self.parts["step"][each] for each in group.rows))
            short = short[np.isin(own["step"][first[short]], shared)]
        if len(short):
            self._note_absences(group, np.split(number, bounds[1:-1]), short, count, rows[first])

    def _note_absences(
        self, group: Group, numbers: list[Array], short: Array, count: Array, row_of: Array
    ) -> None:
        # What only a few have is their excess, not the others' lack.
        usual = short[2 * count[short] >= len(group.rows)]
        for host, own, has in zip(group.hosts, group.rows, numbers, strict=True):
            odd = has[(2 * count[has] < len(group.rows)) & np.isin(has, short)]
            if len(differs := appended(usual[~np.isin(usual, has)], odd)):
                self.absences.append(Absence(host, row_of[differs], own))

    def _pair_by_time(self) -> None:
        """A send whose peer is unknown goes with the one receive that it overlaps and ends with."""
        parts = self.parts
        rows = np.flatnonzero(IS_POINT_TO_POINT[parts["kind"]] & ~self.is_matched)
        own = comparable(parts[rows])
        own["start_ps"], own["end_ps"] = self.start_ps[rows], self.end_ps[rows]
        sends = np.flatnonzero(own["kind"] == Collective.send)
        receives = np.flatnonzero(own["kind"] == Collective.recv)
        if not len(sends) or not len(receives):
            return
        partner = alignment.by_time(own[receives], own[sends], 0)
        # Another receive that ends nearly as close could as well be the partner.
        ends_ps, sent_ps = np.sort(own["end_ps"][receives]), own["end_ps"][sends]
        reach_ps = 2 * np.abs(own["end_ps"][receives[partner]] - sent_ps)
        near = np.searchsorted(ends_ps, sent_ps + reach_ps, "right")
        near -= np.searchsorted(ends_ps, sent_ps - reach_ps)
        self.is_uncertain[rows[sends[(partner >= 0) & (near > 1)]]] = True
        is_sure = (partner >= 0) & (near == 1)
        sends, receives = rows[sends[is_sure]], rows[receives[partner[is_sure]]]
        differ = parts["host"][sends] != parts["host"][receives]
        self._leader[receives[differ]] = self._leader[sends[differ]] = sends[differ]
        self.is_matched[sends[differ]] = self.is_matched[receives[differ]] = True
