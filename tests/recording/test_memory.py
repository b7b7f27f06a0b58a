"""`record(memory=True)` on real PyTorch jobs, and against a stand-in for a GPU's allocator."""

import collections
import gc
import inspect
import pickle
import time
from pathlib import Path

import pytest
from snapshot_support import MAIN, MIB, Job

import nbprofile
from nbprofile.analysis.memory import savings
from nbprofile.run import profile_of

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
# The first optimizer imports it, which alone would fill a trace with stacks.
pytest.importorskip("torch._dynamo")
# Of one batch's output.
OUTPUT_BYTES = 256 * 64 * 4


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(64, 256), torch.nn.Linear(256, 64)

    def forward(self, x):
        return x + self.down(self.up(x).tanh())


def remember(kept, output):
    kept.append(output.detach().clone())


def concatenate(kept, output):
    kept[:] = [torch.cat([*kept, output.detach()])]


def train(keep, kept, in_closure=False):
    with nbprofile.record(framework="torch", memory=True, stacks=True) as recording:
        model = torch.nn.Sequential(*(Block() for _ in range(3)))
        optimizer = torch.optim.AdamW(model.parameters())

        def closure():
            optimizer.zero_grad()
            output = model(torch.randn(256, 64))
            output.square().mean().backward()
            keep(kept, output)

        for _ in range(7):
            optimizer.step(closure if in_closure else closure())
    return recording.run, model, optimizer


@pytest.mark.parametrize("in_closure", [False, True])
def test_roles_match_the_tensors_and_a_bounded_queue_is_no_leak(in_closure):
    run, model, optimizer = train(remember, collections.deque(maxlen=4), in_closure)
    blocks = run.allocations
    held = blocks[~blocks.is_freed].groupby("role").bytes.sum()
    assert held["parameter"] == held["gradient"] == sum(p.nbytes for p in model.parameters())
    assert held["optimizer"] == sum(t.nbytes for s in optimizer.state.values() for t in s.values())
    assert "leak" not in set(run.findings.kind)


@pytest.mark.parametrize("keep", [remember, concatenate])
def test_a_real_leak(keep):
    first = train(keep, [])[0].findings.iloc[0]
    assert (first.kind, first.source.rpartition(" ")[2]) == ("leak", keep.__name__)
    assert f": {OUTPUT_BYTES // 1024} KiB more is kept" in first.title


def usage_of_steps(batch=1024, recomputes=False):
    # An earlier test's model would otherwise be freed in the middle of this one.
    gc.collect()
    with nbprofile.record(framework="torch", memory=True, stacks=True) as recording:
        blocks = torch.nn.ModuleList(Block() for _ in range(8))
        optimizer = torch.optim.AdamW(blocks.parameters())
        for _ in range(2):
            x = torch.randn(batch, 64)
            for block in blocks:
                x = checkpoint(block, x, use_reentrant=False) if recomputes else block(x)
            x.sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    return profile_of(recording.run).analyses.usages[0]


def test_the_savings_are_those_of_the_cured_jobs():
    def growth(usage):
        return usage.allocator.peak_bytes - usage.allocator.bytes_in_use[0]

    usage = usage_of_steps()
    saved = savings.at(usage, usage.allocator.peak)
    assert saved.recomputation.module == "Block"
    recomputed, halved = usage_of_steps(recomputes=True), usage_of_steps(batch=512)
    assert saved.recomputation.freed_bytes == pytest.approx(
        growth(usage) - growth(recomputed), rel=0.05
    )
    assert saved.half_batch_bytes == pytest.approx(growth(usage) - growth(halved), rel=0.05)


class StandIn:
    """Takes the calls that PyTorch's own functions would, and no others."""

    def __init__(self, monkeypatch):
        self.job, self.is_on, self.is_initialised, self._queued = Job(), False, False, []
        cuda, memory = torch.cuda, torch.cuda.memory
        # A build without CUDA lacks this function, but its stubs declare it.
        stubs = Path(torch.__file__).with_name("_C") / "__init__.pyi"
        assert "def _cuda_isHistoryEnabled()" in stubs.read_text()
        for owner, name, replacement in (
            (memory, "_record_memory_history", self._record),
            (memory, "_snapshot", lambda **_: self.job.snapshot()),
            (cuda, "_lazy_call", self._when_initialised),
            (cuda, "is_initialized", lambda: self.is_initialised),
        ):
            monkeypatch.setattr(owner, name, self._checked(getattr(owner, name), replacement))
        monkeypatch.setattr(torch._C, "_cuda_isHistoryEnabled", lambda: self.is_on, raising=False)
        # The profiler itself must not look for a GPU.
        asker = "memory_history.py"
        monkeypatch.setattr(
            cuda, "is_available", lambda: inspect.stack(0)[1].filename.endswith(asker)
        )

    @staticmethod
    def _checked(real, replacement):
        def call(*args, **options):
            inspect.signature(real).bind(*args, **options)
            return replacement(*args, **options)

        return call

    def _record(self, enabled="all", **_):
        assert self.is_initialised
        self.is_on = enabled is not None
        self.job.history = []

    def _when_initialised(self, call):
        self._queued.append(call)
        if self.is_initialised:
            self.initialise()

    def initialise(self):
        self.is_initialised = True
        while self._queued:
            self._queued.pop()()
        self.job.now_us = time.time_ns() // 1000


@pytest.fixture
def gpu(monkeypatch):
    return StandIn(monkeypatch)


def test_the_snapshot_is_kept_when_the_block_runs_out_of_memory(gpu, tmp_path):
    with (
        pytest.raises(torch.OutOfMemoryError),
        nbprofile.record(tmp_path, framework="torch", memory=True) as recording,
    ):
        torch.ones(4).sum()
        gpu.initialise()
        assert gpu.is_on
        gpu.job.forward()
        gpu.job.fail(512 * MIB, MAIN)
        raise torch.OutOfMemoryError
    assert not gpu.is_on
    (kept,) = tmp_path.rglob("*.pickle")
    assert pickle.loads(kept.read_bytes())["device_traces"][0][-1]["action"] == "oom"
    for run in (recording.run, nbprofile.load(tmp_path)):
        assert run.events.host.nunique() == 1
        assert "aten::sum" in set(run.events.name)
        assert run.findings.kind[0] == "out_of_memory"
        assert "512 MiB" in run.findings.title[0]


def test_a_history_that_the_user_began_goes_on(gpu):
    gpu.initialise()
    gpu.is_on, before = True, len(gpu.job.history)
    with nbprofile.record(framework="torch", memory=True) as recording:
        torch.ones(4)
    assert gpu.is_on
    assert len(gpu.job.history) == before
    assert "cuda:0" in set(recording.run.memory.allocator)


@pytest.mark.parametrize("memory", [False, True])
def test_no_history_begins_unasked_or_afterwards(gpu, tmp_path, memory):
    with nbprofile.record(tmp_path, framework="torch", memory=memory):
        torch.ones(4)
    gpu.initialise()
    assert not gpu.is_on
    assert not list(tmp_path.rglob("*.pickle"))
