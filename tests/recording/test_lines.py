"""The watch's lines and pauses, from real recordings with no framework."""

import functools
import gc
import json
import os
import runpy
import subprocess
import sys
import threading
import time
import weakref
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell

import nbprofile
from nbprofile.frameworks.recorders import OF_WATCH, RECORDING
from nbprofile.recording.boundary import Boundary
from nbprofile.recording.watch import scheduling
from nbprofile.recording.watch.lines.frames import Snapshot
from nbprofile.recording.watch.lines.stacks import Stacks
from nbprofile.recording.watch.lines.user_files import NOBODY, OURS, USER, UserFiles
from nbprofile.recording.watch.pauses import FOR_CORE, OF_COLLECTOR
from nbprofile.recording.watch.sampler import Sampler
from nbprofile.run import profile_of
from nbprofile.trace.intervals import Intervals

has_exact_lines = pytest.mark.skipif(
    sys.version_info < (3, 11) or (sys.version_info < (3, 12) and sys.gettrace() is not None),
    reason="there are only samples",
)
on_linux = pytest.mark.skipif(not scheduling.has_clocks(), reason="only Linux tells of waits")


def record(*args, **options):
    return nbprofile.record(*args, framework="none", **options)


def facts(run):
    trace = profile_of(run).trace
    return trace.properties[trace.hosts[0], RECORDING]


def of_category(run, category):
    return run.events.join(run.args()).query("category == @category")


def spin(seconds):
    until_s = time.thread_time() + seconds
    while time.thread_time() < until_s:
        for _ in range(2000):
            pass


def test_a_brief_line_tells_when_it_was_sampled(monkeypatch):
    monkeypatch.setattr("nbprofile.recording.watch.watch.FINE_S", 0.02)
    monkeypatch.setattr("nbprofile.recording.watch.sampler._FIRST_BUDGET_NS", 0)
    with record() as recording:
        for _ in range(50):
            with nbprofile.span("asleep"):
                nap(0.008)
            time.sleep(0.012)
    assert facts(recording.run)["sample_us"] >= 20_000
    naps = of_category(recording.run, "line").query("name.str.endswith('in nap')")
    at_us = (naps["start_us"] + naps["sampled_at_us"]).dropna().to_numpy(float)
    spans = recording.run.events.query("name == 'asleep'")
    since_us = at_us[:, None] - spans["start_us"].to_numpy()
    is_within = ((since_us > 0) & (since_us < spans["duration_us"].to_numpy())).any(axis=1)
    # Of any other moments in those lines, less than half would be.
    assert len(at_us) > 3 and is_within.mean() > 0.75


def nap(seconds=0.05):
    time.sleep(seconds)  # hunter2


def test_lines_nest_on_each_threads_track_and_survive_an_export(tmp_path):
    with record(tmp_path) as recording:
        thread = threading.Thread(target=nap, name="helper")
        thread.start()
        nap(len("hunter2") / 100)
        thread.join()
    recording.run.to_trace_json(tmp_path / "exported.json")
    for run in (recording.run, nbprofile.load(tmp_path / "exported.json")):
        tracks = [each.name for each in profile_of(run).trace.tracks if each.kind == "watch"]
        assert f"Lines of helper ({thread.native_id})" in tracks
        events = run.events
        sleeps = events[events["name"] == "time: sleep"]
        assert sleeps["track"].nunique() == 2
        line = nap.__code__.co_firstlineno + 1
        assert all(events["name"][sleeps["parent"]].str.endswith(f"test_lines.py:{line} in nap"))
        # Pytest's frames, and those that called it, are outside the block.
        assert set(events["category"][events["depth"] == 0]) <= set(OF_WATCH) - {"callee"}
        (texts,) = facts(run)["source"].values()
        assert texts[str(line)] == "    time.sleep(seconds)"
        assert '        nap(len("…") / 100)' in texts.values()
    assert not [path for path in tmp_path.rglob("*.json") if b"hunter2" in path.read_bytes()]


KNOWN = """
import hashlib, json
numbers, data, brief = list(range(900_000)), bytes(100_000), bytes(2048)
text = json.dumps(numbers[:150_000])
def spin():
    for _ in range(600_000):
        pass
def loop(end_step):
    for _ in range(60):
        end_step()
        {}
        {}
"""


@pytest.mark.parametrize(
    "lines",
    [
        ("spin()", "hashlib.md5(data)"),
        ("json.loads(text)", "hashlib.md5(data)"),
        ("[hashlib.md5(brief) for _ in range(1500)]", "hashlib.md5(data * 4)"),
        ("found = -1 in numbers", "found = not found"),
        pytest.param(("found = -1 in numbers", "json.loads('1')"), marks=has_exact_lines),
    ],
)
def test_what_holds_the_gil_is_not_charged_to_the_next_line(lines, tmp_path):
    (file := tmp_path / "known.py").write_text(KNOWN.format(*lines))
    loop, sampler = runpy.run_path(str(file))["loop"], Sampler(Boundary())
    sampler.start()
    loop(functools.partial(sampler.end_step, True))
    sampler.stop()
    taken, by_line = sampler.take(), Counter()
    pauses = sampler.take_pauses()
    waits = Intervals(pauses.start_ns, pauses.end_ns)[pauses.kind == FOR_CORE]
    ran_ns = taken.end_ns - taken.start_ns - waits.within(taken.start_ns, taken.end_ns)
    for stack, took_ns in zip(taken.stack.tolist(), ran_ns, strict=True):
        by_line.update({e.line: took_ns for e in sampler.stacks.named(stack) if "loop" in e.name})
    assert by_line[11] > by_line[12]


def named_at(source, **variables):
    """The stack at each call that a line makes, as the sampler would name it."""
    stacks, found = Stacks(UserFiles()), []
    stacks.begin_here()

    def note(frame, event, _):
        if event == "c_call" or (event == "call" and frame.f_code.co_filename != __file__):
            found.append(stacks.number(stacks.walk(frame)))

    scope = globals() | variables
    exec(compile(f"def run(local):\n    {source}", __file__, "exec"), scope)
    sys.setprofile(note)
    try:
        scope["run"](variables.get("local"))
    finally:
        sys.setprofile(None)
    stacks_named = (stacks.named(each) for each in found)
    return {each[2].name for each in stacks_named if len(each) > 2 and "in run" in each[1].name}


class Suspicious:
    """Any of its code that ran would be the job's."""

    def __getattribute__(self, name):
        if name != "append":
            raise SystemExit(name)
        return [].append


@pytest.mark.parametrize(
    ("source", "variables", "name"),
    [
        ("np.array([1] if local else [2])", {}, "numpy: array"),
        ("pause(0)", {"pause": time.sleep}, "time: sleep"),
        ("gc.collect(0)", {}, "gc: collect"),
        ("rows.tolist()", {"rows": np.ones(2)}, "numpy: ndarray.tolist"),
        ("local.tolist()", {"local": np.ones(2)}, "numpy: ndarray.tolist"),
        ("np.median([1, 2])", {}, "numpy: median"),
        ("local.iloc[0]", {"local": pd.DataFrame({"a": [1]})}, "pandas: DataFrame.iloc"),
        ("column.iloc[0]", {"column": pd.Series([1])}, "pandas: Series.iloc"),
        ("local.to_csv()", {"local": pd.DataFrame({"a": [1]})}, "pandas: DataFrame.to_csv"),
        ("local.describe()", {"local": pd.DataFrame({"a": [1]})}, "pandas: DataFrame.describe"),
        ("odd.append(1)", {"odd": Suspicious()}, "builtins: list.append"),
    ],
)
def test_a_callee_has_the_name_that_users_know(source, variables, name):
    # While a local's method is still in its decorator, as in pandas 2, its class is not known.
    assert named_at(source, **variables) - {"pandas: to_csv"} == {name}


def test_whose_files_are_whose(tmp_path, monkeypatch):
    files, main = UserFiles(), {"__name__": "__main__"}
    installed = tmp_path / "site-packages" / "trainer" / "loop.py"
    assert files.owner(np.__file__, vars(np)) == "numpy"
    assert files.owner(json.__file__, vars(json)) == "json"
    assert files.owner(nbprofile.__file__, vars(nbprofile)) == OURS
    assert files.owner(str(tmp_path / "src" / "mine" / "json.py"), {"__name__": "json"}) == USER
    assert files.owner(os.path.join(os.path.dirname(sys.executable), "train"), main) == NOBODY
    assert files.owner(str(tmp_path / "__autograph_generated_file1.py"), main) == NOBODY
    assert files.owner("<string>", main | {"__file__": "train.py"}) == NOBODY
    assert files.owner("<stdin>", main) == USER
    assert files.owner(str(installed), {}) == "trainer"
    spec = type("Spec", (), {"name": "trainer.__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", spec)
    assert UserFiles().owner(str(installed), {}) == USER


def test_a_files_name_holds_nothing_of_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "ada"))
    monkeypatch.syspath_prepend(tmp_path / "ada" / "project")
    paths = ("project/models/net.py", "elsewhere/net.py", "other/net.py")
    files = UserFiles()
    shown = [files.named(str(tmp_path / "ada" / each)).shown for each in paths]
    assert shown == ["models/net.py", "net.py", "net.py (2)"]


@pytest.mark.parametrize(
    "cell",
    [
        "\n\nwith nbprofile.record(framework='none') as r:\n    time.sleep(0.05)\nrun = r.run",
        "!echo\n\nwith nbprofile.record(framework='none') as r:\n    time.sleep(0.05)\nrun = r.run",
        "\n%%nbprofile run --framework none\n\ntime.sleep(0.05)",
    ],
)
def test_a_cell_has_its_number_and_its_lines_as_the_user_sees_them(cell, monkeypatch):
    monkeypatch.setattr(nbprofile, "show", lambda *_, **__: None)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance()
    try:
        shell.run_cell("import time, nbprofile\n%load_ext nbprofile", store_history=True)
        number = shell.execution_count
        shell.run_cell(cell, store_history=True).raise_error()
        first = shell.user_ns["run"].lines.iloc[0]
    finally:
        InteractiveShell.clear_instance()
    assert (first["file"], first["line"]) == (f"In[{number}]", 4)
    assert first["text"].strip() == "time.sleep(0.05)"


@has_exact_lines
def test_some_steps_have_every_line_however_short():
    def quick():
        return (lambda: 1)()

    with record() as recording:
        for _ in range(5):
            nap(0.03)
            quick()
            recording.step()
    events, steps = of_category(recording.run, "exact_line"), recording.run.steps
    calls = events[events["name"].str.endswith(" in <lambda>")]
    assert {1, 3} <= set(steps["start_us"].searchsorted(calls["start_us"]) - 1)


@on_linux
def test_a_sample_that_wakes_late_is_not_taken_for_one_that_waited_for_the_gil():
    assert not all(Snapshot(0.001).may_have_waited for _ in range(20))
    (thread := threading.Thread(target=spin, args=(0.3,))).start()
    have_waited = [Snapshot(0.001).may_have_waited for _ in range(5)]
    thread.join()
    assert any(have_waited)


def test_a_tight_loop_is_followed_only_so_far():
    with record() as recording:
        for _ in range(2):
            for _ in range(300_000):
                pass
            recording.step()
    assert len(of_category(recording.run, "exact_line")) < 150_000


def test_a_debuggers_trace_function_is_left_alone():
    seen, before = [], sys.gettrace()

    def debugger(frame, *_):
        seen.append(frame.f_code.co_name)

    try:
        with record() as recording:
            recording.step()
            sys.settrace(debugger)
            for _ in range(3):
                nap(0)
                recording.step()
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    assert seen.count("nap") == 3


BESIDE = """import time, nbprofile
def work(step):
    if step == 2:
        step += 40
    time.sleep(0.05)
with nbprofile.record(framework="none") as recording:
    for step in range(4):
        work(step)
        recording.step()
print("leads", recording.run.lines.line[0])
"""


def run_beside(folder, *arguments, typed=None):
    (folder / "job.py").write_text(BESIDE)
    command = [sys.executable, "-m", *arguments, "job.py"]
    done = subprocess.run(command, cwd=folder, input=typed, capture_output=True, text=True)
    assert "leads 5" in done.stdout, done.stdout + done.stderr
    return done.stdout


@pytest.mark.once
def test_pdb_stops_within_a_recording(tmp_path):
    typed = "break 4\ncontinue\nnext\np step\nclear 1\ncontinue\nquit\n"
    assert "(Pdb) 42" in run_beside(tmp_path, "pdb", typed=typed)


@pytest.mark.once
def test_coverage_sees_every_line_of_a_recording(tmp_path):
    coverage = pytest.importorskip("coverage")
    run_beside(tmp_path, "coverage", "run", "--include", "job.py")
    data = coverage.CoverageData(str(tmp_path / ".coverage"))
    data.read()
    assert sorted(data.lines(str(tmp_path / "job.py"))) == list(range(1, 11))


def test_nothing_is_left_behind_and_the_jobs_own_settings_stay():
    def state():
        return sys.getswitchinterval(), list(gc.callbacks), gc.isenabled(), sys.gettrace()

    def holds_an_array():
        made = np.ones(3)
        nap(0.03)
        return weakref.ref(made)

    before = state()
    with record() as recording:
        recording.step()
        kept = holds_an_array()
        nap(0.03)
        assert kept() is None
    assert state() == before
    with record():
        nap(0.01)
        sys.setswitchinterval(0.02)
        nap(0.01)
    chosen = sys.getswitchinterval()
    sys.setswitchinterval(before[0])
    assert chosen == pytest.approx(0.02)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_fork_is_left_alone_and_sampling_goes_on():
    script = """
import gc, os, sys, time, warnings
from nbprofile.recording.boundary import Boundary
from nbprofile.recording.watch.sampler import Sampler
warnings.simplefilter("always")
sampler, before = Sampler(Boundary()), (sys.getswitchinterval(), list(gc.callbacks))
sampler.start()
for _ in range(10):
    if not os.fork():
        sampler.take()
        os._exit((sys.getswitchinterval(), gc.callbacks) != before)
    assert os.wait()[1] == 0
sampler.take(), time.sleep(0.1), sampler.stop()
assert "time: sleep" in [e.name for s in sampler.take().stack for e in sampler.stacks.named(s)]
"""
    alone = os.environ | {"OMP_NUM_THREADS": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=alone, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_collections_are_told_apart_and_run_no_python_of_ours():
    calls, kept, sampler = [], [], Sampler(Boundary())
    sampler.start(is_exact=False)
    gc.collect(0)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    gc.collect()
    sys.setprofile(None)
    kept += ([] for _ in range(10 * gc.get_threshold()[0]))
    sampler.stop()
    pauses = sampler.take_pauses()
    own = pauses.kind == OF_COLLECTOR
    assert pauses.whose[own & (pauses.why == 1)].tolist() == [0, 2]
    assert (own & (pauses.why == 0)).sum() >= 5
    assert not [code for code in calls if "watch" in code.co_filename]


@on_linux
def test_a_thread_that_keeps_the_gil_is_named_and_its_turns_are_left_as_they_are():
    done, intervals = threading.Event(), []

    def poll():
        while not done.is_set():
            pass

    with record() as recording:
        (thread := threading.Thread(target=poll, name="poller")).start()
        for _ in range(60):
            time.sleep(0)
            intervals.append(sys.getswitchinterval())
            time.sleep(0.001)
        done.set()
        thread.join()
    waits = of_category(recording.run, "gil_wait")
    assert set(waits["thread"]) == {"poller"} and waits["source"].str.endswith(" in poll").all()
    assert np.median(intervals) == sys.getswitchinterval()


@on_linux
def test_a_loop_that_sleeps_beside_a_busy_thread_does_not_wait_for_the_gil():
    with record() as recording:
        (thread := threading.Thread(target=spin, args=(0.25,))).start()
        thread.join()
    history = recording.run.history
    assert history["gil_wait_us"].sum() < 0.25 * history["duration_us"].sum()


@on_linux
def test_waiting_for_a_core_is_measured_and_not_blamed_on_the_code():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as other:
        try:
            with record() as recording:
                began_s = time.perf_counter() - time.thread_time()
                spin(0.2)
                off_core_s = time.perf_counter() - time.thread_time() - began_s
        finally:
            other.kill()
            os.sched_setaffinity(0, cores)
    waited_s = recording.run.history["core_wait_us"].sum() / 1e6
    assert waited_s == pytest.approx(off_core_s, rel=0.3)
    found = recording.run.findings.set_index("kind")
    assert found["source"]["contention"] == ""
    assert recording.run.lines["critical_us"].sum() < 1.5 * 0.2e6
