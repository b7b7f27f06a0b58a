"""A log directory that the first release's `record()` wrote. It must go on opening whole.

It is as written, but for a temporary folder taken out of PyTorch's `traceName`.
"""

import shutil
from pathlib import Path

import pytest
from json_support import notices

import nbprofile

LOGDIR = Path(__file__).parents[1] / "data" / "format_1" / "recording"
# The name, parent, start and duration of each event, as the release read them.
EVENTS = [
    ("Iteration Start: PyTorch Profiler", None, 0, 0),
    ("PyTorch Profiler (0)", None, 0, 3302.606),
    ("batch", None, 261.659, 2621.984),
    ("make", "batch", 266.917, 172.756),
    ("aten::empty", None, 392.138, 42.173),
    ("use", "batch", 439.673, 2443.970),
    ("aten::neg", None, 471.436, 2387.306),
    ("batch", None, 2898.606, 48.051),
    ("make", "batch", 2901.891, 26.178),
    ("aten::empty", None, 2917.018, 7.922),
    ("use", "batch", 2928.069, 18.588),
    ("aten::neg", None, 2931.650, 13.590),
    ("request", None, 2949.321, 243.582),
    ("left open", None, 3247.694, 23.225),
    ("Record Window End", None, 3503.795, 0),
]


@pytest.fixture(params=["folder", "zip"])
def source(request, tmp_path):
    is_folder = request.param == "folder"
    return LOGDIR if is_folder else shutil.make_archive(tmp_path / "logs", "zip", LOGDIR)


def test_spans_and_ops_are_one_host_on_one_clock(source):
    assert nbprofile.runs(source)[["run", "hosts"]].values.tolist() == [["2026_12_26_07_18_18", 1]]
    events = nbprofile.load(source).events.sort_values(["start_us", "duration_us"])
    assert set(events["host"]) == {"box"}
    assert [
        (e.name, events["name"].get(e.parent), round(e.start_us, 3), round(e.duration_us, 3))
        for e in events.itertuples()
    ] == EVENTS


def test_spans_keep_their_steps_arguments_and_notices(source):
    run = nbprofile.load(source)
    assert run.spans[["span", "step", "count"]].values.tolist() == [
        ["batch", "", 2],
        ["batch", "make", 2],
        ["batch", "use", 2],
        ["request", "", 1],
        ["left open", "", 1],
    ]
    args = run.args().set_index(run.events["name"])
    assert args.loc["batch", ["number", "split"]].values.tolist() == [[0, "train"], [1, "train"]]
    assert args.loc["request", ["thread", "end_thread"]].tolist() == ["MainThread", "worker"]
    assert args.loc["left open", "unfinished"]
    assert notices(run) == {"unfinished_spans": 1}
