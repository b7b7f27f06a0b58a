"""Exports, read back by nbprofile and by other readers."""

import gzip
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from json_support import dumped, point, x

import nbprofile
from nbprofile import ProfileError
from nbprofile.export import parquet, trace_json
from nbprofile.formats import trace_event

PIPELINE = Path(__file__).parents[1] / "data" / "tf_data" / "2.22" / "mild.xplane.pb.gz"
COLUMNS = ["process", "track", "name", "category", "start_us", "duration_us", "self_us", "depth"]


def described(run):
    """Each event with its parent, in a form that does not depend on ids."""
    events = list(run.events[COLUMNS].itertuples(index=False, name=None))
    return [
        (own, events[p] if p >= 0 else None)
        for own, p in zip(events, run.events["parent"], strict=True)
    ]


def links(run):
    events = described(run)
    return Counter((events[row.source], events[row.target]) for row in run.flows.itertuples())


def reloaded(run, path):
    run.to_trace_json(path)
    return nbprofile.load(path)


@pytest.mark.parametrize(
    "name",
    [
        "recorded/async_steps.json",
        "recorded/chromium.json.gz",
        "recorded/chromium.pftrace",
        "recorded/jax_train.xplane.pb",
        "recorded/keras_fit.xplane.pb",
        "damaged/partial_overlap.json",
        "damaged/epoch_nanoseconds.json",
        "public/tf_gpu_worker*",
        "public/torch_alexnet*",
        "public/tpu_inference*",
    ],
)
def test_samples_load_back_to_the_same_events(samples, tmp_path, name):
    run = nbprofile.load(samples / name)
    back = reloaded(run, tmp_path / "out.json")
    assert Counter(described(back)) == Counter(described(run))
    assert Counter(map(tuple, back.counters.values[:, 1:])) == Counter(
        map(tuple, run.counters.values[:, 1:])
    )


def test_arguments_and_flows_load_back(tmp_path):
    run = nbprofile.load(PIPELINE)
    back = reloaded(run, tmp_path / "mild.json.gz")
    document = json.loads(gzip.decompress((tmp_path / "mild.json.gz").read_bytes()))
    assert sum(each["ph"] in "XBibn" for each in document["traceEvents"]) == len(run.events)
    assert len(run.flows) and links(back) == links(run)

    def with_args(each):
        args = each.args().sort_index(axis=1).astype(object).values
        return Counter(zip(described(each), (repr(list(row)) for row in args), strict=True))

    assert with_args(back) == with_args(run)


def test_a_flow_stays_with_an_event_that_starts_with_its_child(tmp_path):
    records = [
        {"ph": "X", "name": "parent", "ts": 10, "dur": 9, "bind_id": 1, "flow_out": True},
        {"ph": "X", "name": "child", "ts": 10, "dur": 2},
        {"ph": "X", "name": "next child", "ts": 12, "dur": 2},
        {"ph": "X", "name": "target", "ts": 30, "dur": 1, "bind_id": 1, "flow_in": True},
        {"ph": "C", "name": "early", "ts": 4, "args": {"value": 1}},
    ]
    run = nbprofile.load(json.dumps(records).encode())
    back = reloaded(run, tmp_path / "out.json")
    assert back.events["name"][back.flows["source"]].tolist() == ["parent"]
    assert back.counters["time_us"].tolist() == [-6]
    written = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert min(each["ts"] for each in written) == 0


def test_times_finer_than_a_nanosecond_are_written_as_both_ends(tmp_path):
    times = [("outer", 0, 2.0012), ("a", 0, 1.0006), ("b", 1.0006, 1.0006), ("tick", 2.0012, 0)]
    records = [{"ph": "X", "name": name, "ts": ts, "dur": dur} for name, ts, dur in times]
    run = nbprofile.load(json.dumps(records).encode())
    assert described(reloaded(run, tmp_path / "out.json")) == described(run)
    written = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert "".join(each["ph"] for each in written if each["ph"] != "M") == "XBBEBEE"


def test_async_spans_keep_their_steps(tmp_path):
    with nbprofile.record(framework="none") as recording:
        first, second = nbprofile.span("request").start(), nbprofile.span("request").start()
        for request in (second, first):
            request.step("decode")
            request.step("run")
            request.end()
    back = reloaded(recording.run, tmp_path / "out.json")
    assert Counter(described(back)) == Counter(described(recording.run))


def test_hosts_load_back_as_hosts(tmp_path):
    for host in ("a: 1", "b"):
        (tmp_path / f"{host}.json").write_text('[{"ph":"X","name":"op","pid":3,"ts":1,"dur":1}]')
    back = reloaded(nbprofile.load(tmp_path / "*"), tmp_path / "out" / "both.json")
    places = back.events[["host", "process"]].values.tolist()
    assert places == [["a: 1", "process 3"], ["b", "process 3"]]
    written = json.loads((tmp_path / "out" / "both.json").read_text())["traceEvents"]
    shown = [each["args"]["name"] for each in written if each["name"] == "process_name"]
    assert shown == ["a: 1: process 3", "b: process 3"]


def test_recording_windows_load_back(tmp_path):
    events = [x("op", ts, 2, pid=f"rank {rank}") for rank in (0, 1) for ts in (10, 500)]
    trace = trace_event.read(dumped([*events, point("C", "n", 4, "rank 0", args={"v": 1})]), "job")
    trace.windows = {"rank 1": np.array([[0, 2_000_000], [490_000_000, 492_000_001]])}
    trace_json.write(trace, [], tmp_path / "out.json")
    back = trace_event.read((tmp_path / "out.json").read_bytes(), "out")
    assert {host: rows.tolist() for host, rows in back.windows.items()} == {
        "rank 1": [[0, 2_000_000], [490_000_000, 492_000_001]]
    }


def test_parquet_holds_every_frame(tmp_path):
    run = nbprofile.load(PIPELINE)
    run.to_parquet(tmp_path / "new")
    frames = {name: getattr(run, name) for name in ("counters", "flows", "notices")}
    frames |= {"events": run.events.reset_index()}
    for name in ("pipelines", "iterators", "calls", "slowest_calls", "bottlenecks"):
        frames[f"tf_data_{name}"] = getattr(run.tf_data, name)
    for name, frame in frames.items():
        table = pq.read_table(tmp_path / "new" / f"{name}.parquet")
        assert table.column_names == list(frame)
        for column in frame:
            values = [None if pd.isna(value) else value for value in frame[column]]
            assert table[column].to_pylist() == values, (name, column)
    assert pq.read_table(tmp_path / "new" / "args.parquet").num_rows == len(run.events)


def test_parquet_gives_each_argument_one_type_and_a_name_of_its_own(tmp_path):
    args = [{"id": 2**64 - 1, "ID": "x", "mixed": 1, "dims": [[1], []]}, {"mixed": "a"}]
    records = [{"ph": "i", "name": "a", "ts": ts, "args": own} for ts, own in enumerate(args)]
    nbprofile.load(json.dumps(records).encode()).to_parquet(tmp_path)
    assert pq.read_table(tmp_path / "args.parquet").to_pydict() == {
        "id": [0, 1],
        "id_": [2**64 - 1, None],
        "ID__": ["x", None],
        "mixed": ["1", "a"],
        "dims": ["[[1],[]]", None],
    }


def test_parquet_types_an_argument_by_all_its_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_ROWS", 1000)
    given = {
        "late text": {0: 1, 2500: "a"},
        "late float": {999: 1, 1000: 0.5},
        "late unsigned": {1: 1, 2: 2, 2499: 2**63},
        "flag": {7: True},
        "common": {i: [i] for i in range(0, 2501, 3)},
        "never": {3: None},
    }
    args = [{key: own[i] for key, own in given.items() if i in own} for i in range(2501)]
    records = [{"ph": "i", "name": "a", "ts": ts, "args": own} for ts, own in enumerate(args)]
    nbprofile.load(json.dumps(records).encode()).to_parquet(tmp_path)
    given["late text"][0] = "1"
    given["common"] = {i: f"[{i}]" for i in given["common"]}
    wanted = {key: [own.get(i) for i in range(2501)] for key, own in given.items()}
    assert pq.ParquetFile(tmp_path / "args.parquet").num_row_groups == 3
    assert pq.read_table(tmp_path / "args.parquet").to_pydict() == {"id": [*range(2501)], **wanted}
    types = pd.read_parquet(tmp_path / "args.parquet")[list(given)].dtypes.astype(str).tolist()
    assert types == ["string", "float64", "UInt64", "boolean", "string", "string"]


def test_parquet_leaves_no_frame_behind_in_the_run(tmp_path):
    run = nbprofile.load(PIPELINE)
    run.to_parquet(tmp_path)
    assert not any(isinstance(each, pd.DataFrame) for each in vars(run).values())


def test_refusals(tmp_path, monkeypatch):
    run = nbprofile.load(PIPELINE)
    (tmp_path / "file").touch()
    for export in (run.to_trace_json, run.to_parquet):
        with pytest.raises(ProfileError, match="Cannot write"):
            export(tmp_path / "file" / "below")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ProfileError, match="pip install pyarrow"):
        run.to_parquet(tmp_path)
