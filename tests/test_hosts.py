"""Runs of many hosts: summaries, stragglers, and loads that would not fit."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pandas as pd
import pytest
from pods import EVENTS, STEPS, pod, served, trace, write

import nbprofile
from nbprofile import ProfileError, load, summarize
from nbprofile.analysis import hosts
from nbprofile.readers import budget, free_memory
from nbprofile.readers.finding import find_runs
from nbprofile.trace import progress
from nbprofile.widget.panels import hosts as hosts_tab
from nbprofile.widget.protocol import Request

LATE = {"compute_us": 880, "collective_us": 20}


def stragglers(source):
    rows = summarize(source)
    return list(rows["host"][rows["straggler"]])


def test_a_row_for_each_host(tmp_path):
    rows = summarize(pod(tmp_path, 2, {1: {"input_us": 400, "collective_us": 200, "peak": 9000}}))
    assert list(rows)[:7] == [
        "host",
        "steps",
        "step_us",
        "wait_share",
        "peak_bytes",
        "straggler",
        "error",
    ]
    assert list(rows["host"]) == ["rank 0", "rank 1"]
    assert list(rows["steps"]) == [STEPS, STEPS]
    assert list(rows["step_us"]) == [1000, 1200]
    assert list(rows["wait_share"]) == pytest.approx([100 / 1000, 400 / 1200], abs=0.01)
    assert list(rows["collective_us"]) == pytest.approx([300, 200])
    assert list(rows["peak_bytes"]) == [4096, 9000]
    assert rows["error"].isna().all()


@pytest.mark.parametrize("count", [2, 3, 9])
@pytest.mark.parametrize(
    ("usual", "slow", "reason"),
    [
        ({}, LATE, "reaches collectives 280 µs"),
        ({}, {"input_us": 380, "collective_us": 20}, "280 µs a step longer for input"),
        ({"collective_us": 0}, {"input_us": 400, "compute_us": 300}, "longer for input"),
        ({"collective_us": 0}, {"compute_us": 800}, "takes 200 µs a step longer"),
    ],
)
def test_each_kind_of_straggler(tmp_path, count, usual, slow, reason):
    rows = summarize(pod(tmp_path, count, {1: slow}, **usual))
    assert list(rows["straggler"]) == [rank == 1 for rank in range(count)]
    assert reason in rows["reason"][1]


def test_several_stragglers(tmp_path):
    slower = {"compute_us": 3000}
    assert stragglers(pod(tmp_path, 8, {2: LATE, 5: slower})) == ["rank 2", "rank 5"]


@pytest.mark.parametrize(
    "unusual",
    [
        {},
        {rank: {"compute_us": 600 + 9 * rank} for rank in range(5)},
        {rank: {"input_us": 5000} for rank in range(5)},
        {0: {"compute_us": 200, "collective_us": 700}},
    ],
)
def test_nobody_is_marked_when_no_host_lags(tmp_path, unusual):
    assert stragglers(pod(tmp_path, 5, unusual)) == []


def test_real_hosts(samples, expected):
    assert stragglers(samples / "public/torch_two_ranks") == []
    names = [f"recorded/jax_train{each}.xplane.pb" for each in ("", "_rerun", "_wide_mlp")]
    assert stragglers([samples / name for name in names]) == ["jax_train_wide_mlp"]
    names = [f"tfdata/{n}.xplane.pb" for n in ("healthy_prefetch", "slow_map", "healthy_prefetch")]
    rows = summarize([samples / name for name in names])
    assert list(rows["straggler"]) == [False, True]
    assert rows["wait_share"][1] == pytest.approx(expected[names[1]]["wait_share"], abs=0.05)


def test_failures_become_rows(tmp_path):
    write(pod(tmp_path, 3, {2: LATE}), {"w1.pt.trace.json": b"<html>"})
    rows = summarize([tmp_path, tmp_path / "gone.json"]).set_index("host")
    assert rows["steps"].to_dict() == {"rank 0": STEPS, "w1": 0, "rank 2": STEPS, "gone": 0}
    assert "HTML page" in rows["error"]["w1"]
    assert "no file or folder" in rows["error"]["gone"]
    assert list(rows["straggler"]) == [False, False, True, False]


def test_a_host_without_steps():
    rows = summarize(b'[{"ph": "X", "name": "a", "ts": 1, "dur": 2, "pid": 1, "tid": 1}]')
    assert (rows["steps"][0], rows["straggler"][0], rows["error"].isna()[0]) == (0, False, True)


def test_executors_agree(tmp_path):
    folder = pod(tmp_path / "pod", 4, {3: LATE})
    wanted = summarize(folder)
    packed = [shutil.make_archive(folder, kind, folder) for kind in ("zip", "gztar", "tar")]
    sources = [folder, *packed, f"zip://::{packed[0]}", f"tar://::{packed[1]}"]
    sources.append([trace(rank, **(LATE if rank == 3 else {})) for rank in range(4)])
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for source in sources:
            for executor in (threads, pool):
                pd.testing.assert_frame_equal(summarize(source, executor=executor), wanted)


def test_an_executor_that_breaks(tmp_path):
    class Breaking(Executor):
        calls = 0

        def submit(self, work, *arguments):
            self.calls += 1
            future = Future()
            if self.calls == 1:
                future.set_result(work(*arguments))
            elif self.calls == 2:
                future.set_exception(RuntimeError("lost"))
            elif self.calls == 3:
                future.cancel()
                future.set_running_or_notify_cancel()
            else:
                raise RuntimeError("shut down")
            return future

    rows = summarize(pod(tmp_path, 4), executor=Breaking())
    assert list(rows["host"]) == [f"rank {rank}" for rank in range(4)]
    assert list(rows["error"].notna()) == [False, True, True, True]
    with pytest.raises(ProfileError, match="get_executor"):
        summarize(tmp_path, executor="dask")


def test_progress_is_shown(tmp_path, monkeypatch):
    drawn, said = threading.Event(), []

    def hear(text):
        said.append(text)
        if "/3" in text:
            drawn.set()

    monkeypatch.setattr(progress, "DELAY_S", 0)
    monkeypatch.setattr(sys.stderr, "write", hear)
    with served(pod(tmp_path, 3), lambda path: "w2" in path and drawn.wait(30)) as url:
        summarize(url)
    assert any("Summarising hosts" in text and "/3" in text for text in said)


def test_dask_reads_from_a_server_and_outlives_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    wanted = summarize(write(pod(tmp_path, 12, {7: LATE}), {"w3.pt.trace.json": b""}))
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(2, **options) as cluster, cluster.get_client() as client:
        victim = min(client.run(os.getpid).values())
        # Both workers are held in the middle of a read when one of them dies.
        both = threading.Barrier(2, lambda: os.kill(victim, signal.SIGKILL))
        reads, lock = [], threading.Lock()

        def on_get(path):
            with lock:
                reads.extend([path] * path.endswith(".json"))
                is_held = len(reads) in (5, 6)
            if is_held:
                both.wait(60)

        with served(tmp_path, on_get) as url:
            rows = summarize(url, executor=client.get_executor())
        assert not both.broken
        assert victim not in client.run(os.getpid, on_error="ignore").values()
    assert list(rows["error"].notna()) == [rank == 3 for rank in range(12)]
    pd.testing.assert_frame_equal(rows.drop(columns="error"), wanted.drop(columns="error"))


@pytest.fixture
def too_large(tmp_path, monkeypatch):
    """Eight hosts, and the memory for two."""
    pod(tmp_path, 8, {5: LATE})
    room = budget.needed_bytes(find_runs(tmp_path)[0].files) * 2.5 / 8
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", str(room))
    return tmp_path


def test_a_load_that_would_not_fit_says_so(too_large, monkeypatch):
    with pytest.raises(ProfileError, match=r"8 hosts.*about 2\b.*hosts=.*summarize.*FREE_BYTES"):
        load(too_large)
    assert len(load(too_large, hosts=["rank 0", "rank 5"]).events) == 2 * EVENTS
    assert stragglers(too_large) == ["rank 5"]
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", "inf")
    assert len(load(too_large).events) == 8 * EVENTS
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", "plenty")
    with pytest.raises(ProfileError, match="number of bytes"):
        load(too_large)


def test_compressed_files_count_at_their_full_size(monkeypatch):
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", str(len(trace())))
    with pytest.raises(ProfileError, match=r"it needs about .* of memory"):
        load(gzip.compress(trace()))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["keras_2m.xplane.pb.gz", "torch_680k.pt.trace.json.gz"])
def test_the_estimate_is_near_the_real_peak(samples, name):
    code = (
        "import nbprofile, sys; status = lambda: print(open('/proc/self/status').read());"
        "status(); nbprofile.load(sys.argv[1]).events; status()"
    )
    path = samples / "large" / name
    said = subprocess.check_output([sys.executable, "-c", code, path], text=True).splitlines()
    before, after = (int(line.split()[1]) * 1024 for line in said if line.startswith("VmHWM"))
    assert 0.6 < budget.needed_bytes(find_runs(path)[0].files) / (after - before) < 1.6


@pytest.mark.parametrize(
    ("line", "folder", "limit", "usage", "cache"),
    [
        ("0::/pod/kernel", "pod", "memory.max", "memory.current", "inactive_file"),
        ("0::/hidden/kernel", ".", "memory.max", "memory.current", "active_file"),
        (
            "4:memory:/pod/kernel",
            "memory/pod",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_a_cgroup_limit_counts(tmp_path, line, folder, limit, usage, cache):
    write(tmp_path, {"proc/meminfo": b"MemTotal: 900 kB\nMemAvailable: 500 kB\n"})
    assert free_memory.free_bytes(tmp_path) == 500 * 1024
    write(tmp_path, {"proc/self/cgroup": f"1:cpu:/\n{line}\n".encode()})
    write(tmp_path, {"sys/fs/cgroup/pod/kernel/memory.max": b"max\n"})
    files = {limit: b"9000\n", usage: b"5000\n", "memory.stat": f"rss 7\n{cache} 300\n".encode()}
    write(tmp_path / "sys/fs/cgroup" / folder, files)
    assert free_memory.free_bytes(tmp_path) == 9000 - 5000 + 300


def table(widget):
    rows = widget._answer(Request({"op": "panel", "key": "hosts"}))[-1]["rows"]
    return {row["cells"][0]: row["cells"][1] for row in rows}


def test_show_opens_a_large_run_on_its_hosts(too_large, capsys):
    widget = nbprofile.show(too_large)
    assert "rank 5 holds the others back" in capsys.readouterr().out
    assert "tile" not in widget._opening
    with pytest.raises(ProfileError, match="None of the 8 hosts is loaded"):
        _ = widget.run
    widget._answer(Request({"op": "open", "run": 0, "hosts": [5, 1]}))
    assert set(widget.run.events["host"]) == {"rank 1", "rank 5"}
    assert table(widget) == {f"rank {rank}": STEPS for rank in range(8)}
    with pytest.raises(ProfileError, match="Cannot open 8 hosts"):
        widget._answer(Request({"op": "open", "run": 0, "hosts": list(range(8))}))
    assert len(widget.run.events) == 2 * EVENTS


def test_show_reuses_a_summary_until_the_files_change(too_large):
    summarize(too_large)
    first = too_large / "w0.pt.trace.json"
    content, times = first.read_bytes(), first.stat()
    # Were it read again, it would be reported as unreadable.
    first.write_bytes(bytes(len(content)))
    os.utime(first, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert nbprofile.show(too_large)._opening["headline"]["more"] == ""
    first.write_bytes(trace(0, compute_us=9000))
    assert nbprofile.show(too_large)._opening["headline"]["text"].startswith("2 hosts hold")


def test_hosts_that_were_not_read_are_blank(tmp_path):
    widget = nbprofile.show(load(pod(tmp_path, 3), hosts="rank 1"), tab="hosts")
    assert table(widget) == {"rank 0": None, "rank 1": STEPS, "rank 2": None}


def test_hosts_on_show_make_room_for_the_next(too_large, monkeypatch):
    widget = nbprofile.show(too_large)
    widget._answer(Request({"op": "open", "run": 0, "hosts": [0, 1]}))
    held, room = weakref.ref(widget.run), free_memory.free_bytes()
    monkeypatch.setattr(free_memory, "free_bytes", lambda: room / 5 if held() else room)
    widget._answer(Request({"op": "open", "run": 0, "hosts": [2, 3]}))
    assert set(widget.run.events["host"]) == {"rank 2", "rank 3"}


def test_the_chart_of_a_thousand_hosts_keeps_the_straggler():
    rows = [
        hosts.HostRow(f"h{i}", 5, 1000, events=9, parts_us=(0, 1000 - waited, waited, 0, 0, 0))
        for i in range(1000)
        for waited in [10 if i == 778 else 400]
    ]
    chart, _ = hosts_tab.compare(hosts.frame(rows), loaded=())
    (bar,) = (i for i, is_pale in enumerate(chart["muted"]) if not is_pale)
    assert (chart["labels"][bar], chart["go"][bar]) == ("h778", {"hosts": [778]})


def test_an_unreadable_host_is_counted_on_the_tab(tmp_path):
    widget = nbprofile.show(write(pod(tmp_path, 3), {"w1.pt.trace.json": b""}))
    note = widget._answer(Request({"op": "panel", "key": "hosts"}))[0]["text"]
    assert note.endswith("1 host could not be read.")


def test_one_host_has_no_hosts_tab(tmp_path):
    widget = nbprofile.show(write(tmp_path, {"a.json": trace(), "a.spans.json": trace()}))
    assert "hosts" not in dict(widget._opening["tabs"])
    assert widget._opening["hosts"] == []
