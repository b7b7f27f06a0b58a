"""Loads that would not fit."""

import gzip
import subprocess
import sys

import pytest
from pods import EVENTS, pod, trace, write

from nbprofile import ProfileError, load, load_hlo, summarize
from nbprofile.sources import budget
from nbprofile.sources.discovery import find_runs


def test_a_load_that_would_not_fit_says_so(too_large, monkeypatch):
    with pytest.raises(ProfileError, match=r"8 hosts.*about 2\b.*hosts=.*summarize.*FREE_BYTES"):
        load(too_large)
    assert len(load(too_large, hosts=["rank 0", "rank 5"]).events) == 2 * EVENTS
    assert summarize(too_large).query("straggler").host.tolist() == ["rank 5"]
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", "inf")
    assert len(load(too_large).events) == 8 * EVENTS
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", "plenty")
    with pytest.raises(ProfileError, match="number of bytes"):
        load(too_large)


def test_compressed_files_count_at_their_full_size(monkeypatch):
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", str(len(trace())))
    with pytest.raises(ProfileError, match=r"it needs about .* of memory"):
        load(gzip.compress(trace()))


def test_a_file_that_expands_far_is_looked_into(monkeypatch):
    packed = gzip.compress(b"[" + b'{"ph":"X","name":"aaa","ts":10},' * 2**16)
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", str(500 * len(packed)))
    with pytest.raises(ProfileError, match=r"it needs about .* of memory"):
        load(packed)


def test_an_oversized_file_is_refused_by_its_start(tmp_path, monkeypatch):
    """Its last nine tenths are zeros, where decompressing would stop short of the limit."""
    start = gzip.compress(b"[" + b" " * 2**24) * 3
    path = write(tmp_path, {"w1.trace.json": start + bytes(9 * len(start))}) / "w1.trace.json"
    monkeypatch.setenv("NBPROFILE_MAX_BYTES", "1e8")
    for action in (load, load_hlo):
        with pytest.raises(ProfileError, match=r"w1\.trace\.json: .* limit of 100,000,000"):
            action(path)


def test_one_oversized_host_leaves_the_others(tmp_path, monkeypatch):
    write(pod(tmp_path, 2), {"w2.pt.trace.json.gz": gzip.compress(trace(2) + b" " * 2**21)})
    monkeypatch.setenv("NBPROFILE_MAX_BYTES", "1e6")
    run = load(tmp_path)
    assert len(run.events) == 2 * EVENTS
    assert "NBPROFILE_MAX_BYTES" in run.notices.set_index("kind")["message"]["unreadable_file"]


@pytest.mark.once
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
    assert budget.free_bytes(tmp_path) == 500 * 1024
    write(tmp_path, {"proc/self/cgroup": f"1:cpu:/\n{line}\n".encode()})
    write(tmp_path, {"sys/fs/cgroup/pod/kernel/memory.max": b"max\n"})
    files = {limit: b"9000\n", usage: b"5000\n", "memory.stat": f"rss 7\n{cache} 300\n".encode()}
    write(tmp_path / "sys/fs/cgroup" / folder, files)
    assert budget.free_bytes(tmp_path) == 9000 - 5000 + 300
