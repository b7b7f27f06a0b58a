"""Tiny inputs in the shape of traces that once got a wrong answer, and what holds of any trace."""

from pathlib import Path

import invariants
import pytest
from gpu_support import LOADER, Job
from hypothesis import given
from hypothesis import strategies as st
from jobs import recorded
from jobs.recorded import DATA
from json_support import loaded, x

import nbprofile

EXPECTED = {
    f"{folder}/{case.get('case', name)}": case
    for folder in ("reported", "field")
    for name, case in recorded.expected(folder).items()
}


def check_right(path, right):
    names = {"run": recorded.load(path)}
    if any("rows" in expression for expression in right):
        names["rows"] = nbprofile.summarize(path)
    assert {expression: eval(expression, names) for expression in right} == right


@pytest.mark.parametrize("name", EXPECTED)
def test_a_reported_input(name):
    check_right(DATA / name, EXPECTED[name]["right"])


@pytest.mark.parametrize("name", [name for name in EXPECTED if "right_compared" in EXPECTED[name]])
def test_a_reported_pair(name):
    before, after = DATA / name, (DATA / name).with_name("after.json")
    names = {"change": nbprofile.compare(before, after), "undone": nbprofile.compare(after, before)}
    right = EXPECTED[name]["right_compared"]
    assert {expression: eval(expression, names) for expression in right} == right


def test_the_public_captures(samples, expected):
    for name, values in expected.items():
        if "right" in values:
            check_right(samples / name, values["right"])


EXAMPLES = Path(nbprofile.__file__).parent / "examples"
NO_PROFILES = (".py", ".pyc", "expected.json", "measured.json", ".hlo.pb")
FILES = [
    path
    for path in sorted([*DATA.rglob("*.*"), *EXAMPLES.glob("*.gz")])
    if path.is_file() and not path.name.endswith(NO_PROFILES)
]
FOLDERS = [DATA / "planted/ranks_skewed_clocks", DATA / "format_1/recording"]
FOLDERS += [DATA / name for name in EXPECTED if (DATA / name).is_dir()]


@pytest.mark.once
@pytest.mark.parametrize("path", FILES + FOLDERS, ids=lambda path: "/".join(path.parts[-2:]))
def test_what_holds_of_every_fixture(path):
    invariants.check(recorded.load(path))


@pytest.mark.once
@pytest.mark.parametrize("folder", ["public", "recorded", "tfdata", "planted/*"])
def test_what_holds_of_every_sample(samples, folder):
    others = (".txt", "expected.json", "_cured.json.gz")
    paths = [path for path in samples.glob(f"{folder}/*") if not path.name.endswith(others)]
    assert paths
    copied = {path.with_suffix("").relative_to(DATA) for path in DATA.glob("planted/*/*")}
    for path in paths:
        if path.with_suffix("").relative_to(samples) not in copied:
            invariants.check(recorded.load(path))


LENGTH = st.sampled_from([0, 3, 30, 400, 5000])
ACTION = st.one_of(
    st.tuples(st.just("kernel"), LENGTH, st.sampled_from([7, 8])),
    st.tuples(
        st.sampled_from(["nccl", "copy", "sync", "load", "python", "pause"]), LENGTH, st.just(9)
    ),
)


@given(st.lists(ACTION, min_size=1, max_size=12), st.integers(1, 5), st.booleans())
def test_what_holds_of_any_gpu_job(actions, count, markers):
    def step(job):
        for action, length, stream in actions:
            match action:
                case "kernel":
                    job.launch("gemm", length, stream=stream)
                case "nccl":
                    job.launch("ncclKernel_AllReduce", length, stream=stream)
                case "copy":
                    job.launch("Memcpy HtoD", length, cat="gpu_memcpy", stream=stream)
                case "sync":
                    job.sync()
                case "load":
                    job.host(LOADER, length, "user_annotation")
                case "python":
                    job.host("train.py(3): log", length, "python_function")
                case "pause":
                    job.now += length
        job.host("aten::add_", 5)

    invariants.check(Job(markers).steps(step, count))


NAMES = [
    ("ProfilerStep#", "user_annotation"),
    ("Optimizer.step#SGD.step", "user_annotation"),
    (LOADER, "user_annotation"),
    ("gloo:all_reduce", "user_annotation"),
    ("aten::mm", "cpu_op"),
    ("AddBackward0", "cpu_op"),
    ("train.py(3): log", "python_function"),
    ("<built-in function next>", "python_function"),
    ("PjitFunction(f)", ""),
    ("backend_compile", ""),
    ("cudaLaunchKernel", "cuda_runtime"),
    ("cudaMemcpyAsync", "cuda_runtime"),
    ("cudaStreamSynchronize", "cuda_runtime"),
    ("gemm", "kernel"),
    ("ncclKernel_AllReduce", "kernel"),
    ("Memcpy DtoH", "gpu_memcpy"),
]
EVENT = st.tuples(
    st.sampled_from(NAMES),
    st.integers(0, 30),
    st.integers(0, 12),
    st.integers(1, 2),
    st.integers(0, 4),
)


@given(st.lists(EVENT, min_size=1, max_size=30))
def test_what_holds_of_events_in_no_sensible_order(drawn):
    events = []
    for (name, category), start, length, thread, correlation in drawn:
        pid = 0 if category in ("kernel", "gpu_memcpy") else 1
        events.append(
            x(name, start * 500, length * 500, category, pid, thread, correlation=correlation)
        )
    invariants.check(loaded(events))
