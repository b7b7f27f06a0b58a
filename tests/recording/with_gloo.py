"""Two real processes that train with Gloo, of which one is late."""

import subprocess
import sys

import invariants

import nbprofile

JOB = """
import sys, time, torch, nbprofile
from torch import distributed
rank, folder = int(sys.argv[1]), sys.argv[2]
torch.set_num_threads(1)
distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def write_logs():
    time.sleep(0.15 * rank)
def step():
    write_logs()
    model(torch.ones(8, 64)).sum().backward()
    optimizer.step()
step(), step()
with torch.profiler.profile(with_stack=True) as profile:
    for _ in range(6):
        step()
profile.export_chrome_trace(f"{folder}/logs/{rank}.json")
distributed.destroy_process_group()
"""


def test_the_early_rank_waits_in_collectives_for_the_late_ones_python(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "logs").mkdir()
    (tmp_path / "job.py").write_text(JOB)
    ranks = [subprocess.Popen([sys.executable, tmp_path / "job.py", r, tmp_path]) for r in "01"]
    assert [each.wait(300) for each in ranks] == [0, 0]
    run = nbprofile.load(tmp_path / "logs")
    invariants.check(run)
    assert "partial_overlap" not in set(run.notices.kind)
    early, late = run.steps.groupby("host").collective_us.sum()
    assert early > 4 * 150_000 > late
    assert run.findings.source[0].endswith("in write_logs")
    assert run.findings.host[0] == "rank 1"
