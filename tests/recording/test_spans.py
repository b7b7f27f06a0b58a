"""Spans recorded with no framework, and the table of them."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from watch_support import unwatched

import nbprofile
from nbprofile import ProfileError, span
from nbprofile.analysis.spans import table
from nbprofile.run import profile_of
from nbprofile.trace import progress


def record(logdir=None):
    return nbprofile.record(logdir, framework="none")


def notices(run):
    return dict(zip(run.notices["kind"], run.notices["count"], strict=True))


def test_steps_follow_each_other_under_their_span():
    with record() as recording:
        before_ns = time.perf_counter_ns()
        with span("load batch", shard=3) as loading:
            loading.step("read")
            time.sleep(0.002)
            loading.step("decode")
        outside_us = (time.perf_counter_ns() - before_ns) / 1000
    run = recording.run
    whole, read, decode = unwatched(run).itertuples()
    assert (whole.name, read.name, decode.name) == ("load batch", "read", "decode")
    assert (whole.parent, read.parent, decode.parent) == (-1, 0, 0)
    assert 2000 <= read.duration_us <= whole.duration_us <= outside_us
    assert read.start_us + read.duration_us == pytest.approx(decode.start_us, abs=1e-6)
    assert decode.start_us + decode.duration_us == pytest.approx(
        whole.start_us + whole.duration_us, abs=1e-6
    )
    assert run.args(0)["shard"].tolist() == [3]
    assert run.notices.empty


def test_requests_are_followed_across_threads():
    def serve(request):
        request.step("run inference")
        request.end()

    with record() as recording, ThreadPoolExecutor(3, "server") as pool:
        requests = [span("request", number=number).start() for number in range(20)]
        for request in requests:
            request.step("acquire")
        list(pool.map(serve, requests))
    events = unwatched(recording.run).join(recording.run.args())
    wholes = events[events["name"] == "request"]
    assert sorted(wholes["number"]) == list(range(20))
    assert set(wholes["thread"]) == {threading.current_thread().name}
    assert wholes["end_thread"].str.startswith("server").all()
    steps = events[events["depth"] > 0].groupby("parent")["name"].apply(tuple)
    assert steps.to_dict() == dict.fromkeys(wholes.index, ("acquire", "run inference"))


def test_a_span_that_threads_race_to_end_ends_once():
    barrier = threading.Barrier(4)

    def end_all(requests):
        for request in requests:
            barrier.wait()
            request.end()

    with record() as recording, ThreadPoolExecutor(4) as pool:
        list(pool.map(end_all, [[span("request").start() for _ in range(50)]] * 4))
    assert len(unwatched(recording.run)) == 50
    assert recording.run.notices.query("kind != 'ignored_span_calls'")["message"].tolist() == []


def test_misplaced_calls_are_ignored_and_counted():
    early = span("early").start()
    with record() as recording:
        early.step("lost")
        early.end()
        with span("once") as once:
            once.start()
            once.end()
        once.step("late")
        with once:
            pass
    assert unwatched(recording.run)["name"].tolist() == ["once", "once"]
    assert notices(recording.run) == {"ignored_span_calls": 4}


def test_an_unfinished_span_runs_to_the_end_and_stays_out_of_the_next_recording(tmp_path):
    with record(tmp_path):
        slow = span("slow").start()
        slow.step("wait")
        time.sleep(0.002)
    with record() as second, span("other"):
        slow.end()
    run = nbprofile.load(tmp_path)
    assert (unwatched(run)["duration_us"] >= 2000).all()
    assert run.args()["unfinished"].dropna().tolist() == [True, True]
    assert notices(run) == {"unfinished_spans": 1}
    assert unwatched(second.run)["name"].tolist() == ["other"]


def test_decorated_functions_get_a_span_for_each_call():
    @span("function", kind="recursive")
    def factorial(n):
        """Its own words."""
        return n * factorial(n - 1) if n else 1

    @span("coroutine")
    async def nap(value):
        await asyncio.sleep(0.003)
        return value

    @span("generator")
    def echo():
        yield (yield "first")

    @span("async generator")
    async def stream():
        try:
            yield (yield "first")
        except KeyError:
            yield "caught"

    async def main():
        values = stream()
        assert await values.asend(None) == "first"
        assert await values.asend("sent") == "sent"
        assert await values.athrow(KeyError()) == "caught"
        assert await asyncio.gather(nap(1), nap(2)) == [1, 2]
        await values.aclose()

    with record() as recording:
        assert factorial(3) == 6
        values = echo()
        assert next(values) == "first"
        asyncio.run(main())
        assert values.send("sent") == "sent"
        values.close()
    assert (factorial.__name__, factorial.__doc__) == ("factorial", "Its own words.")
    events = unwatched(recording.run)
    counts = {"function": 4, "coroutine": 2, "generator": 1, "async generator": 1}
    assert events["name"].astype(str).value_counts().to_dict() == counts
    assert (events["duration_us"][events["name"] != "function"] > 2000).all()
    assert recording.run.notices.empty
    with pytest.raises(ProfileError, match="needs a name"):
        span(factorial)(3)


def test_any_argument_can_be_recorded():
    class Hostile:
        def __str__(self):
            raise RuntimeError

    ring = []
    ring.append(ring)
    with record() as recording:
        span("a", big=2**63 + 1, scalar=np.float32(0.5), odd=Hostile(), self=[1]).start().end()
        span("b\udc80", ring=ring, keys={(1, 2): 3}, kept=7).start().end()
    first, second = recording.run.args(unwatched(recording.run)).to_dict("records")
    assert [first[key] for key in ("big", "scalar", "odd", "self")] == [
        2**63 + 1,
        0.5,
        "<Hostile>",
        [1],
    ]
    assert [second[key] for key in ("ring", "keys", "kept")] == ["[[...]]", "{(1, 2): 3}", 7]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_comes_through_and_leaves_the_run_but_no_files(error, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(error), record() as recording, span("doomed"):
        assert os.listdir(tmp_path)
        raise error
    assert unwatched(recording.run)["name"].tolist() == ["doomed"]
    assert not os.listdir(tmp_path)


def test_refusals(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ProfileError, match="another log directory"), record(tmp_path / "file"):
        pytest.fail("the work must not start")
    with pytest.raises(ProfileError, match="Choose from 'tensorflow'"):
        nbprofile.record(framework="caffe")
    with record() as recording, span("outer"):
        with pytest.raises(ProfileError, match="already running"), record():
            pass
        with pytest.raises(ProfileError, match="has not finished"):
            _ = recording.run
    assert unwatched(recording.run)["name"].tolist() == ["outer"]


@pytest.mark.once
@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_full_disk_loses_no_span_and_leaves_no_part_of_a_file(tmp_path, is_kept):
    script = """
import nbprofile, resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    with nbprofile.record(*sys.argv[1:], framework="none") as recording:
        for _ in range(50):
            nbprofile.span("mine").start().end()
except nbprofile.ProfileError as error:
    print(error.path, error.cause.partition(".")[0])
print((recording.run.events.category == 'span').sum(), *recording.run.notices["kind"])
"""
    command = [sys.executable, "-B", "-c", script, *[tmp_path] * is_kept]
    said = subprocess.check_output(command, text=True).splitlines()
    assert said == ([f"{tmp_path} File too large", "50 files_not_kept"] if is_kept else ["50"])
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_an_empty_recording_is_an_empty_run():
    with record() as recording:
        pass
    assert unwatched(recording.run).empty
    # The watch may have seen the block's one line.
    assert notices(recording.run) == ({"nothing_recorded": 1} if recording.run.events.empty else {})


@pytest.mark.parametrize("remote", [False, True])
def test_each_recording_is_a_run_of_its_own(tmp_path, remote):
    logdir = f"memory://{tmp_path.name}" if remote else tmp_path
    for name in ("first", "second", "third"):
        with record(logdir), span(name):
            pass
    paths = nbprofile.runs(logdir)["path"]
    assert [unwatched(nbprofile.load(p))["name"][0] for p in paths] == ["third", "second", "first"]


def test_a_span_file_joins_the_host_of_the_profile_beside_it(tmp_path):
    with record(tmp_path), span("mine"):
        pass
    (kept,) = tmp_path.rglob("*.spans.json")
    document = json.loads(kept.read_text())
    began_us = next(each["ts"] for each in document["traceEvents"] if each["ph"] == "b")
    for rank, stem in enumerate([kept.name.removesuffix(".spans.json"), "other"]):
        profile = {
            "distributedInfo": {"rank": rank},
            "baseTimeNanoseconds": document["baseTimeNanoseconds"],
            "traceEvents": [{"ph": "X", "name": "op", "ts": began_us + 5, "dur": 1}],
        }
        kept.with_name(f"{stem}.pt.trace.json").write_text(json.dumps(profile))

    def rows(**hosts):
        events = unwatched(nbprofile.load(tmp_path, **hosts))
        # The watch may have seen a line before the span began.
        start_us = (events["start_us"] - events["start_us"].min()).round(3)
        return set(zip(events["host"], events["name"], start_us, strict=True))

    assert rows() == {("rank 0", "mine", 0), ("rank 0", "op", 5), ("rank 1", "op", 5)}
    assert rows(hosts="rank 0") == {("rank 0", "mine", 0), ("rank 0", "op", 5)}
    assert rows(hosts="rank 1") == {("rank 1", "op", 0)}
    kept.write_text('{"traceEvents": 0}')
    assert notices(nbprofile.load(tmp_path)) == {"unreadable_file": 1}


def test_progress_shows_only_when_the_work_is_long(capsys, monkeypatch):
    script = (
        "import sys, nbprofile\n"
        "with nbprofile.record() as recording, nbprofile.span('a'): pass\n"
        "print((recording.run.events.category == 'span').sum(), 'tqdm' in sys.modules)"
    )
    short = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (short.stdout, short.stderr) == ("1 False\n", "")
    monkeypatch.setattr(progress, "DELAY_S", 0)
    is_due = threading.Event()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: bool(is_due.set()))
    with record():
        assert is_due.wait(60)
    assert capsys.readouterr().err == "", "a log is no place for a progress bar"
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown, deadline = "", time.monotonic() + 60
    with record():
        while "Recording" not in shown and time.monotonic() < deadline:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert "Recording" in shown


def test_the_table_agrees_with_numpy():
    random = np.random.default_rng(0)
    first_us, second_us = random.integers(1, 900, (2, 37)).tolist()
    records = [{"ph": "n", "name": "instant", "id": "x", "ts": 0}]
    records += [{"ph": "X", "name": "on a thread", "ts": 0, "dur": 5}]
    records += [{"ph": ph, "name": "brief", "id": "y", "ts": ts} for ph, ts in (("b", 0), ("e", 2))]
    for id_, (first, second) in enumerate(zip(first_us, second_us, strict=True)):
        marks = [("b", "request", 0), ("b", "wait", 0), ("e", "wait", first), ("b", "run", first)]
        marks += [("e", "run", first + second), ("e", "request", first + second)]
        records += [{"ph": ph, "name": name, "id": id_, "ts": id_ + ts} for ph, name, ts in marks]
    run = nbprofile.load(json.dumps(records).encode())
    found = table(profile_of(run).trace)
    wanted = {
        ("request", ""): np.add(first_us, second_us),
        ("request", "wait"): first_us,
        ("request", "run"): second_us,
        ("brief", ""): [2],
    }
    assert list(zip(found["span"], found["step"], strict=True)) == list(wanted)
    for row, times in zip(found.to_dict("records"), wanted.values(), strict=True):
        assert (row["count"], row["total_us"]) == (len(times), sum(times))
        assert [row["median_us"], row["p95_us"]] == pytest.approx(np.percentile(times, [50, 95]))
        assert run.events["duration_us"][row["event"]] == max(times)


def test_the_table_of_a_trace_without_spans_has_its_columns():
    found = table(
        profile_of(nbprofile.load(b'[{"ph": "X", "name": "a", "ts": 0, "dur": 1}]')).trace
    )
    assert found.empty
    assert list(found) == ["span", "step", "count", "median_us", "p95_us", "total_us", "event"]


@pytest.mark.parametrize("name", ["chromium.pftrace", "chromium.json.gz"])
def test_the_table_serves_chromiums_measures(samples, name):
    found = table(profile_of(nbprofile.load(samples / "recorded" / name)).trace)
    counts = found.groupby(found["step"].where(found["step"] != "", found["span"]))["count"].sum()
    assert counts.to_dict() == {"request": 10, "download": 10, "compute": 10}
