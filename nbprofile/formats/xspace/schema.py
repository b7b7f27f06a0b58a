"""The parts of `tensorflow.profiler.XSpace` that protobuf parses for us.

Planes, lines and events are split off first, and stats are decoded in bulk.
"""

from __future__ import annotations

from ...trace.schema import message_classes

_CLASSES = message_classes(
    "nbprofile.xspace",
    {
        "Space": "2 bytes* errors, 3 bytes* warnings",
        "Plane": "2 bytes name, 4 Entry* event_metadata, 5 Entry* stat_metadata,6 bytes* stats",
        "Entry": "1 int64 key, 2 bytes value",
        "Line": "1 int64 id, 2 bytes name, 3 int64 timestamp_ns,11 bytes display_name",
        "Named": "2 bytes name, 4 bytes display_name",
    },
)
Space, Plane, Line, Named = (_CLASSES[name] for name in ("Space", "Plane", "Line", "Named"))

# Field numbers of the messages that are decoded in bulk.
SPACE_PLANES, PLANE_LINES, LINE_EVENTS = 1, 3, 4
EVENT_METADATA_ID, EVENT_OFFSET, EVENT_DURATION, EVENT_STATS, EVENT_OCCURRENCES = 1, 2, 3, 4, 5
METADATA_STATS = 5
STAT_ID, STAT_DOUBLE, STAT_UINT, STAT_INT, STAT_STRING, STAT_BYTES, STAT_REF = 1, 2, 3, 4, 5, 6, 7
