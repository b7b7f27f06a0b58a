"""Ranks that record into one log directory. Only a launcher's variables tell them apart here."""

import json
import os
import subprocess
import sys
import time

import pytest
from json_support import notices
from watch_support import unwatched

import nbprofile
from nbprofile.recording.output import logdir

JOB = """
import os, sys, nbprofile
nbprofile.record
print(flush=True)
for name in sys.stdin:
    with nbprofile.record(sys.argv[1]), nbprofile.span(name.strip()):
        pass
"""


def contents(folder):
    """For each run, oldest first, the span of each host."""
    runs = map(nbprofile.load, nbprofile.runs(folder)["path"][::-1])
    return [dict(zip(unwatched(run)["host"], unwatched(run)["name"], strict=True)) for run in runs]


@pytest.fixture
def record(monkeypatch):
    monkeypatch.setattr(logdir, "_BETTER_RUN_S", 0)

    def as_rank(folder, rank, name, port=1):
        for key, value in {"RANK": rank, "WORLD_SIZE": 2, "MASTER_PORT": port}.items():
            monkeypatch.setenv(key, str(value))
        with nbprofile.record(folder, framework="none") as recording, nbprofile.span(name):
            pass
        return recording.run

    return as_rank


@pytest.mark.once
def test_ranks_that_end_at_one_moment_make_one_run_each_time(tmp_path):
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", JOB, tmp_path],
            env=os.environ | {"RANK": str(rank), "WORLD_SIZE": "3"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for rank in range(3)
    ]
    for each in ranks:
        each.stdout.readline()
    for each in ranks:
        each.stdin.write(b"first\n")
        each.stdin.flush()
    for each in ranks:
        each.communicate(timeout=120)
    assert contents(tmp_path) == [dict.fromkeys(["rank 0", "rank 1", "rank 2"], "first")]
    assert nbprofile.load(tmp_path).notices.empty
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("remote", [False, True])
def test_recordings_and_jobs_stay_apart(record, tmp_path, remote):
    folder = f"memory://{tmp_path.name}" if remote else tmp_path
    for rank, name, port in [(0, "a", 1), (1, "x", 2), (1, "a", 1), (1, "b", 1), (0, "b", 1)]:
        record(folder, rank, name, port)
    both = [{"rank 0": name, "rank 1": name} for name in "ab"]
    assert contents(folder) == [both[0], {"rank 1": "x"}, both[1]]


def test_a_job_that_is_run_again_does_not_join_the_last_one(record, tmp_path, monkeypatch):
    record(tmp_path, 0, "old")
    restarted_s = time.time()
    monkeypatch.setattr(logdir, "process_began_s", lambda: restarted_s)
    record(tmp_path, 1, "new")
    record(tmp_path, 0, "new")
    assert contents(tmp_path) == [{"rank 0": "old"}, {"rank 0": "new", "rank 1": "new"}]


def test_some_of_the_ranks_get_a_notice(record, tmp_path):
    assert notices(record(tmp_path, 1, "a")) == {"missing_ranks": 1}
    record(tmp_path, 0, "a")
    assert nbprofile.load(tmp_path).notices.empty
    (message,) = nbprofile.load(tmp_path, hosts="rank 1").notices["message"]
    assert message.startswith("This is 1 of the job's 2 ranks (1).")


def test_so_do_pytorchs_own_files(tmp_path):
    for rank in (0, 2):
        trace = {
            "distributedInfo": {"backend": "gloo", "rank": rank, "world_size": 8},
            "traceEvents": [{"ph": "X", "name": "op", "ts": 5, "dur": 1}],
        }
        (tmp_path / f"{rank}.json").write_text(json.dumps(trace))
    assert notices(nbprofile.load(tmp_path)) == {"missing_ranks": 6}
