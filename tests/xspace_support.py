"""XSpace as protobuf itself writes and reads it, to make inputs and to check the reader against."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# `*` is repeated, and `|` belongs to the message's one oneof.
_MESSAGES = {
    "XSpace": "1 XPlane* planes, 2 string* errors, 3 string* warnings, 4 string* hostnames",
    "XPlane": "1 int64 id, 2 string name, 3 XLine* lines, 4 EventEntry* event_metadata,"
    "5 StatEntry* stat_metadata, 6 XStat* stats",
    "EventEntry": "1 int64 key, 2 XEventMetadata value",
    "StatEntry": "1 int64 key, 2 XStatMetadata value",
    "XLine": "1 int64 id, 2 string name, 3 int64 timestamp_ns, 4 XEvent* events,"
    "11 string display_name",
    "XEvent": "1 int64 metadata_id, 2 int64| offset_ps, 5 int64| num_occurrences,"
    "3 int64 duration_ps, 4 XStat* stats",
    "XStat": "1 int64 metadata_id, 2 double| double_value, 3 uint64| uint64_value,"
    "4 int64| int64_value, 5 string| str_value, 6 bytes| bytes_value, 7 uint64| ref_value",
    "XEventMetadata": "1 int64 id, 2 string name, 4 string display_name, 5 XStat* stats",
    "XStatMetadata": "1 int64 id, 2 string name",
}


def _space_class():
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="x.proto", package="x", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        if "|" in fields:
            message.oneof_decl.add(name="value")
        for number, kind, field_name in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if "*" in kind else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            if "|" in kind:
                field.oneof_index = 0
            if (kind := kind.strip("*|")) in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".x.{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("x.XSpace"))


XSpace = _space_class()


def _id(entries, ids, name):
    if name not in ids:
        ids[name] = len(ids) + 1
        entries.add(key=ids[name]).value.name = name
    return ids[name]


def _add_stats(plane, ids, stats, values):
    for key, value in values.items():
        stat = stats.add(metadata_id=_id(plane.stat_metadata, ids, key))
        kind = {float: "double", str: "str", bytes: "bytes"}.get(type(value))
        setattr(stat, f"{kind or ('uint64' if value >= 2**63 else 'int64')}_value", value)


def space(planes, stats=None):
    """From {plane: {line: [(name, start_us, duration_us, {stat: value}), ...]}}."""
    built = XSpace()
    for name in planes | (stats or {}):
        plane, event_ids, stat_ids = built.planes.add(name=name), {}, {}
        _add_stats(plane, stat_ids, plane.stats, (stats or {}).get(name, {}))
        for number, (line_name, events) in enumerate(planes.get(name, {}).items()):
            line = plane.lines.add(id=number, name=line_name)
            for event_name, start_us, duration_us, *values in events:
                event = line.events.add(
                    metadata_id=_id(plane.event_metadata, event_ids, event_name),
                    offset_ps=round(start_us * 1e6),
                    duration_ps=round(duration_us * 1e6),
                )
                _add_stats(plane, stat_ids, event.stats, values[0] if values else {})
    return built


def host(lines):
    return space({"/host:CPU": lines}).SerializeToString()


def parsed_events(data):
    """Each event with a start, as (plane, name, start_ps, duration_ps, stats)."""
    for plane in XSpace.FromString(data).planes:
        metadata = {entry.key: entry.value for entry in plane.event_metadata}
        names = {entry.key: entry.value.name for entry in plane.stat_metadata}
        for line in plane.lines:
            for event in line.events:
                if event.WhichOneof("value") == "num_occurrences":
                    continue
                own, stats = metadata[event.metadata_id], {}
                for stat in [*own.stats, *event.stats]:
                    if kind := stat.WhichOneof("value"):
                        value = getattr(stat, kind)
                        stats[names[stat.metadata_id]] = names[value] if "ref" in kind else value
                start_ps = line.timestamp_ns * 1000 + event.offset_ps
                yield plane.name, own.name, start_ps, event.duration_ps, stats
