"""The hosts on show, among those that are loaded. What spans hosts stays that of them all."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np
from msgspec import structs

from ...profile import Profile
from ...report.tables.table import Table
from ...trace import merge
from ...trace.arrays import Array, appended
from ..blocks import Block
from ..protocol.blocks import FlameBlock, ScatterBlock


class _OfHost(Protocol):
    @property
    def host(self) -> int: ...


_Item = TypeVar("_Item", bound=_OfHost)


class Shown:
    def __init__(self, profile: Profile, names: Collection[str] | None = None) -> None:
        self.profile = profile
        loaded = profile.trace.hosts
        self.names = set(loaded if names is None else names) & set(loaded)
        self.hosts = [host for host, name in enumerate(loaded) if name in self.names]
        self.is_all = len(self.hosts) == len(loaded)

    def among(self, items: Iterable[_Item]) -> list[_Item]:
        return [each for each in items if self.profile.trace.hosts[each.host] in self.names]

    def has_any(self, ids: Array) -> bool:
        return any(len(self.profile.trace.on_host(ids, host)) for host in self.hosts)

    @cached_property
    def alone(self) -> Profile:
        """For sums over events. It numbers them anew, so its blocks must pass `renumbered`."""
        whole = self.profile
        return whole if self.is_all else Profile(merge.select(whole.trace, self.names), whole.name)

    def renumbered(self, blocks: list[Block]) -> list[Block]:
        """Blocks made from `alone`, leading to the events of the whole profile."""
        if self.is_all:
            return blocks
        ids = self.profile.trace.on_tracks(lambda track: track.host in self.names)
        # The extra last entry is where -1, for no event, points.
        ids = appended(ids, -1)
        return [_renumbered(each, ids) for each in blocks]


def _renumbered(block: Block, ids: Array) -> Block:
    if isinstance(block, Table):
        frame, events = block.frame, block.events
        if "event" in frame:
            frame = frame.assign(event=ids[frame["event"].to_numpy()])
        return replace(block, frame=frame, events=events and (lambda row: ids[events(row)]))
    if isinstance(block, FlameBlock):
        return structs.replace(block, event=ids[block.event].astype(np.int32))
    if isinstance(block, ScatterBlock):
        for go in (point.go for point in block.points):
            if go and go.event is not None:
                go.event = int(ids[go.event])
    return block
