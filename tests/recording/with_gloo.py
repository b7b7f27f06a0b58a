"""Real jobs of four ranks with Gloo on the loopback interface."""

import os
import subprocess
import sys

import invariants
import pytest

import nbprofile

JOB = """
import datetime, glob, os, signal, sys, time, torch
from torch import distributed as dist, nn, ones
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
import torch._dynamo, torch._inductor.config
# Forks, so that PyTorch is imported once.
for rank in range(4):
    if not os.fork():
        break
else:
    if any(os.wait()[1] for _ in range(4)):
        # The others would wait for the one that failed.
        os.killpg(0, signal.SIGKILL)
    os._exit(0)
torch.set_num_threads(1)
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=4)

def write_logs(late, until=lambda: True):
    time.sleep(0.25 * late)
    while not until():
        time.sleep(0.25)

def record(name, step, count=5):
    os.makedirs(name, exist_ok=True)
    step(-1)
    dist.barrier()
    with torch.profiler.profile(with_stack=True, record_shapes=True) as profile:
        dist.barrier()
        for number in range(count):
            with torch.profiler.record_function(f"ProfilerStep#{number}"):
                step(number)
    profile.export_chrome_trace(f"{name}/{rank}.json")

def training(model, before):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    def step(number):
        before(number)
        model(ones(8, 64)).sum().backward()
        optimizer.step()
    return step

ddp = nn.parallel.DistributedDataParallel(nn.Linear(64, 64))
record("ddp", training(ddp, lambda _: write_logs(rank == 1)))
record("turns", training(ddp, lambda number: write_logs(rank == number % 4)), 8)

sharded, mesh = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64)), init_device_mesh("cpu", (4,))
for module in (*sharded, sharded):
    fully_shard(module, mesh=mesh)
record("fsdp", training(sharded, lambda _: write_logs(rank == 2)))

def in_a_pipeline(number):
    batch = ones(700)
    if rank > 0:
        dist.recv(batch, rank - 1)
    write_logs(rank == 1)
    if rank < 3:
        dist.send(batch, rank + 1)
    dist.barrier()
record("pipeline", in_a_pipeline)

row = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // 2]
column = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][rank % 2]
def in_a_mesh(number):
    write_logs(rank == 3)
    dist.all_reduce(ones(100), group=row)
    dist.all_reduce(ones(200), group=column)
    dist.all_reduce(ones(300))
record("mesh", in_a_mesh)

group = dist.new_group()
def hanging(number):
    try:
        if number == 4 and rank == 2:
            write_logs(0, lambda: len(glob.glob("gave up *")) == 3)
        else:
            # Only the last has a time limit, so no delay makes an earlier one fail.
            options = dist.AllreduceOptions()
            options.timeout = datetime.timedelta(seconds=3 if number == 4 else 300)
            group.allreduce([ones(9)], options).wait()
    except RuntimeError:
        assert number == 4
        open(f"gave up {rank}", "w").close()
record("hang", hanging)
"""


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "job.py").write_text(JOB)
    done = subprocess.run(
        [sys.executable, "job.py"],
        start_new_session=True,
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return folder


@pytest.mark.parametrize(
    ("name", "late"),
    [
        ("ddp", "rank 1"),
        ("turns", ""),
        ("fsdp", "rank 2"),
        ("mesh", "rank 3"),
        ("pipeline", "rank 1"),
    ],
)
def test_the_late_rank_and_its_function(jobs, name, late):
    run, rows = nbprofile.load(jobs / name), nbprofile.summarize(jobs / name)
    invariants.check(run)
    assert not {"partial_overlap", "unmatched_collectives", "clock_offset"} & set(run.notices.kind)
    assert run.collectives.wait_us.notna().all()
    first = run.findings.iloc[0]
    assert (first.kind, first.host) == ("straggler", late)
    assert first.source.endswith("in write_logs")
    assert run.findings.source.str.endswith("in write_logs").sum() == 1
    assert first.speedup == run.findings.speedup.max() > 1
    assert (run.steps.groupby("host").size() == (8 if name == "turns" else 5)).all()
    assert rows.host[rows.straggler].tolist() == [late] * bool(late)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        # A layer has 64 × 64 weights and 64 biases. Gloo scatters a reduction by reducing it all.
        ("ddp", {("all_reduce", 4160 * 4, 4)}),
        ("fsdp", {("all_gather", 4160 * 4, 4), ("all_reduce", 4160 * 4, 4)}),
        ("mesh", {("all_reduce", 400, 2), ("all_reduce", 800, 2), ("all_reduce", 1200, 4)}),
        ("pipeline", {("send", 2800, 2), ("recv", 2800, 2)}),
    ],
)
def test_sizes_and_groups(jobs, name, sizes):
    rows = nbprofile.load(jobs / name).collectives.query("kind not in ('barrier', 'broadcast')")
    assert set(zip(rows.kind, rows.bytes, rows.group_size, strict=True)) == sizes
    assert (rows.groupby("collective").host.transform("nunique") == rows.group_size).all()


def test_a_hang(jobs):
    first = nbprofile.load(jobs / "hang").findings.iloc[0]
    assert first.title.startswith("rank 2 never joins the all_reduce")
    assert first.source.endswith("in write_logs")
