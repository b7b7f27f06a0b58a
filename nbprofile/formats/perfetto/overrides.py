"""Events that a writer made on behalf of another thread or process."""

from __future__ import annotations

import numpy as np

from ...trace.arrays import Array, codes, first_rows, ints
from .events import COUNTER, Events
from .schema import EventField, LegacyField
from .sequences import Sequences
from .tracks import Descriptors

# What writers give as the thread when they know only the process.
_NO_THREAD = -1


def tracks(events: Events, sequences: Sequences, descriptors: Descriptors) -> Array:
    """Each event's track, after `pid_override` and `tid_override`. A track that it names wins."""
    legacy, track = events.legacy, events.track.copy()
    has_pid, has_tid = legacy.has(LegacyField.PID), legacy.has(LegacyField.TID)
    may_move = (events.fields.value(EventField.TRACK) == 0) & (events.kind != COUNTER)
    rows = np.flatnonzero((has_pid | has_tid) & may_move)
    if not len(rows):
        return track
    has_pid, pid = has_pid[rows], legacy.value(LegacyField.PID)[rows].astype(np.int32)
    tid = np.where(has_tid[rows], legacy.value(LegacyField.TID)[rows].astype(np.int32), _NO_THREAD)
    packet = events.packet[rows]
    sequence, default = sequences.sequence[packet], sequences.default[packet]
    code = codes(has_pid, pid, tid, sequence, default)
    uuids = []
    for at in first_rows(code).tolist():
        writer = descriptors.writer(int(sequence[at]), sequences.defaults[default[at]].event.track)
        uuids.append(descriptors.add_thread(int(pid[at]) if has_pid[at] else writer, int(tid[at])))
    track[rows] = ints(uuids)[code]
    return track
