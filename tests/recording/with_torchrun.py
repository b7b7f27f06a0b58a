"""Whole jobs under `nbprofile record`: PyTorch under torchrun, and JAX in two processes."""

import os
import socket
import subprocess
import sys

import pytest

import nbprofile

TORCH = """
import sys, time
import torch
from torch import distributed
distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def write_logs():
    time.sleep(0.15 * distributed.get_rank())
for _ in range(8):
    write_logs()
    model(torch.ones(8, 64)).sum().backward()
    optimizer.step()
distributed.destroy_process_group()
"""
BY_HAND = """
import sys, torch, nbprofile
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)
for is_shared in (False, True):
    if is_shared or rank == 0:
        with nbprofile.record("logs" if is_shared else "alone"):
            torch.ones(3).neg()
torch.distributed.destroy_process_group()
"""
JAX = """
import sys
import jax
jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
@jax.jit
def square(matrix):
    return matrix @ matrix
for _ in range(4):
    square(jax.numpy.ones((9, 9))).block_until_ready()
"""


@pytest.fixture
def port(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    # JAX would reach its own coordinator through a proxy.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def one_run():
    assert nbprofile.runs("logs")["hosts"].tolist() == [2]
    run = nbprofile.load("logs")
    assert set(run.events["host"]) == {"rank 0", "rank 1"}
    assert "missing_ranks" not in set(run.notices["kind"])
    assert "missing_ranks" in set(nbprofile.load("logs", hosts="rank 1").notices["kind"])
    return run


def under_torchrun(job, options, port, folder):
    """The run of its two ranks, and what they printed."""
    (folder / "train.py").write_text(job)
    launch = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    record = f"nbprofile record --logdir logs {options} train.py"
    command = [sys.executable, "-m", *launch.split(), "-m", *record.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return one_run(), done.stdout


def test_torchrun(port, tmp_path):
    run, printed = under_torchrun(TORCH, "--stacks --skip 2 --steps 5", port, tmp_path)
    assert run.steps["step"].tolist() == [2, 3, 4, 5, 6] * 2
    assert run.findings["source"][0].endswith("in write_logs")
    assert run.findings["host"][0] == "rank 1"
    assert (printed.count("2 hosts"), printed.count("Mean step")) == (1, 1)


def test_ranks_that_each_call_record_and_one_that_does_so_alone(port, tmp_path):
    store = f"file://{tmp_path}/store"
    ranks = [subprocess.Popen([sys.executable, "-c", BY_HAND, rank, store]) for rank in "01"]
    assert [each.wait(300) for each in ranks] == [0, 0]
    assert (one_run().events["name"] == "aten::neg").sum() == 2
    assert nbprofile.load("alone").notices["kind"].tolist() == ["missing_ranks"]


def test_jax_joins_its_job_before_the_profiler_starts(port, tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "train.py").write_text(JAX)
    command = [sys.executable, "-m", "nbprofile", "record", "--logdir", "logs", "train.py"]
    ranks = [subprocess.Popen([*command, f"127.0.0.1:{port}", rank]) for rank in "01"]
    assert [each.wait(300) for each in ranks] == [0, 0]
    events = one_run().events
    assert events[events["name"] == "PjitFunction(square)"]["host"].nunique() == 2


def test_ranks_whose_traces_end_apart_blame_nobody_for_it(port, tmp_path):
    job = TORCH.replace("range(8)", "range(400)").replace("0.15 * distributed.get_rank()", "0.002")
    # Rank 1 makes more events, so it stops its profiler while rank 0 is still tracing.
    job = job.replace(
        "    write_logs()\n", "    write_logs(), [torch.empty(1) for _ in range(EXTRA)]\n"
    )
    job = job.replace("EXTRA", "40 * distributed.get_rank()")
    run = under_torchrun(job, "--max-events 10000", port, tmp_path)[0]
    assert run.history.groupby("host")["step"].agg(list).tolist() == [list(range(400))] * 2
    # Under load the job may also turn slow, and be traced again.
    first = run.steps[run.steps["step"] == run.steps.groupby("host").cumcount()]
    last = first.groupby("host")["step"].max()
    assert last["rank 1"] < last["rank 0"] < 399
    assert run.steps["step"][run.steps["counted"]].max() == last["rank 1"]
    assert run.notices["kind"].tolist() == ["max_events"]


@pytest.mark.parametrize(
    ("pause_s", "kind"), [("0.06 * (step >= 500)", "host"), ("4e-5 * step", "growth")]
)
def test_a_rank_that_slows_down_is_blamed_and_not_the_one_that_waits(port, tmp_path, pause_s, kind):
    job = TORCH.replace("_ in range(8)", "step in range(600)").replace("0.15", pause_s)
    run = under_torchrun(job, "--max-events 5000", port, tmp_path)[0]
    (found,) = run.findings[run.findings["title"].str.contains("stall|get slower")].itertuples()
    assert (found.kind, found.host) == (kind, "rank 1") and found.source.endswith("in write_logs")
    assert kind == "growth" or 90 <= int(found.title.split()[0]) <= 105
    later = run.steps[run.steps["step"] > 200]
    assert set(later["host"]) == {"rank 0", "rank 1"} and not later["counted"].any()
    assert run.notices["kind"].tolist() == ["max_events"]
