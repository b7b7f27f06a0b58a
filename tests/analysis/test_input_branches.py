"""The Input tab's work follows the size of the pipeline."""

import sys

import numpy as np
import pytest
from xspace_support import host

import nbprofile
from nbprofile.run import profile_of
from nbprofile.widget import panels

STEPS = 3


def zipped(branches, stage):
    """Each branch in turn makes the loop wait 7 µs for its source."""
    lines = {"loop": []}
    for began in range(0, STEPS * (10 * branches + 100), 10 * branches + 100):
        lines["loop"] += [
            ("Iterator::Root", began, 10 * branches + 4, {"id": 1}),
            ("Iterator::Root::Zip", began + 1, 10 * branches + 2, {"id": 2, "parent_id": 1}),
        ]
        for i in range(branches):
            name, at, id_ = f"Iterator::Root::Zip[{i}]::{stage}", began + 2 + 10 * i, 10 + 2 * i
            lines["loop"].append((name, at, 9, {"id": id_, "parent_id": 2}))
            thread = lines.setdefault(f"ahead {i}" if stage == "Prefetch" else "loop", [])
            thread.append((f"{name}::Range", at + 1, 7, {"id": id_ + 1, "parent_id": id_}))
    return nbprofile.load(host(lines))


def side_by_side(pipelines):
    def calls(i):
        return [("Iterator::Root", 10**4 * step + i, 5000, {"id": i + 1}) for step in range(STEPS)]

    return nbprofile.load(host({f"thread {i}": calls(i) for i in range(pipelines)}))


def work(run):
    """The lines that Python runs, and the elements of the arrays that functions return."""
    counts = np.zeros(2, np.int64)

    def count(_frame, event, result):
        counts[0] += event == "line"
        counts[1] += result.size if isinstance(result, np.ndarray) else 0
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        panels.build(panels.Shown(profile_of(run)), "input")
    finally:
        sys.settrace(before)
    return counts


@pytest.mark.once
@pytest.mark.parametrize(
    "make",
    [lambda n: zipped(n, "Map"), lambda n: zipped(n, "Prefetch"), side_by_side],
    ids=["maps", "prefetches", "pipelines"],
)
def test_five_times_the_branches_are_five_times_the_work(make):
    work(make(2))
    assert (work(make(1000)) < 6 * work(make(200))).all()


@pytest.mark.parametrize("stage", ["Map", "Prefetch"])
def test_each_branch_answers_for_its_own_wait(stage):
    waits_us = zipped(40, stage).tf_data.bottlenecks.set_index("stage")["wait_us"]
    for i in range(40):
        name = f"Iterator::Root::Zip[{i}]::{stage}"
        assert waits_us[[name, f"{name}::Range"]].tolist() == pytest.approx([2 * STEPS, 7 * STEPS])
