"""Ranks merged into one JSON file, in the ways that real tools and scripts merge them."""

import gzip
import json
from pathlib import Path

import pytest
from json_support import dumped, loaded, point, x

import nbprofile
from nbprofile.formats import trace_event

REPORTED = Path(__file__).parents[1] / "data" / "reported"
RANKS = range(3)


def recorded(rank, cpu, gpu, start=0):
    """One rank's file as PyTorch lays it out. Every rank uses the same correlation and flow ids."""
    events = [x(f"ProfilerStep#{n}", start + 100 * n, 100, "user_annotation", cpu) for n in (1, 2)]
    for n in (1, 2):
        at = start + 100 * n + 10 + rank
        events += [
            x("cudaLaunchKernel", at, 2, "cuda_runtime", cpu, correlation=n),
            point("s", "ac2g", at, cpu, cat="ac2g", id=n),
            x("gemm", at + 20, 30, "kernel", gpu, 7, correlation=n, device=0),
            point("f", "ac2g", at + 20, gpu, 7, cat="ac2g", id=n, bp="e"),
        ]
    events += [
        point("C", "memory", start + 150, cpu, args={"value": rank}),
        x("PyTorch Profiler (0)", start + 99, 202, "Trace", "Spans", "PyTorch Profiler"),
        point("i", "Record Window End", start + 301, "", ""),
    ]
    return [event | {"args": event.get("args", {}) | {"truth": rank}} for event in events]


def named(pid, name):
    return point("M", "process_name", 0, pid, args={"name": name})


def appended(cpu, gpu):
    return [event for rank in RANKS for event in recorded(rank, cpu(rank), gpu(rank))]


def relabelled(label):
    return [e | {"pid": label(e["args"]["truth"], e["pid"])} for e in appended(lambda _: 40, int)]


def offset():
    return appended(lambda rank: 40 + 1000 * rank, lambda rank: 1000 * rank)


def bare(events):
    return [event for event in events if isinstance(event["pid"], int)]


BY_RANK = ["rank 0", "rank 1", "rank 2"]
BY_PID = ["job pid 40", "job pid 1040", "job pid 2040"]
MERGES = {
    "SGLang": (
        relabelled(lambda rank, pid: f"[TP0{rank}-DP00] {pid}"),
        ["TP00-DP00", "TP01-DP00", "TP02-DP00"],
    ),
    "rank in the pid": (relabelled(lambda rank, pid: f"rank{rank}_pid{pid}"), BY_RANK),
    "one pid for each rank": (relabelled(lambda rank, _: f"Rank {rank}"), BY_RANK),
    "TraceFuse": (
        offset()
        + [named(40 + 1000 * rank, f"RANK {rank} - CPU") for rank in RANKS]
        + [named(1000 * rank, f"RANK {rank} - GPU") for rank in RANKS],
        BY_RANK,
    ),
    "older TraceFuse": (
        [e | {"args": e["args"] | {"rank": e["args"]["truth"], "pid_raw": 0}} for e in offset()],
        BY_RANK,
    ),
    "offset pids": (offset(), BY_PID),
    "every GPU is pid 0": (appended(lambda rank: 40 + 1000 * rank, lambda _: 0), BY_PID),
    "containers": (
        appended(lambda _: 1, lambda _: 0),
        ["job pid 1 (0)", "job pid 1 (1)", "job pid 1 (2)"],
    ),
    "sorted by time": (sorted(bare(offset()), key=lambda event: event["ts"]), BY_PID),
    "GPUs last": (sorted(bare(offset()), key=lambda event: event["tid"]), BY_PID),
    "GPUs first": (sorted(bare(offset()), key=lambda event: -event["tid"]), BY_PID),
}


@pytest.mark.parametrize("merge", MERGES)
def test_each_rank_is_a_host_with_its_own_ids(merge, tmp_path):
    events, hosts = MERGES[merge]
    (tmp_path / "job.json").write_bytes(dumped(events))
    run = nbprofile.load(tmp_path / "job.json")
    truth = run.args()["truth"].to_numpy(int)
    assert truth.tolist() == sorted(truth)
    assert run.events["host"].tolist() == [hosts[rank] for rank in truth]
    assert sorted(truth[run.flows["source"]]) == [0, 0, 1, 1, 2, 2]
    assert truth[run.flows["source"]].tolist() == truth[run.flows["target"]].tolist()
    memory = run.counters[run.counters["name"] == "memory"]
    assert dict(zip(memory["host"], memory["value"], strict=True)) == dict(
        zip(hosts, RANKS, strict=True)
    )


def test_the_reported_file():
    run = nbprofile.load(REPORTED / "merged_ranks.json")
    assert run.steps["duration_us"].round().tolist() == [10_000] * 8
    process = run.events["process"]
    pairs = list(zip(process[run.flows["source"]], process[run.flows["target"]], strict=True))
    assert (
        sorted(pairs) == [("process 4100", "process 0")] * 8 + [("process 4101", "process 1")] * 8
    )


def test_launch_times_say_whose_gpu_it_is_when_order_does_not():
    events = bare(recorded(0, 40, 1) + recorded(1, 41, 0, start=50))
    run = loaded(sorted(events, key=lambda event: event["ts"]))
    assert run.args()["truth"].groupby(run.events["host"], observed=True).nunique().tolist() == [
        1,
        1,
    ]


def test_each_host_has_its_gpu_properties():
    trace = trace_event.read(dumped(offset(), deviceProperties=[{"id": 0, "name": "H100"}]), "job")
    assert {place: said["name"] for place, said in trace.properties.items()} == {
        (host, f"process {1000 * rank}"): "H100" for rank, host in enumerate(BY_PID)
    }


def test_async_ids_are_each_ranks_own():
    times = [(0, "b", 0), (1, "b", 1), (0, "e", 5), (1, "e", 9)]
    run = loaded([point(ph, "fetch", ts, f"rank {r}", cat="io", id=1) for r, ph, ts in times])
    assert run.events[["host", "duration_us"]].values.tolist() == [["rank 0", 5], ["rank 1", 8]]


def test_xla_hosts():
    events = json.loads((REPORTED / "xla_gpu.trace.json").read_text())["traceEvents"]
    run = loaded([event | {"pid": event["pid"] + by} for by in (0, 1000) for event in events])
    sizes = run.events.groupby(["host", "process"], observed=True).size()
    assert sizes.tolist() == [5, 10, 5, 10]


@pytest.mark.parametrize(
    "events",
    [
        pytest.param(recorded(0, 40, 0) + recorded(0, 40, 1)[2:-3], id="two GPUs"),
        pytest.param([x("aten::stack", 120, 5, pid=41), *recorded(0, 40, 0)], id="a worker"),
        pytest.param(recorded(0, 40, 0) + recorded(0, 40, 0, start=9000), id="two windows"),
        pytest.param([*recorded(0, 40, 0), named(40, "rank 3")], id="one rank"),
        pytest.param(
            [x("a", 1, 1, pid=1), x("a", 1, 1, pid=2), named(1, "GPU: 0"), named(2, "Tab: news")],
            id="colons in names",
        ),
    ],
)
def test_one_process_with_its_helpers_is_one_host(events):
    assert trace_event.read(dumped(events), "job").hosts == ["job"]


def test_real_ranks_appended_are_as_their_files(samples):
    files = sorted((samples / "public" / "torch_two_ranks").iterdir())
    texts = [gzip.decompress(file.read_bytes()) for file in files]
    merged = loaded([event for text in texts for event in json.loads(text)["traceEvents"]])
    apart = nbprofile.load(files)
    sizes = [run.events.groupby("host", observed=True).size().tolist() for run in (merged, apart)]
    assert sorted(sizes[0]) == sorted(sizes[1])
    assert len(merged.flows) == len(apart.flows)
