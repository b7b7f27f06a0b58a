"""Flows: the events that carry one id are linked in order of time."""

from __future__ import annotations

import numpy as np

from ...trace.arrays import Array, run_starts
from ...trace.model import Links
from ..wire import FIXED64
from .events import Events
from .schema import EventField, LegacyField

_FLOW_IN = 1


def link(events: Events, event_id: Array) -> list[Links]:
    """`event_id` is the event that each row begins or ends, or -1."""
    fields, legacy = events.fields, events.legacy
    direction = legacy.value(LegacyField.FLOW_DIRECTION)
    bound = np.flatnonzero(direction)
    passing = [fields.repeated(EventField.FLOWS, FIXED64), fields.repeated(EventField.OLD_FLOWS)]
    ending = [
        fields.repeated(EventField.FLOW_ENDS, FIXED64),
        fields.repeated(EventField.OLD_FLOW_ENDS),
    ]
    for found, rows in (
        (passing, bound[direction[bound] != _FLOW_IN]),
        (ending, bound[direction[bound] == _FLOW_IN]),
    ):
        found.append((rows, legacy.value(LegacyField.BIND_ID)[rows]))
    row, flow = (np.concatenate(column) for column in zip(*passing, *ending, strict=True))
    is_last = np.arange(len(row)) >= sum(len(rows) for rows, _ in passing)
    order = np.lexsort((row, events.time_ps[row], flow))
    order = order[event_id[row[order]] >= 0]
    joins = ~run_starts(flow[order])[1:] & ~is_last[order][:-1]
    event = event_id[row[order]]
    return [Links("flow", event[:-1][joins], event[1:][joins])]
