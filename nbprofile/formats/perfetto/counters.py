"""Counter events, and the readings that other events carry along."""

from __future__ import annotations

import numpy as np

from ...trace.arrays import Array, groups, ints
from ...trace.build import tell_apart
from ...trace.model import Counter
from ...trace.notices import Notices
from ..wire import FIXED64, VARINT
from .events import COUNTER, Events
from .schema import EventField
from .sequences import Sequences, running_sum
from .table import ranks
from .tracks import Descriptors


def series(
    events: Events, sequences: Sequences, tracks: Descriptors, host: str, notices: Notices
) -> list[Counter]:
    fields, rows = events.fields, np.flatnonzero(events.kind == COUNTER)
    is_float = fields.place(EventField.FLOAT_VALUE, FIXED64) > fields.place(EventField.INT_VALUE)
    as_float = fields.value(EventField.FLOAT_VALUE, FIXED64).view(np.float64)
    own = np.where(is_float, as_float, fields.value(EventField.INT_VALUE))
    parts = [(rows, events.track[rows], own[rows])]
    parts += [_carried(events, sequences, is_float, notices) for is_float in (False, True)]
    row, uuid, value = (np.concatenate(column) for column in zip(*parts, strict=True))
    is_finite = np.isfinite(value)
    notices.add(
        "unreadable_counters",
        int((~is_finite).sum()),
        "Counter values are not finite numbers and were left out.",
    )
    order = np.flatnonzero(is_finite)[np.argsort(row[is_finite], kind="stable")]
    row, uuid, value = row[order], uuid[order], value[order]

    processes, labels, samples = tracks.processes(), [], []
    for track, at in groups(uuid):
        counter, place = tracks[track].counter, tracks.place(track)
        with np.errstate(over="ignore", invalid="ignore"):
            values = value[at] * (counter.multiplier or 1)
            if counter.is_incremental:
                values = running_sum(sequences.stretch[events.packet[row[at]]], values)
        kept = np.flatnonzero(events.usable[row[at]])
        kept = kept[np.argsort(events.time_ps[row[at[kept]]], kind="stable")]
        if len(kept):
            name = place.name or "counter"
            name = name if place.tid is None else f"{tracks.thread(place)} {name}"
            labels.append((name, processes[place.pid], place.tid or track % 2**64))
            samples.append((events.time_ps[row[at[kept]]], values[kept]))
    names = tell_apart(*zip(*labels, strict=True)) if labels else []
    return [
        Counter(host, process, name, *own)
        for name, (_, process, _), own in zip(names, labels, samples, strict=True)
    ]


def _carried(
    events: Events, sequences: Sequences, is_float: bool, notices: Notices
) -> tuple[Array, Array, Array]:
    """An event's nth extra value is that of its nth counter, or else of its sequence's."""
    row, value = events.fields.repeated(
        *((EventField.FLOAT_VALUES, FIXED64) if is_float else (EventField.INT_VALUES, VARINT))
    )
    listed_row, listed = events.fields.repeated(
        EventField.FLOAT_COUNTERS if is_float else EventField.INT_COUNTERS
    )
    defaults = [
        each.event.float_counters if is_float else each.event.int_counters
        for each in sequences.defaults
    ]
    uuids = np.concatenate([listed, *(ints(list(each)) for each in defaults)])
    first, stop = np.searchsorted(listed_row, row), np.searchsorted(listed_row, row, "right")
    sizes, default = ints(list(map(len, defaults))), sequences.default[events.packet[row]]
    default_stop = (len(listed) + np.cumsum(sizes))[default]
    inherits = first == stop
    at = np.where(inherits, default_stop - sizes[default], first) + ranks(row)
    known = at < np.where(inherits, default_stop, stop)
    notices.add(
        "unattached_counters",
        int((~known).sum()),
        "Events carry values for counters that the file does not name. The values were left out.",
    )
    value = value.view(np.float64) if is_float else value.astype(np.float64)
    return row[known], uuids[at[known]], value[known]
