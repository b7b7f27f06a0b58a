"""The Perfetto reader, against messages that Perfetto's own schema builds and parses."""

import gzip
import random
import zlib
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as pb

import nbprofile
from nbprofile import ProfileError
from nbprofile.formats import perfetto

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def packet(sequence=1, **fields):
    return pb.TracePacket(trusted_packet_sequence_id=sequence, **fields)


def event(time, type_, track=1, sequence=1, **fields):
    return packet(
        sequence, timestamp=time, track_event={"type": type_, "track_uuid": track, **fields}
    )


def describe(uuid, **fields):
    return packet(track_descriptor={"uuid": uuid, **fields})


THREADS = [
    describe(100, process={"pid": 7, "process_name": "GPU"}),
    describe(1, thread={"pid": 7, "tid": 8, "thread_name": "main"}),
    describe(2, thread={"pid": 7, "tid": 9, "thread_name": "worker"}),
]


def serialized(*packets):
    return pb.Trace(packet=packets).SerializeToString()


def load(*packets):
    return nbprofile.load(serialized(*THREADS, *packets))


def rows(run, *columns):
    return [tuple(row) for row in run.events[list(columns)].itertuples(index=False)]


def notices(run):
    return dict(zip(run.notices["kind"], run.notices["count"], strict=True))


def test_chromium_trace_has_the_slices_of_protobufs_own_parse(samples, expected):
    path = samples / "recorded" / "chromium.pftrace"
    run = nbprofile.load(path)
    assert len(run.events) == expected["recorded/chromium.pftrace"]["events"]

    names, clock, interned = Counter(), {}, defaultdict(dict)
    stacks, durations = defaultdict(list), []
    for each in pb.Trace.FromString(path.read_bytes()).packet:
        sequence, found = each.trusted_packet_sequence_id, each.track_event
        interned[sequence] |= {entry.iid: entry.name for entry in each.interned_data.event_names}
        readings = {own.clock_id: own.timestamp for own in each.clock_snapshot.clocks}
        if 64 in readings:
            clock[sequence] = readings[pb.BUILTIN_CLOCK_MONOTONIC]
        time_ns = each.timestamp
        if sequence in clock and not each.HasField("timestamp_clock_id"):
            time_ns = clock[sequence] = clock[sequence] + each.timestamp * 1000
        stack = stacks[found.track_uuid or sequence]
        if found.type in (BEGIN, INSTANT):
            names[found.name or interned[sequence][found.name_iid]] += 1
        if found.type == BEGIN:
            stack.append(time_ns)
        elif found.type == END and stack:
            durations.append(time_ns - stack.pop())
    assert Counter(run.events["name"]) == names
    assert [names[name] for name in ("request", "download", "compute")] == [10, 10, 10]
    assert not Counter(durations) - Counter((run.events["duration_us"] * 1000).round())
    assert notices(run)["unfinished_events"] == sum(map(len, stacks.values()))


def test_slices_nest_on_named_threads():
    run = load(
        event(1000, BEGIN, name="outer", categories=["a", "b"]),
        event(5000, END, 2),
        event(2000, BEGIN, name="inner"),
        event(2500, INSTANT, name="tick"),
        event(3000, END, name="ends do not go by name"),
        event(4000, BEGIN, 2, name="apart"),
        event(9000, END),
    )
    assert rows(
        run, "process", "track", "name", "category", "start_us", "duration_us", "depth"
    ) == [
        ("GPU", "main", "outer", "a,b", 0, 8, 0),
        ("GPU", "main", "inner", "", 1, 1, 1),
        ("GPU", "main", "tick", "", 1.5, 0, 2),
        ("GPU", "worker", "apart", "", 3, 1, 0),
    ]
    assert run.notices.empty


def test_overlapping_requests_share_a_track_but_not_their_steps():
    run = load(
        *(describe(uuid, parent_uuid=100, name="WebNN") for uuid in (11, 12)),
        event(0, BEGIN, 11, name="dispatch"),
        event(1000, BEGIN, 12, name="dispatch"),
        event(2000, BEGIN, 11, name="run"),
        event(3000, END, 11, sequence=2),
        event(4000, END, 12),
        event(5000, END, 11, sequence=2),
    )
    assert rows(run, "process", "track", "name", "duration_us", "parent") == [
        ("GPU", "WebNN", "dispatch", 5, -1),
        ("GPU", "WebNN", "dispatch", 3, -1),
        ("GPU", "WebNN", "run", 1, 0),
    ]


def test_legacy_phases():
    def legacy(time, phase, name, thread=1, **fields):
        defaults = {"track_event_defaults": {"track_uuid": thread}}
        own = {"name": name, "legacy_event": {"phase": ord(phase), **fields}}
        return packet(thread, timestamp=time, trace_packet_defaults=defaults, track_event=own)

    run = load(
        legacy(0, "b", "request", local_id=5),
        legacy(1000, "b", "request", local_id=6),
        legacy(2000, "e", "request", thread=2, local_id=5),
        legacy(7000, "e", "request", thread=2, local_id=6),
        legacy(3000, "X", "whole", duration_us=4),
        legacy(3000, "O", "snapshot"),
    )
    assert rows(run, "track", "start_us", "duration_us") == [
        ("request", 0, 2),
        ("request", 1, 6),
        ("main", 3, 4),
    ]
    assert notices(run) == {"unread_phases": 1}


def interning(sequence, name, track):
    return packet(
        sequence,
        sequence_flags=1,
        interned_data={"event_names": [{"iid": 1, "name": name}]},
        trace_packet_defaults={"track_event_defaults": {"track_uuid": track}},
    )


def dependent(sequence, time, iid=1, **fields):
    own = {"type": INSTANT, "name_iid": iid}
    return packet(sequence, timestamp=time, sequence_flags=2, track_event=own, **fields)


def test_names_and_defaults_belong_to_a_sequence_until_it_starts_afresh():
    run = load(
        interning(2, "first", 1),
        interning(3, "second", 2),
        dependent(2, 1000),
        dependent(3, 2000),
        interning(2, "third", 2),
        dependent(2, 3000),
        dependent(2, 4000, iid=9),
    )
    assert rows(run, "track", "name") == [
        ("main", "first"),
        ("worker", "second"),
        ("worker", "third"),
        ("worker", "(unnamed)"),
    ]
    assert notices(run) == {"unnamed_events": 1}


def test_events_after_a_loss_are_left_out_until_the_sequence_starts_afresh():
    run = load(
        dependent(2, 0),
        interning(2, "before", 1),
        dependent(2, 1000),
        dependent(2, 2000, previous_packet_dropped=1),
        dependent(2, 3000),
        interning(2, "after", 1),
        dependent(2, 4000),
    )
    assert rows(run, "name") == [("before",), ("after",)]
    assert notices(run) == {"lost_packets": 1, "orphaned_events": 3}


def test_clocks_are_converted_to_the_traces_own():
    def snapshot(sequence, *clocks, **fields):
        return packet(sequence, clock_snapshot={"clocks": clocks}, **fields)

    def at(time, name, sequence, **fields):
        own = {"type": INSTANT, "track_uuid": 1, "name": name}
        return packet(sequence, timestamp=time, track_event=own, **fields)

    deltas = {"clock_id": 64, "is_incremental": True, "unit_multiplier_ns": 1000}
    defaults = {"trace_packet_defaults": {"timestamp_clock_id": 64}}
    run = load(
        snapshot(1, {"clock_id": 6, "timestamp": 50_000}, {"clock_id": 3, "timestamp": 10_000}),
        snapshot(2, {"clock_id": 3, "timestamp": 20_000}, deltas | {"timestamp": 7}, **defaults),
        snapshot(3, {"clock_id": 3, "timestamp": 90_000}, deltas | {"timestamp": 7}, **defaults),
        at(50_000, "boot time", 1),
        at(11_000, "monotonic", 2, timestamp_clock_id=3),
        at(2, "delta", 2),
        at(1, "another sequence", 3),
        packet(2, timestamp=5, track_descriptor={"uuid": 55}),
        at(3, "after a packet with no event", 2),
        at(1, "undefined clock", 4, timestamp_clock_id=64),
    )
    assert rows(run, "name", "start_us") == [
        ("boot time", 0),
        ("monotonic", 1),
        ("delta", 12),
        ("after a packet with no event", 20),
        ("another sequence", 81),
    ]
    assert notices(run) == {"missing_time": 1}


def test_counters():
    ticks = {"is_incremental": True, "unit_multiplier": 10}
    run = load(
        describe(20, parent_uuid=100, name="queue", counter={}),
        describe(21, parent_uuid=1, name="cycles", counter=ticks),
        packet(trace_packet_defaults={"track_event_defaults": {"extra_counter_track_uuids": [21]}}),
        event(1000, COUNTER, 20, counter_value=-3),
        event(2000, INSTANT, name="a", extra_counter_values=[4]),
        event(3000, COUNTER, 20, double_counter_value=0.5),
        event(4000, INSTANT, name="b", extra_counter_values=[1, 99]),
        event(5000, INSTANT, name="c", extra_counter_values=[8], extra_counter_track_uuids=[20]),
    )
    assert run.counters[["name", "time_us", "value"]].values.tolist() == [
        ["queue", -1, -3],
        ["queue", 1, 0.5],
        ["queue", 3, 8],
        ["main cycles", 0, 40],
        ["main cycles", 2, 50],
    ]
    assert notices(run) == {"unattached_counters": 1}


def test_a_flow_links_its_events_until_it_is_terminated():
    flow = 2**64 - 1
    run = load(
        event(1000, INSTANT, name="post", flow_ids=[flow]),
        event(2000, BEGIN, 2, name="pass", flow_ids=[flow]),
        event(2500, END, 2),
        event(3000, INSTANT, name="reply", terminating_flow_ids=[flow]),
        event(4000, INSTANT, name="again", flow_ids=[flow]),
    )
    name = run.events["name"]
    links = [(name[row.source], name[row.target]) for row in run.flows.itertuples()]
    assert links == [("post", "pass"), ("pass", "reply")]


def test_arguments_of_every_type_from_both_ends():
    interned = {
        "debug_annotation_names": [{"iid": 1, "name": "interned"}],
        "debug_annotation_string_values": [{"iid": 1, "str": b"value"}],
        "source_locations": [
            {"iid": 1, "file_name": "a.cc", "function_name": "F", "line_number": 3}
        ],
    }
    nested = {"nested_type": 1, "dict_keys": ["k"], "dict_values": [{"double_value": 1.5}]}
    annotations = [
        {"name_iid": 1, "string_value_iid": 1},
        {"name": "big", "uint_value": 2**64 - 1},
        {"name": "flag", "bool_value": False},
        {"name": "dict", "dict_entries": [{"name": "a", "array_values": [{"int_value": -1}]}]},
        {"name": "nested", "nested_value": nested},
        {"name": "json", "legacy_json_value": '{"b": [2]}'},
    ]
    posted = {"posted_from_iid": 1}
    run = load(
        packet(interned_data=interned),
        event(0, BEGIN, name="a", debug_annotations=annotations, task_execution=posted),
        event(1, END, debug_annotations=[{"name": "late", "string_value": "é"}]),
    )
    assert run.args().to_dict("records") == [
        {
            "posted_from": "F (a.cc:3)",
            "interned": "value",
            "big": 2**64 - 1,
            "flag": False,
            "dict": {"a": [-1]},
            "nested": {"k": 1.5},
            "json": {"b": [2]},
            "late": "é",
        }
    ]
    assert run.args(keys=["interned", "absent"]).values.tolist() == [["value", None]]


def test_other_packets_are_counted():
    others = [packet(ftrace_events={"cpu": 1})] * 3 + [packet(profile_packet={"index": 1})]
    run = load(*others, packet(trace_config={"duration_ms": 1}), event(0, INSTANT, name="a"))
    assert notices(run) == {"unread_packets": 4}
    assert "3 ftrace; 1 heap profile" in run.notices["message"][0]
    with pytest.raises(ProfileError, match=r"no events.*3 ftrace"):
        nbprofile.load(serialized(*others))


def compressed(*packets):
    return pb.TracePacket(compressed_packets=zlib.compress(serialized(*packets)))


def test_compressed_packets_keep_their_place():
    data = serialized(
        compressed(*THREADS, interning(2, "first", 1)),
        dependent(2, 0),
        compressed(interning(2, "second", 1), dependent(2, 1)),
    )
    assert rows(nbprofile.load(data), "name") == [("first",), ("second",)]


def test_compressed_packets_respect_the_size_limit(monkeypatch):
    data = serialized(*[compressed(event(0, INSTANT, name="x" * 40_000))] * 3)
    assert len(nbprofile.load(data).events) == 3
    monkeypatch.setenv("NBPROFILE_MAX_BYTES", "100000")
    with pytest.raises(ProfileError, match="NBPROFILE_MAX_BYTES"):
        nbprofile.load(data)


def test_a_truncated_file_gives_its_whole_packets():
    whole = serialized(*THREADS, event(0, INSTANT, name="kept"))
    last = serialized(event(1, INSTANT, name="x" * 200))
    for size in (1, 2, 3, 100, len(last) - 1):
        run = nbprofile.load(whole + last[:size])
        assert rows(run, "name") == [("kept",)]
        assert notices(run) == {"cut_short": 1}


def on_behalf(time, phase, name, sequence=1, track=0, **legacy):
    found = {"name": name, "track_uuid": track, "legacy_event": {"phase": ord(phase), **legacy}}
    return packet(sequence, timestamp=time, track_event=found)


def test_overrides_move_an_event_to_the_thread_that_they_name():
    run = load(
        describe(3, thread={"pid": 20, "tid": 21, "thread_name": "other"}),
        packet(2, trace_packet_defaults={"track_event_defaults": {"track_uuid": 3}}),
        event(0, BEGIN, 2, name="own"),
        on_behalf(1000, "X", "nested", tid_override=9, duration_us=1),
        event(9000, END, 2),
        on_behalf(1000, "B", "undescribed", tid_override=10),
        on_behalf(2000, "B", "in the writer's process", 2, tid_override=10),
        on_behalf(4000, "E", "", tid_override=10),
        on_behalf(7000, "E", "", 2, tid_override=10),
        on_behalf(1000, "I", "both", pid_override=20, tid_override=21),
        on_behalf(1000, "I", "no thread", pid_override=30),
        on_behalf(1000, "I", "its track wins", track=1, tid_override=9),
    )
    assert set(rows(run, "name", "process", "track", "duration_us", "depth")) == {
        ("own", "GPU", "worker", 9, 0),
        ("nested", "GPU", "worker", 1, 1),
        ("undescribed", "GPU", "thread 10", 3, 0),
        ("in the writer's process", "process 20", "thread 10", 5, 0),
        ("both", "process 20", "other", 0, 0),
        ("no thread", "process 30", "thread -1", 0, 0),
        ("its track wins", "GPU", "main", 0, 0),
    }
    assert run.notices.empty


def test_a_local_id_belongs_to_the_process_of_the_override():
    run = load(
        on_behalf(0, "b", "first", pid_override=7, local_id=1),
        on_behalf(1000, "b", "first", pid_override=30, local_id=1),
        on_behalf(2000, "e", "first", pid_override=7, local_id=1),
        on_behalf(6000, "e", "first", pid_override=30, local_id=1),
    )
    assert rows(run, "process", "duration_us") == [("GPU", 2), ("process 30", 5)]


def test_a_corrupt_packet_is_refused():
    with pytest.raises(ProfileError, match="Perfetto trace with a corrupt packet"):
        nbprofile.load(serialized(*THREADS) + b"\x0a\x02\x5a\x7f")


def test_the_format_is_told_by_content(tmp_path):
    # A first packet of each of these lengths makes the file start like JSON after a newline.
    for size in b"[{ \n":
        first = pb.TracePacket(trace_config={"unique_session_name": "x" * (size - 6)})
        data = serialized(first, *THREADS, event(0, INSTANT, name="a"))
        assert data[:2] == bytes([10, size])
        (tmp_path / "trace.bin").write_bytes(gzip.compress(data))
        assert rows(nbprofile.load(tmp_path), "name") == [("a",)]
    text = b'\n[{"ph": "X", "name": "PP@@XX", "ts": 1, "dur": 1}]'
    assert rows(nbprofile.load(text), "name") == [("PP@@XX",)]


def test_no_other_sample_is_taken_for_perfetto(samples):
    taken = []
    for path in samples.rglob("*.*"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            taken += [path.name] * perfetto.sniff(file.read(4096))
    assert taken == ["chromium.pftrace"]


def varint(value, size=1):
    value %= 2**64
    size = max(size, -(-value.bit_length() // 7))
    return bytes((value >> 7 * i) & 127 | 128 * (i < size - 1) for i in range(size))


def unusual(message, chance):
    """The message as another writer might encode it. Protobuf decides what the result means."""
    fields = []
    for field, value in message.ListFields():
        key = field.number << 3
        values = list(value) if field.is_repeated else [value]
        if field.message_type or field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            for each in values:
                if field.message_type:
                    each = unusual(each, chance)
                each = each.encode() if isinstance(each, str) else each
                fields.append(varint(key | 2) + varint(len(each), chance.choice([1, 4])) + each)
            continue
        is_fixed = field.type == field.TYPE_FIXED64
        encoded = [
            each.to_bytes(8, "little") if is_fixed else varint(each, chance.choice([1, 10]))
            for each in values
        ]
        if field.is_repeated and chance.random() < 0.5:
            fields.append(varint(key | 2) + varint(sum(map(len, encoded))) + b"".join(encoded))
            continue
        fields += [varint(key | is_fixed) + each for each in encoded]
    unknown = [(0, varint(-1)), (1, b"\xff" * 8), (2, b"\x02\x0a\xff"), (5, b"\x80" * 4)]
    fields += [varint(777 << 3 | kind) + body for kind, body in chance.sample(unknown, 2)]
    chance.shuffle(fields)
    return b"".join(fields)


INT64 = st.integers(-(2**63), 2**63 - 1)
IIDS = [1, 2, 2**64 - 1]
EVENTS = st.fixed_dictionaries(
    {
        "type": st.sampled_from([BEGIN, END, INSTANT]),
        "track_uuid": st.sampled_from([1, 2]),
        "category_iids": st.lists(st.sampled_from(IIDS), max_size=3),
        "flow_ids": st.lists(st.sampled_from(IIDS), max_size=2, unique=True),
        "debug_annotations": st.lists(
            st.fixed_dictionaries({"name": st.sampled_from("xy"), "int_value": INT64}), max_size=3
        ),
    },
    optional={"name": st.text(max_size=4)},
)


@st.composite
def traces(draw):
    chance = random.Random(draw(st.integers(0, 2**32)))
    entries = [{"iid": iid, "name": f"n{iid}"} for iid in IIDS]
    packets = [
        *THREADS,
        packet(interned_data={"event_names": entries, "event_categories": entries}),
    ]
    encoded = [unusual(each, chance) for each in packets]
    times = draw(st.lists(st.integers(0, 10**9), min_size=1, max_size=12, unique=True))
    base = draw(st.sampled_from([0, 2**62]))
    for time in times:
        body = unusual(packet(timestamp=base + time, track_event=draw(EVENTS)), chance)
        # A second piece of the same packet: messages merge, and the later scalar or oneof holds.
        other = {"name_iid": chance.choice(IIDS), "track_uuid": chance.choice([1, 2])}
        pieces = [body, unusual(pb.TracePacket(track_event=other), chance)]
        encoded.append(b"".join(chance.sample(pieces, 2)))
    encoded.append(unusual(event(base + 10**9 + 1, INSTANT, name="last"), chance))
    return b"".join(b"\x0a" + varint(len(each), 4) + each for each in encoded)


@QUICK
@given(traces())
def test_agrees_with_protobufs_own_parse(data):
    parsed = [each for each in pb.Trace.FromString(data).packet if each.HasField("track_event")]
    parsed.sort(key=lambda each: each.timestamp)
    wanted, stacks, holder, links = [], defaultdict(list), {}, set()
    for each in parsed:
        found, stack = each.track_event, stacks[each.track_event.track_uuid]
        if found.type != END:
            own = {
                "track": {1: "main", 2: "worker"}[found.track_uuid],
                "name": f"n{found.name_iid}" if found.HasField("name_iid") else found.name,
                "category": ",".join(f"n{iid}" for iid in found.category_iids),
                "start": each.timestamp,
                "end": parsed[-1].timestamp if found.type == BEGIN else each.timestamp,
                "args": {},
            }
            wanted.append(own)
            stack += [own] * (found.type == BEGIN)
        elif stack:
            own = stack.pop()
            own["end"] = each.timestamp
        else:
            continue
        own["args"] |= {note.name: note.int_value for note in found.debug_annotations}
        for flow in found.flow_ids:
            if holder.get(flow, own) is not own:
                links.add((holder[flow]["start"], own["start"]))
            holder[flow] = own

    run = nbprofile.load(data)
    start = [wanted[0]["start"] + round(us * 1000) for us in run.events["start_us"]]
    args = run.args().to_dict("records") or [{}] * len(start)
    got = [
        {
            "track": row.track,
            "name": row.name,
            "category": row.category,
            "start": start[row.Index],
            "end": start[row.Index] + round(row.duration_us * 1000),
            "args": {key: value for key, value in args[row.Index].items() if value is not None},
        }
        for row in run.events.itertuples()
    ]
    assert sorted(got, key=lambda each: each["start"]) == wanted
    assert {(start[row.source], start[row.target]) for row in run.flows.itertuples()} == links


VARIED = serialized(
    *THREADS,
    describe(20, parent_uuid=1, name="queue", counter={"is_incremental": True}),
    packet(
        2,
        sequence_flags=1,
        clock_snapshot={
            "clocks": [
                {"clock_id": 6, "timestamp": 2**60},
                {"clock_id": 1, "timestamp": 2**61},
                {"clock_id": 64, "is_incremental": True, "unit_multiplier_ns": 2**20},
            ]
        },
        trace_packet_defaults={"timestamp_clock_id": 64},
        interned_data={"event_names": [{"iid": 1, "name": "a"}]},
    ),
    dependent(2, 5),
    event(2**60, BEGIN, categories=["a", "b"], flow_ids=[1], extra_counter_values=[1]),
    event(2**60, COUNTER, 20, double_counter_value=1e308),
    event(2**60, 0, legacy_event={"phase": ord("X"), "duration_us": 2**40}),
    event(2**60, END, debug_annotations=[{"name": "a", "array_values": [{"int_value": 1}]}]),
    compressed(event(2**60, INSTANT, name="b", terminating_flow_ids=[1])),
)


@pytest.mark.filterwarnings("error")
@settings(QUICK, max_examples=300)
@given(st.integers(0, 2**32), st.binary(max_size=6))
def test_any_bytes_give_a_run_or_a_refusal(seed, inserted):
    chance, data = random.Random(seed), bytearray(VARIED)
    for _ in range(chance.randint(1, 3)):
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    if chance.random() < 0.3:
        at = chance.randrange(len(data))
        data[at : at + chance.choice([0, len(inserted), len(data)])] = inserted
    try:
        run = nbprofile.load(bytes(data))
    except ProfileError as error:
        assert str(error).startswith("Cannot open")
    else:
        assert len(run.args()) == len(run.events)
        assert (run.events["duration_us"] >= 0).all()
        assert run.flows["target"].isin(run.events.index).all()
        assert run.counters["value"].abs().lt(float("inf")).all()
