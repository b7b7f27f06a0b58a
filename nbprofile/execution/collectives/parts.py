"""A rank's part in a collective, as a small record that needs no trace beside it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...frameworks.hardware.collectives import Collective, Members
from ...trace.arrays import Array, codes

PART = np.dtype(
    [
        ("event", np.int64),
        ("host", np.int32),
        # Which of the host's devices that communicate, from 0.
        ("device", np.int16),
        ("on_device", bool),
        ("kind", np.int8),
        ("start_ps", np.int64),
        ("end_ps", np.int64),
        # The number that marks its step, or -1.
        ("step", np.int64),
        # Hashes: of what all parts of a collective have alike; of the process group, or 0; and of
        # what keeps to one group, such as a stream, a thread or an HLO instruction.
        ("signature", np.int64),
        ("group", np.int64),
        ("lane", np.int64),
        # The id of the worker thread that ran it, as Gloo has them, or 0.
        ("thread", np.int32),
        # As stated, or else 0 for the size and -1 for the others.
        ("group_size", np.int32),
        ("sequence", np.int64),
        ("peer", np.int32),
        ("bytes", np.float64),
        # `bytes` is one rank's share of the whole.
        ("is_share", bool),
        # It only awaits a transfer that has been running beside other work.
        ("is_tail", bool),
    ]
)


class Rank(NamedTuple):
    """What a host's file says of its place in the job."""

    number: int = -1
    world_size: int = 0
    groups: list[Members] | None = None
    """Those smaller than the world that it is in, or None if the file lists no groups."""
    gloo_groups: tuple[Members, ...] = ()
    """Those that Gloo serves, in the order in which they were made."""
    is_cut: bool = False
    """Whether a recording's limit chose its steps, so that other ranks may have other ones."""


def _flags(*kinds: Collective) -> Array:
    return np.array([kind in kinds for kind in Collective])


IS_POINT_TO_POINT = _flags(Collective.send, Collective.recv)
# A rank may be done with these before another has come, since a buffer can take its data.
MAY_LEAVE_EARLY = IS_POINT_TO_POINT | _flags(
    Collective.broadcast, Collective.reduce, Collective.gather, Collective.scatter
)
# Of these, every rank sends the same amount.
_IS_EVEN = IS_POINT_TO_POINT | _flags(
    Collective.all_reduce, Collective.broadcast, Collective.reduce
)


def duration_ps(parts: Array) -> Array:
    result: Array = parts["end_ps"] - parts["start_ps"]
    return result


def comparable(parts: Array) -> Array:
    """Changes the signatures so that only those parts have the same one that could be partners."""
    signature = np.where(IS_POINT_TO_POINT[parts["kind"]], 0, parts["signature"])
    size = np.where(_IS_EVEN[parts["kind"]], parts["bytes"], 0)
    is_sized = ~np.isin(signature, signature[np.isnan(size)])
    parts["signature"] = codes(signature, np.where(is_sized, size, 0))
    return parts
