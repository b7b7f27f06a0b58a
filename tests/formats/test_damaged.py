"""Files as profilers, downloads and killed jobs really leave them."""

import gzip
import json
import math
import pickle
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from json_support import dumped, loaded, notices, point, spans, x
from xspace_support import space

import nbprofile
from nbprofile import ProfileError

LOGS = Path(__file__).parents[1] / "data" / "reported" / "logs_with_hlo_dump"
(HLO_DUMP,) = LOGS.rglob("*.hlo.pb")


def around(middle, padding=0):
    """A good event, a damaged one and a good one. Padding puts the damage deep in the file."""
    first, last = (json.dumps(x(name, ts, 1)) for name, ts in (("first", 10), ("last", 30)))
    before = (json.dumps(x("padding", 11, 0)) + ",\n") * padding
    events = f"{before}{first},\n{middle},\n{last}"
    text = f'{{"distributedInfo": {{"rank": 2}}, "traceEvents": [\n{events}\n]}}'
    return nbprofile.load(text.encode(errors="surrogateescape"))


def event(name='"op"', args="{}"):
    return f'{{"ph": "X", "name": {name}, "pid": 1, "tid": 1, "ts": 20, "dur": 1, "args": {args}}}'


RAW_TEXTS = [
    r"pkg\core\__init__.py(7): f",
    r"C:\new\table\users\x.py(1): g",
    "C:\\dir\\",
    'say "hi"',
    'one " quote',
    '{"a": "b", "c": "d"}(3): run',
    '["x", "y"] and {"name": 1}',
    "two\nlines\tand \x01\x1f",
]


@pytest.mark.parametrize("padding", [0, 9000])
@pytest.mark.parametrize("raw", RAW_TEXTS)
def test_text_that_was_not_escaped_is_read_as_written(raw, padding):
    run = around(
        event(f'"{raw}"', f'{{"a": 1, "text": "{raw}", "list": [{{"name": 1}}], "z": 2}}'), padding
    )
    assert [name for name, *_ in spans(run) if name != "padding"] == ["first", raw, "last"]
    assert run.args(run.events.name == raw).iloc[0].to_dict() == {
        "a": 1,
        "text": raw,
        "list": [{"name": 1}],
        "z": 2,
    }
    assert notices(run) == {"mended_events": 1}
    assert set(run.events.host) == {"rank 2"}
    assert len(run.events) == padding + 3


def test_a_windows_path_that_happens_to_parse_is_mended_with_the_others():
    paths = [r"lib\core.py(1): f", r"lib\token.py(2): g"]
    run = around(",".join(event(f'"{path}"') for path in paths))
    assert set(paths) < set(run.events.name)


def test_bare_words_become_values():
    run = around(
        event(args='{"a": inf, "b": -inf, "c": nan, "d": N/A, "e": [NaN, Infinity], "f": 1}')
    )
    args = run.args(run.events.name == "op").iloc[0].dropna().to_dict()
    assert args == {"a": math.inf, "b": -math.inf, "d": "N/A", "e": [None, math.inf], "f": 1}


@pytest.mark.parametrize("padding", [0, 9000])
def test_invalid_utf8_is_replaced_and_counted(padding):
    run = around(event('"caf\udce9"', '{"k": "\udcff"}'), padding)
    assert run.args(run.events.name == "caf\ufffd").k.tolist() == ["\ufffd"]
    assert notices(run) == {"invalid_text": 2}


@pytest.mark.parametrize(
    ("middle", "kind"),
    [
        ("{}", None),
        ("", "mended_file"),
        ("null", "unreadable_events"),
        ("[1, 2]", "unreadable_events"),
        ('{"ph": "X", "name": "half', "unreadable_events"),
        ('{"ph": "X", "name": "x", "args": {"a": [1, }', "unreadable_events"),
        ("<<<<<<< garbage", "unreadable_events"),
        ('{"ph": "X", "name": "no time", "dur": 1}', "missing_time"),
        ('{"ph": "X", "name": "bad time", "ts": "soon", "dur": 1}', "missing_time"),
        (
            '{"ph": "X", "name": "far off", "ts": 18446744073709551.615, "dur": 1}',
            "impossible_time",
        ),
        ('{"name": "no phase", "ts": 20}', "missing_phase"),
    ],
)
def test_one_bad_event_never_costs_the_others(middle, kind):
    run = around(middle)
    assert spans(run) == [("first", 0, 1), ("last", 20, 1)]
    assert notices(run) == ({kind: 1} if kind else {})


def test_numbers_as_text_and_text_as_ids():
    run = loaded(
        [
            x("a", "10.5", "2", pid="Spans", tid="stream 7"),
            x("b", 11, 1, pid="Spans", tid="stream 7"),
            x(7, 20, 1, cat=None) | {"tid": {}},
        ]
    )
    assert spans(run) == [("a", 0, 2), ("b", 0.5, 1), ("7", 9.5, 1)]
    assert run.events.loc[1, ["process", "track", "parent"]].tolist() == ["Spans", "stream 7", 0]
    assert notices(run) == {"unreadable_fields": 1}


@pytest.mark.parametrize("ending", ["", ",", ",\n", ",]"])
def test_an_array_may_end_loosely(ending):
    run = nbprofile.load(f"[{event()},{event()}{ending}".encode())
    assert len(run.events) == 2
    assert "cut_short" not in notices(run)


@pytest.mark.once
def test_a_file_cut_anywhere_keeps_its_whole_events():
    events = [x(f"op{i}", i + 1, 1, dims=[[1], [2]], inner={"name": "x"}) for i in range(3)]
    data = dumped(events)
    ends = [data.index(json.dumps(each).encode()) + len(json.dumps(each)) for each in events]
    for size in range(ends[0], len(data) - 1):
        run = nbprofile.load(data[:size])
        assert len(run.events) == sum(end <= size for end in ends), data[:size]
        assert "cut_short" in notices(run), data[:size]


def test_a_gzip_stream_cut_short_keeps_what_came_before():
    packed = gzip.compress(dumped([x(f"op{i}", i, 1) for i in range(20_000)]))
    run = nbprofile.load(packed[: len(packed) // 2])
    assert 9000 < len(run.events) < 11_000
    assert run.events.name.tolist() == [f"op{i}" for i in range(len(run.events))]
    assert {"cut_short", "broken_compression"} <= set(notices(run))


@pytest.mark.parametrize("clock_us", [1_700_000_000_000_000, 7_342_153_594_911])
def test_zero_timestamps_among_large_ones_are_set_aside(clock_us):
    run = loaded([x("a", clock_us, 5), *[x("lost", 0, 0)] * 5, x("b", clock_us + 10, 5)])
    assert spans(run) == [("a", 0, 5), ("b", 10, 5)]
    assert notices(run) == {"impossible_time": 5}


def test_zero_is_a_time_like_any_other_on_a_clock_that_starts_there():
    assert spans(loaded([x("a", 0, 5), x("b", 6e8, 5)])) == [("a", 0, 5), ("b", 6e8, 5)]


def test_missing_and_negative_durations_count_as_zero():
    run = loaded(
        [
            point("X", "none", 1),
            x("negative", 2, -1),
            x("huge", 3, 1e18),
            point("X", "thread time", 4, tdur=3),
        ]
    )
    assert run.events.duration_us.tolist() == [0, 0, 0, 3]
    assert notices(run) == {"missing_duration": 2, "negative_duration": 1}


@pytest.mark.parametrize("days", [27, 10_000])
def test_an_event_that_is_too_long_is_refused(days):
    day_us = 24 * 3600 * 10**6
    assert spans(loaded([x("long", 1, 26 * day_us)])) == [("long", 0, 26 * day_us)]
    with pytest.raises(ProfileError, match="more than 26 days"):
        loaded([x("short", 1, 5), x("long", 2, days * day_us)])


def test_overlapping_kernels_are_siblings_and_busy_time_is_their_union():
    kernels = [
        x(name, ts, dur, "kernel", 0, 7)
        for name, ts, dur in (("a", 0, 50), ("b", 10, 10), ("c", 40, 30))
    ]
    run = loaded([x("ProfilerStep#1", 0, 100, "user_annotation"), *kernels])
    assert (run.events.parent == -1).all()
    assert run.steps.compute_us.tolist() == [70]
    assert notices(run) == {"partial_overlap": 2}


def launch(number):
    return x("cudaLaunchKernel", number, 1, "cuda_runtime", correlation=number)


def test_missing_gpu_work_is_reported():
    kernel = x("k", 5, 1, "kernel", 0, 7, correlation=1)
    assert notices(loaded([launch(1), kernel])) == {}
    assert notices(loaded([launch(1), launch(2), kernel])) == {"launches_without_kernels": 1}
    assert "no_device_events" in notices(loaded([launch(1)]))
    gpus = [{"id": 0, "totalGlobalMem": 2**30}]
    assert notices(loaded([x("op", 1, 1)], deviceProperties=gpus)) == {"no_device_events": 1}
    built = space({"/host:CPU": {"t": [("op", 0, 1)]}, "/device:GPU:0": {}})
    assert notices(nbprofile.load(built.SerializeToString())) == {"no_device_events": 1}


def test_the_profilers_own_warnings_are_passed_on():
    run = loaded([x("op", 1, 1)], WARNING=["Exceeded max GPU buffer count"], INFO=["fine"])
    assert notices(run) == {"profiler_warning": 1}
    assert "Exceeded max GPU buffer count" in run.notices.message[0]
    overflowed = point("M", "trace_buffer_overflowed", 0, args={"overflowed_at_ts": 1})
    assert notices(loaded([x("op", 1, 1), overflowed])) == {"event_cap": 1}


def test_a_trace_that_stops_at_a_known_cap_is_reported():
    events = b",".join(b'{"ph":"i","ts":%d}' % i for i in range(1_000_000))
    assert notices(nbprofile.load(b"[%b]" % events)) == {"event_cap": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "2 GB"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "Git LFS"),
        (b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML"),
        (b'// exported\n{"traceEvents": [{"ph": "i", "ts": 1}]}', "a comment"),
        (b'```json\n[{"ph": "i", "ts": 1}]\n```\n', "Markdown fence"),
        (b"// a program\nint main() {}\n", "format is unknown"),
        (b'{"learning_rate": 0.1}', "not a trace"),
        (b'[{"loss": 1}, {"loss": 2}]', "not a trace"),
        (b"[1, 2, 3]", "not a trace"),
        (b'{"traceEvents": 5}', "not a trace"),
        (b'{"traceEvents": []}', "no events"),
        (b'{"schemaVersion": 1, "deviceProp', "cut short"),
        (b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f" + bytes(56), "Riegeli"),
        (bytes(12) + b"\x1a\x0dbrain.Event:2", "TensorBoard event file"),
        (b"\x1f\x8b\x08", "compressed data is cut short"),
        (b"HloModule jit_f, is_scheduled=true\n", "load_hlo"),
        (HLO_DUMP.read_bytes(), "load_hlo"),
        (HLO_DUMP.read_bytes()[2:], "load_hlo"),
        (pickle.dumps({"segments": [], "device_traces": []}), "empty memory snapshot"),
        (pickle.dumps({"weights": [1.0]}, 2), "Python pickle"),
        (b"step,loss\n1,0.5\n", "format is unknown"),
        (b"\n\nsome notes\n", "format is unknown"),
        (bytes(range(256)), "format is unknown"),
    ],
)
def test_what_is_no_profile_is_named(tmp_path, content, cause):
    path = tmp_path / "host.xplane.pb"
    path.write_bytes(content)
    with pytest.raises(ProfileError, match=cause) as refusal:
        nbprofile.load(path)
    assert str(path) in str(refusal.value)


@pytest.mark.parametrize(
    ("table", "cause"), [("CUPTI_ACTIVITY_KIND_KERNEL", "Nsight Systems"), ("runs", "database")]
)
def test_a_database_is_named(tmp_path, table, cause):
    with closing(sqlite3.connect(tmp_path / "report")) as database:
        database.execute(f"CREATE TABLE {table} (start INTEGER)")
    with pytest.raises(ProfileError, match=cause):
        nbprofile.load(tmp_path / "report")


def test_an_hlo_dump_is_no_run():
    assert nbprofile.runs(LOGS)["hosts"].tolist() == [1]


def test_the_damaged_samples(samples):
    for name, wanted in json.loads((samples / "damaged" / "expected.json").read_text()).items():
        path = samples / "damaged" / name
        if "error_mentions" in wanted:
            with pytest.raises(ProfileError, match=re.compile(wanted["error_mentions"])):
                nbprofile.load(path)
            continue
        run = nbprofile.load(path)
        events = run.events.sort_values("start_us")
        assert len(events) >= wanted.get("min_events", 1), name
        for key, column in (("names", "name"), ("self_us", "self_us"), ("start_us", "start_us")):
            assert key not in wanted or events[column].tolist() == wanted[key], name
        assert wanted["notice"] in (None, not run.notices.empty), name
