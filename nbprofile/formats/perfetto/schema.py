"""The parts of `perfetto.protos.Trace` that are read.

Protobuf parses what is rare or wanted only on demand. Events are decoded in bulk, by field number.
"""

from __future__ import annotations

from ...trace.schema import message_classes

_CLASSES = message_classes(
    "nbprofile.perfetto",
    {
        "Trace": "1 bytes* packets",
        "Packet": "6 Snapshot snapshot, 11 Event event, 12 Interned interned, 59 Defaults defaults,"
        "60 Track track",
        "Snapshot": "1 Clock* clocks, 2 uint32 primary",
        "Clock": "1 uint32 id, 2 int64 time, 3 bool is_incremental, 4 int64 unit_ns",
        "Defaults": "58 uint32 clock, 11 EventDefaults event",
        "EventDefaults": "11 int64 track, 31 int64* int_counters, 45 int64* float_counters",
        "Interned": "1 Text* categories, 2 Text* names, 3 Text* keys, 4 Location* locations,"
        "20 Text* logs, 29 Text* strings",
        "Text": "1 int64 iid, 2 bytes text",
        "Location": "1 int64 iid, 2 bytes file, 3 bytes function, 4 uint32 line",
        "Track": "1 int64 uuid, 2 bytes name, 3 Process process, 4 Thread thread, 5 int64 parent,"
        "8 Counter counter, 10 bytes static_name, 13 bytes atrace_name",
        "Process": "1 int32 pid, 6 bytes name",
        "Thread": "1 int32 pid, 2 int64 tid, 5 bytes name",
        "Counter": "1 int32 type, 4 int64 multiplier, 5 bool is_incremental",
        "Event": "4 Annotation* annotations, 5 Task task, 21 Log log, 33 Location location,"
        "34 int64 location_iid, 38 Mojo mojo",
        "Task": "1 int64 posted_from_iid",
        "Log": "1 int64 location_iid, 2 int64 body_iid",
        "Mojo": "1 bytes watcher_notify_interface_tag, 2 uint32 ipc_hash,"
        "3 bytes mojo_interface_tag, 5 bool is_reply, 6 uint64 payload_size,"
        "7 uint64 data_num_bytes",
        "Annotation": "1 int64 name_iid, 10 bytes name, 2 bool flag, 3 uint64 unsigned,"
        "4 int64 signed, 5 double real, 6 bytes string, 7 uint64 pointer, 8 Nested nested,"
        "9 bytes json, 11 Annotation* entries, 12 Annotation* items, 14 bytes proto,"
        "17 int64 string_iid",
        "Nested": "1 int32 type, 2 bytes* keys, 3 Nested* values, 4 Nested* items, 5 int64 signed,"
        "6 double real, 7 bool flag, 8 bytes string",
    },
)
Trace, Packet, Track, Location = (_CLASSES[n] for n in ("Trace", "Packet", "Track", "Location"))


class PacketField:
    CHROME_EVENTS, SNAPSHOT, TIME, SEQUENCE, EVENT, INTERNED, FLAGS = 5, 6, 8, 10, 11, 12, 13
    CLEARED, AFTER_LOSS, COMPRESSED, CLOCK, DEFAULTS, TRACK, FIRST = 41, 42, 50, 58, 59, 60, 87


class EventField:
    CATEGORY_IIDS, LEGACY, TYPE, NAME_IID, TRACK, TIME_US = 3, 6, 9, 10, 11, 16
    CATEGORIES, NAME, INT_VALUE, FLOAT_VALUE = 22, 23, 30, 44
    INT_COUNTERS, INT_VALUES, FLOAT_COUNTERS, FLOAT_VALUES = 31, 12, 45, 46
    OLD_FLOWS, OLD_FLOW_ENDS, FLOWS, FLOW_ENDS = 36, 42, 47, 48


class LegacyField:
    NAME_IID, PHASE, DURATION_US, FLOW_DIRECTION, PID, TID = 1, 2, 3, 13, 18, 19
    ID, ID_SCOPE, BIND_ID, LOCAL_ID, GLOBAL_ID = 6, 7, 8, 10, 11


def numbers(fields: type) -> set[int]:
    return {number for name, number in vars(fields).items() if name.isupper()}


ARGUMENT_FIELDS = {field.number for field in _CLASSES["Event"].DESCRIPTOR.fields}
# Packets that describe the tracing session or the machine, and hold nothing for a timeline.
BOOKKEEPING = {33, 34, 35, 36, 43, 44, 45, 48, 51, 67, 69, 72, 89, 90, 124, 126}
PACKET_KINDS = {
    1: "ftrace",
    2: "process tree",
    5: "legacy Chrome events",
    7: "system statistics",
    9: "process statistics",
    37: "heap profile",
    39: "Android log",
    50: "compressed twice",
    52: "GPU counters",
    53: "GPU render stages",
    54: "stack samples",
    56: "heap graph",
    66: "perf samples",
    73: "memory snapshot",
    133: "compressed with Zstandard, which `traceconv decompress_packets` undoes",
}
