"""The history of a whole block, and the end of its trace, with no framework."""

import json
import mmap
import pickle
import signal
import subprocess
import sys
import time

import invariants
import numpy as np
import pandas as pd
import pytest
from json_support import notices
from pods import trace, write

import nbprofile
from nbprofile import ProfileError, batches
from nbprofile.cli import main
from nbprofile.run import profile_of

COLUMNS = [
    "host",
    "step",
    "start_us",
    "duration_us",
    "traced",
    "gc_us",
    "core_wait_us",
    "rss_bytes",
]


def record(*logdir, **options):
    return nbprofile.record(*logdir, framework="none", **options)


def upload():
    time.sleep(0.3)


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """Its folder, its run, and how long each step took by its own clock."""
    folder, took_us, kept = tmp_path_factory.mktemp("logs"), [], []
    with record(folder, max_events=300) as recording:
        for step in range(400):
            began_s = time.perf_counter()
            with nbprofile.span("work"):
                time.sleep(0.001)
            if step == 350:
                upload()
            if step == 200:
                # An array might get memory that earlier tests have freed.
                kept.append(fresh := mmap.mmap(-1, 2**26))
                fresh[:: mmap.PAGESIZE] = bytes(2**26 // mmap.PAGESIZE)
            took_us.append(1e6 * (time.perf_counter() - began_s))
            recording.step()
    return folder, recording.run, np.array(took_us)


def test_every_step_is_there_with_its_time_and_memory(long_job):
    _, run, took_us = long_job
    history = run.history
    assert set(COLUMNS) <= set(history) and history["step"].tolist() == list(range(400))
    assert (history["duration_us"] >= took_us).all()
    assert np.median(history["duration_us"] / took_us) < 1.2
    assert history["rss_bytes"].iloc[-1] - history["rss_bytes"].iloc[0] > 0.8 * 2**26


def test_the_trace_ends_with_the_step_that_passes_the_limit(long_job):
    _, run, _ = long_job
    first = run.steps[run.steps["counted"] | run.steps["warmup"]]
    within = run.events["start_us"] < first["start_us"].max() + first["duration_us"].iloc[-1]
    assert 200 < within.sum() < 600 and len(first) < 200
    traced = run.history[run.history["traced"]]
    assert traced["step"].tolist() == run.steps["step"].tolist()
    assert traced["start_us"].tolist() == pytest.approx(run.steps["start_us"].tolist(), abs=50)
    assert "max_events=300" in run.notices.set_index("kind")["message"]["max_events"]
    assert "400 steps" in run.summary
    invariants.check(run)


def test_a_stall_after_the_trace_has_its_line(long_job):
    history = profile_of(long_job[1]).execution.history(0)
    (stack, took_ps), *_ = history.lines(350, 351).items()
    assert [name.rpartition(" ")[2] for _, name in stack[-2:]] == ["upload", "sleep"]
    assert took_ps / 1e12 > 0.25
    assert (350, 351) in zip(*history.fold_rows, strict=True)
    file, _, line = stack[-2][1].partition(" ")[0].rpartition(":")
    assert history.source[file][line].strip() == "time.sleep(0.3)"


def test_what_reads_a_folder_copes_with_its_history(long_job, tmp_path):
    folder, run, _ = long_job
    assert nbprofile.runs(folder)["hosts"].tolist() == [1] and len(nbprofile.summarize(folder)) == 1
    pd.testing.assert_frame_equal(nbprofile.load(folder).history, run.history)
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(nbprofile.load(folder))).history, run.history
    )
    run.to_parquet(tmp_path)
    assert len(pd.read_parquet(tmp_path / "history.parquet")) == 400
    run.to_trace_json(tmp_path / "trace.json")
    again = nbprofile.load(tmp_path / "trace.json")
    assert again.history["step"].tolist() == run.steps["step"].tolist()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:-99],
        lambda text: text.replace('"gc_ns":[', '"gc_ns":[1,'),
        lambda text: text.replace('"start_ns":[', '"start_ns":[1e99,'),
    ],
)
def test_a_damaged_history_is_a_notice(long_job, damage, tmp_path):
    files = {each.name: each.read_text() for each in long_job[0].rglob("*.json")}
    for name, text in files.items():
        (tmp_path / name).write_text(damage(text) if "history" in name else text)
    run = nbprofile.load(tmp_path)
    assert notices(run)["unreadable_file"] == 1 and len(run.steps) == len(long_job[1].steps)


def test_another_file_of_that_name_is_passed_over(tmp_path):
    files = {"a.pt.trace.json": trace(), "fit.history.json": json.dumps({"loss": [1]}).encode()}
    assert "unreadable_file" not in notices(nbprofile.load(write(tmp_path, files)))


def test_other_profilers_have_their_steps_or_nothing():
    run = nbprofile.example()
    assert run.history["duration_us"].tolist() == run.steps["duration_us"].tolist()
    assert run.history["traced"].all() and run.history["gc_us"].isna().all()
    empty = nbprofile.load(b'[{"ph": "X", "name": "a", "ts": 0, "dur": 1}]').history
    assert empty.empty and empty.dtypes.equals(run.history.dtypes)


def test_a_window_has_the_whole_block_around_it_once_that_has_ended():
    with record(skip=2, steps=2) as recording:
        for item in batches(range(8)):
            time.sleep(0.002)
            if item == 5:
                early = recording.run
                assert early.history["step"].tolist() == list(range(5))
    assert recording.run is early and early.notices.empty
    assert early.history["traced"].tolist() == [step in (2, 3) for step in range(8)]


def test_with_no_steps_it_is_by_time():
    began_s = time.perf_counter()
    with record() as recording:
        time.sleep(0.6)
        took_s = time.perf_counter() - began_s
    history = recording.run.history
    assert len(history) > 1 and profile_of(recording.run).execution.history(0).is_by_time
    assert 0.6 <= history["duration_us"].sum() / 1e6 < 1.2 * took_s


@pytest.mark.once
def test_spans_that_never_end_a_step_are_bounded_too():
    with record(max_events=1000) as recording:
        for _ in range(20_000):
            with nbprofile.span("work"):
                time.sleep(0.00002)
    assert 600 < len(recording.run.events) < 15_000


@pytest.mark.once
def test_slow_steps_are_traced_only_a_few_times():
    with record(max_events=100) as recording:
        for pause_s, count in [(0.0005, 500), (0.004, 110), (0.012, 40), (0.03, 24), (0.06, 20)]:
            for _ in batches(range(count)):
                time.sleep(pause_s)
    traced, steps = recording.run.history["traced"], recording.run.steps
    assert (traced & ~traced.shift(fill_value=True)).sum() == 3
    assert steps["step"].max() > 500 and not steps["counted"][steps["step"] > 100].any()


@pytest.mark.parametrize("bounds", [{"max_events": None}, {"max_events": 5, "steps": 300}])
def test_the_limit_is_lifted_by_none_and_by_steps(bounds):
    with record(**bounds) as recording:
        for _ in range(300):
            recording.step()
    assert len(recording.run.steps) == 300 and recording.run.notices.empty


@pytest.mark.parametrize("most", [0, -1, 2.5, "many", True])
def test_a_limit_that_cannot_be_is_refused(most):
    with pytest.raises(ProfileError, match="whole number of events"):
        record(max_events=most)


def test_the_command_refuses_one_too(capsys):
    assert main(["record", "--max-events", "many", __file__]) == 2
    assert "--max-events" in capsys.readouterr().err


KILLED = """
import os, signal, sys, time, nbprofile
from pathlib import Path
def crunch():
    time.sleep(0.005)
with nbprofile.record("logs", max_events=int(sys.argv[1])):
    for step in nbprofile.batches(range(10**5)):
        crunch()
        if step % 50 == 49 and list(Path("logs").rglob("*.history.json")):
            print(step, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.once
@pytest.mark.parametrize("most", [100, 10**6])
def test_a_job_that_is_killed_leaves_a_run(most, tmp_path):
    (tmp_path / "job.py").write_text(KILLED)
    done = subprocess.run([sys.executable, "job.py", str(most)], cwd=tmp_path, capture_output=True)
    assert done.returncode == -signal.SIGKILL
    run = nbprofile.load(tmp_path / "logs")
    assert 0 < len(run.history) <= int(done.stdout) and "killed" in run.summary
    assert "job_unfinished" in notices(run) and ("only_history" in notices(run)) == (most > 100)
    assert run.lines["function"][0] == "crunch" and "job.py:5" in run.summary
    invariants.check(run)
    run.to_html(tmp_path / "page.html")


TRACED = """
import sys, threading, time
from nbprofile.recording.limit import interrupts
def helper():
    pass
def slow_turn():
    for _ in range(20):
        time.sleep(0.005), helper()
    turns.append(1)
def keep_asking():
    while len(turns) < 2:
        interrupts.ask(threading.main_thread().ident, slow_turn), time.sleep(0.001)
turns = []
sys.settrace(lambda *_: None)
threading.Thread(target=keep_asking).start()
while len(turns) < 2:
    time.sleep(0.001)
"""


def test_a_turn_on_the_loops_thread_does_not_hang_a_job_under_a_debugger():
    subprocess.run([sys.executable, "-c", TRACED], check=True, timeout=120)
