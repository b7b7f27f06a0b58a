"""Whatever befalls a recording of PyTorch, the job ends as it would have unrecorded."""

import ctypes
import gc
import importlib
import inspect
import json
import queue
import resource
import shutil
import signal
import sys
import tempfile
import threading
import weakref
from types import CodeType, FunctionType

import pytest
import torch
from json_support import notices
from recording.children import forked, status_of
from torch.profiler import profile, record_function, schedule
from torch.utils.data import DataLoader

import nbprofile
from nbprofile.frameworks.recorders import RECORDING
from nbprofile.recording import capture
from nbprofile.recording.adapters.pytorch import in_worker
from nbprofile.recording.adapters.pytorch.adapter import PyTorch
from nbprofile.recording.adapters.pytorch.call_tracer import CallTracer
from nbprofile.recording.adapters.pytorch.loaders import WorkerLog
from nbprofile.recording.adapters.pytorch.optimizers import StepCounter
from nbprofile.recording.output import logdir
from nbprofile.recording.recorder import Recording
from nbprofile.recording.step_window import StepWindow
from nbprofile.recording.tracer import Tracer
from nbprofile.run import profile_of

pytestmark = pytest.mark.filterwarnings("ignore")
torch.set_num_threads(1)
STEPS = 8
# In older releases, a profiler always belongs to the thread that started it.
SEES_ALL_THREADS = "profile_all_threads" in torch.profiler._ExperimentalConfig.__init__.__doc__


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        with nbprofile.span("sample"):
            return index + 1.0


def train(after=lambda step: None, rows=None):
    """Returns the losses. Each step has one `aten::tanh`."""
    weight, losses = torch.full((3,), 0.1, requires_grad=True), []
    optimizer = torch.optim.SGD([weight], 0.01)
    for step, row in (
        enumerate(Rows()[i] for i in range(STEPS)) if rows is None else enumerate(rows)
    ):
        optimizer.zero_grad()
        loss = (weight * row).tanh().sum()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        after(step)
    return losses


def from_worker():
    return DataLoader(Rows(), None, num_workers=1)


LOSSES = train()
# What each child would otherwise import for itself.
importlib.import_module("torch._inductor.config")
with nbprofile.record(framework="none") as _warming:
    train(rows=nbprofile.batches(from_worker()))
assert len(_warming.run.steps) == STEPS


def traced(run):
    return (run.events["name"] == "aten::tanh").sum()


def theirs(profiler):
    return sum(event.name == "aten::tanh" for event in profiler.events())


def on_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def at(**actions):
    """`at(_2=f)` calls `f` after step 2."""
    return lambda step: actions.get(f"_{step}", lambda: None)()


either_kind = pytest.mark.parametrize("memory", [False, True])


@either_kind
@pytest.mark.parametrize("kind", [profile, torch.autograd.profiler.profile])
@pytest.mark.parametrize("window", [{}, {"steps": 4}])
@forked
def test_a_profiler_that_starts_inside_works_whole(kind, memory, window, tmp_path):
    own = kind()
    with nbprofile.record(tmp_path, memory=memory, **window) as recording:
        losses = train(at(_1=own.__enter__, _5=lambda: own.__exit__(None, None, None)))
    assert losses == LOSSES
    assert sum(each.count for each in own.key_averages() if each.key == "aten::tanh") == 4
    for run in (recording.run, nbprofile.load(tmp_path)):
        assert (traced(run), run.steps["step"].tolist()) == (2, [0, 1])
        assert notices(run) == {"profiler_gave_way": 1} | ({"untraced_steps": 2} if window else {})


@either_kind
@pytest.mark.parametrize(
    ("wait", "ours", "notice"), [(2, 2, "profiler_gave_way"), (0, 0, "profiler_not_started")]
)
@forked
def test_so_does_one_that_began_first_and_waits_or_warms_up(wait, ours, notice, memory):
    plan = schedule(wait=wait, warmup=1, active=3, repeat=1)
    with profile(schedule=plan) as own, nbprofile.record(memory=memory) as recording:
        losses = train(lambda _: own.step())
    assert (losses, theirs(own), traced(recording.run)) == (LOSSES, 3, ours)
    assert notice in notices(recording.run)


@pytest.mark.parametrize("skip", [2, 3, 4])
@pytest.mark.parametrize("accumulates", [False, True])
@forked
def test_and_one_in_whose_later_cycle_the_window_opens(skip, accumulates):
    counts = []
    with (
        profile(
            schedule=schedule(wait=0, warmup=1, active=1),
            on_trace_ready=lambda own: counts.append(theirs(own)),
            acc_events=accumulates,
        ) as own,
        nbprofile.record(skip=skip, steps=2) as recording,
    ):
        losses = train(lambda _: own.step())
    assert (losses, counts) == (LOSSES, [1, 2, 3, 4] if accumulates else [1, 1, 1, 1])
    assert recording.run.steps["step"].tolist() == [skip, skip + 1]
    assert notices(recording.run) == {"profiler_not_started": 1}


@either_kind
@forked
def test_and_one_on_another_thread(memory):
    counts = []

    def profiled():
        with profile() as own:
            train()
        counts.append(theirs(own))

    with nbprofile.record(memory=memory, steps=4) as recording:
        losses = train(at(_1=lambda: on_a_thread(profiled)))
    assert (losses, counts) == (LOSSES, [STEPS])
    assert "profiler_gave_way" in notices(recording.run)


@forked
def test_a_range_may_end_under_another_profiler_than_it_began_under():
    # Freed memory goes back to the system, so that a write to it crashes.
    ctypes.CDLL(None).mallopt(-3, 16384)
    with nbprofile.record(memory=True):
        for _ in range(15_000):
            torch.ones(1)
        epoch = record_function("epoch").__enter__()
        with profile() as own:
            epoch.__exit__(None, None, None)
            train()
    assert theirs(own) == STEPS


@either_kind
@pytest.mark.parametrize("skip", [0, 2])
@forked
def test_steps_from_another_thread(memory, skip):
    with nbprofile.record(skip=skip, steps=3, memory=memory) as recording:
        losses = train(lambda _: on_a_thread(recording.step))
        assert not torch.autograd.profiler._is_profiler_enabled
    run, is_late = recording.run, memory or not SEES_ALL_THREADS
    assert losses == LOSSES
    # The loop's own thread gets to start the profiler only with its next optimizer step.
    assert run.steps["step"].tolist() == [skip, skip + 1, skip + 2][bool(skip and is_late) :]
    assert traced(run) >= len(run.steps)
    assert ("profiler_delayed" in notices(run)) == is_late


@forked
def test_a_loop_on_another_thread_than_the_recordings():
    losses = []
    with nbprofile.record(steps=3, memory=True) as recording:
        on_a_thread(lambda: losses.extend(train(lambda _: recording.step())))
    assert (losses, recording.run.steps["step"].tolist()) == (LOSSES, [0, 1, 2])


@forked
def test_a_process_that_the_job_forks_can_exit():
    with nbprofile.record():
        assert status_of(lambda: 7) == 7
    assert status_of(lambda: 8) == 8


@pytest.mark.parametrize("step", [0, 3, 6])
@forked
def test_a_cleaner_removes_the_temporary_folder(step, tmp_path):
    (folder := tmp_path / "tmp").mkdir()
    tempfile.tempdir = str(folder)

    def clean():
        (own,) = folder.glob("nbprofile-*")
        shutil.rmtree(own, ignore_errors=True)

    with nbprofile.record(tmp_path / "logs", skip=3, steps=2) as recording:
        losses = train(at(**{f"_{step}": clean}), from_worker())
    assert losses == LOSSES
    for run in (recording.run, nbprofile.load(tmp_path / "logs")):
        assert (traced(run), run.steps["step"].tolist()) == (2, [3, 4])
        assert set(notices(run)) <= {"lost_worker_batches"}
    assert not list(folder.glob("nbprofile-*"))


def rename(name):
    """As a release of PyTorch would: wherever its Python code defines or uses that name."""
    new = f"{name}_v2"

    def renamed(code):
        constants = (renamed(each) if type(each) is CodeType else each for each in code.co_consts)
        names = (new if each == name else each for each in code.co_names)
        return code.replace(co_names=tuple(names), co_consts=tuple(constants))

    found = 0
    for each in OF_TORCH:
        if type(each) is FunctionType:
            if name in each.__code__.co_names:
                each.__code__, found = renamed(each.__code__), found + 1
        elif name in vars(each):
            setattr(each, new, vars(each)[name])
            delattr(each, name)
            found += 1
    return found


def _of_torch():
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "torch" and inspect.ismodule(module):
            yield module
    for each in gc.get_objects():
        if type(each) in (FunctionType, type) and str(each.__module__).startswith("torch"):
            yield each


OF_TORCH = list(_of_torch())
PRIVATE_NAMES = """
_BaseDataLoaderIter _MultiProcessingDataLoaderIter _next_index _get_data _next_data _send_idx
_rcvd_idx _prefetch_factor _num_workers _dataset _workers _index_queues _MapDatasetFetcher
_IterableDatasetFetcher _ExperimentalConfig _is_profiler_enabled _profiler_enabled
_disable_profiler _disable_dynamo _enable_record_function
"""


@pytest.mark.parametrize("name", PRIVATE_NAMES.split())
@forked
def test_a_private_name_is_gone(name):
    assert rename(name)
    with nbprofile.record(skip=2, steps=3) as recording:
        losses = train(rows=from_worker())
    run = recording.run
    assert (losses, traced(run), run.steps["step"].tolist()) == (LOSSES, 3, [2, 3, 4])
    if not (run.events["name"] == "sample").any():
        assert name in " ".join(run.notices["message"])


@forked
def test_another_profiler_is_still_noticed_when_the_name_for_that_is_gone():
    assert rename("_prepare_trace")
    with nbprofile.record() as recording, profile() as own:
        train()
    assert (theirs(own), notices(recording.run)) == (STEPS, {"profiler_gave_way": 1})


def as_if_on_a_gpu(**functions):
    """For the recording's code alone, since PyTorch's own would look for the device."""

    def is_ours():
        return sys._getframe(2).f_globals["__name__"].startswith("nbprofile.")

    def stand_in(name, function):
        real = getattr(torch.cuda, name)
        setattr(torch.cuda, name, lambda *args: (function if is_ours() else real)(*args))

    usual = {"is_available": lambda: True, "is_current_stream_capturing": lambda: False}
    for name, function in (usual | functions).items():
        stand_in(name, function)


@pytest.mark.parametrize("lacks", ["history", "_cuda_isHistoryEnabled", "_dump_snapshot"])
@forked
def test_an_allocator_that_keeps_no_history(lacks):
    def refuse(*_, **__):
        raise RuntimeError("cudaMallocAsync does not yet support recordHistory")

    queued = []
    as_if_on_a_gpu(_lazy_call=queued.append, is_initialized=lambda: True)
    torch._C._cuda_isHistoryEnabled = lambda: False
    torch.cuda.memory._record_memory_history = torch.cuda.memory._snapshot = refuse
    if lacks != "history":
        delattr(torch._C if hasattr(torch._C, lacks) else torch.cuda.memory, lacks)
    with nbprofile.record(skip=1, steps=3, memory=True) as recording:
        # As the job's first use of CUDA would.
        losses = train(at(_1=lambda: queued.pop()()))
    assert (losses, traced(recording.run)) == (LOSSES, 3)
    (message,) = recording.run.notices["message"]
    assert "snapshot" in message and lacks.replace("history", "cudaMallocAsync") in message


@forked
def test_a_window_that_closes_while_a_graph_is_captured_waits_for_the_end_of_that():
    said, stop = [], profile.stop
    as_if_on_a_gpu(is_current_stream_capturing=lambda: said[-1:] == ["begin"])
    profile.stop = lambda self: (said.append("stop"), stop(self))
    torch.cuda.CUDAGraph.capture_end = lambda _: said.append("end")
    capture_end = lambda: (torch.cuda.CUDAGraph.capture_end(None), said.append("replay"))  # noqa: E731
    with nbprofile.record(steps=3) as recording:
        losses = train(at(_1=lambda: said.append("begin"), _3=capture_end))
    assert (losses, said) == (LOSSES, ["begin", "end", "stop", "replay"])
    assert recording.run.steps["step"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("is_ignored", [False, True])
@pytest.mark.parametrize("stage", [(capture.Capture, "write"), (logdir.LogDirectory, "keep")])
def test_sigterm_waits_until_the_files_are_kept(stage, is_ignored, tmp_path):
    def job():
        original = getattr(*stage)
        setattr(*stage, lambda *args: (signal.raise_signal(signal.SIGTERM), original(*args))[1])
        if is_ignored:
            # As a library's C code would, without Python's knowledge.
            ctypes.CDLL(None).signal(signal.SIGTERM, ctypes.c_void_p(signal.SIG_IGN))
        with nbprofile.record(tmp_path, steps=2):
            train()
        signal.raise_signal(signal.SIGTERM)

    assert status_of(job) == (0 if is_ignored else -signal.SIGTERM)
    assert traced(nbprofile.load(tmp_path)) == 2


@forked
def test_an_error_of_the_jobs_own_signal_handler_is_not_taken_for_ours():
    def time_is_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGUSR1, time_is_up)
    stop = profile.stop
    profile.stop = lambda self: (signal.raise_signal(signal.SIGUSR1), stop(self))
    with pytest.raises(TimeoutError), nbprofile.record(steps=2) as recording:
        train()
    assert (traced(recording.run), notices(recording.run)) == (2, {})


@forked
def test_a_profile_that_the_disk_cuts_short_is_told_of_and_not_kept(tmp_path):
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    with pytest.warns(match="full disk"), nbprofile.record(tmp_path, steps=6) as recording:
        losses = train()
    (kept,) = (p for p in tmp_path.rglob("*.*") if not p.name.endswith(".history.json"))
    assert losses == LOSSES and json.loads(kept.read_text())
    for run in (recording.run, nbprofile.load(tmp_path)):
        assert (len(run.steps), run.events["host"].nunique()) == (6, 1)
        assert notices(run) == {"profiler_error": 1}


@forked
def test_the_profilers_events_are_freed_as_soon_as_they_are_written():
    held, stop = [], profile.stop
    profile.stop = lambda self: (held.append(weakref.ref(self.profiler)), stop(self))
    gc.disable()
    with nbprofile.record(steps=2):
        train()
        assert [each() for each in held] == [None]


@pytest.mark.parametrize("window", [{}, {"skip": 2, "steps": 4}])
@forked
def test_an_optimizer_that_is_called_for_each_group_makes_one_step(window):
    weights = [torch.ones(3, requires_grad=True) for _ in range(3)]
    optimizer = torch.optim.SGD([{"params": [weight]} for weight in weights], 0.1)
    groups = optimizer.param_groups
    with nbprofile.record(**window) as recording:
        for _ in range(STEPS):
            sum(weights).tanh().sum().backward()
            for group in groups:
                optimizer.param_groups = [group]
                optimizer.step()
    assert recording.run.steps["step"].tolist() == list(range(2, 6) if window else range(STEPS))
    assert traced(recording.run) == len(recording.run.steps)


@forked
def test_one_whose_parameters_are_replaced_still_makes_one_with_each_call():
    optimizer = torch.optim.SGD([torch.ones(3, requires_grad=True)], 0.1)
    weights = [each for _ in range(3) for each in [torch.ones(3, requires_grad=True)] * 3]
    with nbprofile.record(skip=2, steps=4) as recording:
        for weight in weights:
            optimizer.param_groups[0]["params"] = [weight]
            weight.tanh().sum().backward()
            optimizer.step()
    assert (recording.run.steps["step"].tolist(), traced(recording.run)) == ([2, 3, 4, 5], 4)


@forked
def test_a_thread_that_reads_ahead_counts_no_steps_and_does_no_waiting():
    ahead = queue.Queue(1)
    with nbprofile.record(skip=2, steps=4) as recording:
        loader = iter(nbprofile.batches(from_worker()))
        threading.Thread(target=lambda: list(map(ahead.put, loader))).start()
        losses = train(rows=(ahead.get() for _ in range(STEPS)))
    run = recording.run
    assert (losses, run.steps["step"].tolist(), traced(run)) == (LOSSES, [2, 3, 4, 5], 4)
    assert not run.events["category"].isin(["next_batch", "worker_wait"]).any()


@forked
def test_a_run_knows_that_it_was_recorded_even_with_no_step_or_span(tmp_path):
    with nbprofile.record(tmp_path, shapes=True) as recording:
        torch.ones(3).tanh()
    said = {"stacks": False, "memory": False, "shapes": True, "thread": threading.get_native_id()}
    for run in (recording.run, nbprofile.load(tmp_path)):
        trace = profile_of(run).trace
        assert trace.properties[trace.hosts[0], RECORDING].items() >= said.items()
        assert run.notices.empty


def hooks():
    """All that PyTorch or the loop calls back, and all that a recording asks of its parts."""
    named = {
        Recording: "_hook _open _close _proceed _finish",
        StepWindow: "end_step begin_step",
        Tracer: "_give_way",
        capture.Capture: "start stop write keep read",
        PyTorch: "hook obstacle start stop events quiet_in_child",
        StepCounter: "hook _stepped",
        WorkerLog: "hook _beginning _ordering _receiving _waiting",
        in_worker: "_arm _fetching",
        CallTracer: "__enter__ calls",
    }
    return [vars(owner)[name] for owner, names in named.items() for name in names.split()]


def fail(function, mark):
    """From now on it raises, and leaves a file to show that it was called."""
    free = ", ".join(function.__code__.co_freevars)
    source = f"""
def outer({free}):
    def broken(*args, **kwargs):
        open({str(mark)!r}, "w").close()
        raise ZeroDivisionError("injected")
        {free}
        {"yield" * inspect.isgeneratorfunction(function)}
    return broken
"""
    exec(source, scope := {})
    function.__code__ = scope["outer"](*function.__code__.co_freevars).__code__


@pytest.mark.parametrize("hook", hooks(), ids=lambda hook: hook.__qualname__)
@forked
def test_an_error_in_a_hook_changes_no_loss(hook, tmp_path):
    fail(hook, tmp_path / "called")
    own = profile()

    def profiled():
        with own:
            torch.ones(1).tanh()

    # The first batches are made by a worker that is forked while the profiler runs.
    with nbprofile.record(tmp_path, steps=6, stacks=True) as recording:
        losses = train(at(_3=profiled), nbprofile.batches(from_worker()))
    assert losses == LOSSES and (tmp_path / "called").exists()
    assert not torch.autograd.profiler._is_profiler_enabled
    assert theirs(own) == 1 or hook in (Tracer._give_way, PyTorch.stop)
    # A forked process has nobody to tell.
    if hook not in (capture.Capture.read, PyTorch.quiet_in_child):
        assert "injected" in " ".join(recording.run.notices["message"])


# A child that collected all these objects would have to copy them.
gc.freeze()
