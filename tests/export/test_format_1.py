"""Files that the first release's `to_trace_json` wrote. They must go on opening whole."""

from pathlib import Path

from json_support import links

import nbprofile

FILES = Path(__file__).parents[1] / "data" / "format_1"
COLUMNS = ["host", "process", "track", "name", "start_us", "duration_us"]


def exported(host, late_us):
    """The events that the release was given for a host."""
    return [
        [host, "GPU 0", "thread 7", "gemm", 30 + late_us, 40],
        [host, "python: main", "request", "request", 20, 60],
        [host, "python: main", "thread 1", "ProfilerStep#0", 0, 100],
        [host, "python: main", "thread 1", "cudaLaunchKernel", 10 + late_us, 5],
    ]


def test_one_host():
    run = nbprofile.load(FILES / "one_host.json")
    assert sorted(run.events[COLUMNS].values.tolist()) == exported("one_host", 0)
    assert run.counters.values.tolist() == [["one_host", "python: main", "queue", 50, 3]]
    assert links(run) == [("cudaLaunchKernel", "gemm", "launch")]
    assert run.notices.empty


def test_two_hosts():
    run = nbprofile.load(FILES / "two_hosts.json")
    events = run.events
    assert sorted(events[COLUMNS].values.tolist()) == [
        *exported("worker-a", 0),
        *exported("worker-b", 10),
    ]
    assert run.counters.values.tolist() == [
        ["worker-a", "python: main", "queue", 50, 3],
        ["worker-b", "python: main", "queue", 50, 13],
    ]
    for end in ("source", "target"):
        assert sorted(events["host"][run.flows[end]]) == ["worker-a", "worker-b"]
    assert run.args()["correlation"].dropna().tolist() == [7] * 4
    assert run.notices.empty
