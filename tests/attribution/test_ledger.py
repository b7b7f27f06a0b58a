"""Whose time each row is, and that every figure is a sum over rows."""

import gzip
import re
from pathlib import Path

import invariants
import pytest
from gpu_support import LOADER, Job
from jobs.host import within
from json_support import loaded, point, x

import nbprofile
from nbprofile.report import breakdown
from nbprofile.run import profile_of
from nbprofile.widget.protocol.requests import GetForecast, SelectEvent
from nbprofile.widget.session import Session

PLANTED = Path(__file__).parents[1] / "data/planted"
PY = "python_function"


def test_work_belongs_to_what_launched_it():
    def step(job):
        job.host(LOADER, 2000, "user_annotation")
        for function, op, time_us in [
            ("model.py(3): forward", "aten::mm", 3000),
            ("fit.py(9): learn", "MmBackward0", 5000),
        ]:
            start = job.now
            job.launch("gemm", time_us, op)
            job.events.append(x(function, start - 1, job.now - start + 1, PY))
            job.now += 1
        job.launch("ncclKernel_AllReduce", 1000)
        job.sync()
        job.host("fit.py(20): report", 1500, PY)

    path = (
        Job()
        .steps(step)
        .critical_path.query("step == 7 and duration_us > 500 and activity != 'profiler'")
    )
    assert path[["activity", "source", "device_idle"]].values.tolist() == [
        ["input", "", True],
        ["forward", "model.py:3 in forward", False],
        ["backward", "fit.py:9 in learn", False],
        ["collective", "", False],
        ["python", "fit.py:20 in report", True],
    ]


def test_a_compiled_step_has_its_backward_pass():
    path = nbprofile.example("jax").critical_path
    by_activity = path.groupby("activity", observed=True).duration_us.sum()
    assert min(by_activity["forward"], by_activity["backward"]) > 0.15 * by_activity.sum()


def test_a_run_without_steps_is_one_step():
    run = loaded([x("aten::a", 0, 1000), x("aten::b", 1000, 3000)])
    assert run.steps.empty
    assert run.critical_path.groupby("step").duration_us.sum().to_dict() == {0: 4000}


@pytest.mark.parametrize("name", ["vit_float32_no_workers", "resnet_no_workers"])
def test_the_input_has_one_share_and_one_gain(samples, name):
    run = nbprofile.load(samples / f"planted/gpu/{name}.json.gz")
    found, path = run.findings.iloc[0], run.critical_path
    waits = (path.activity == "input") & path.device_idle
    assert found.saving_share == pytest.approx(invariants.share(run, path, waits), abs=0.005)
    assert run.steps.input_us.sum() == pytest.approx(path.duration_us[waits].sum(), rel=0.05)
    session = Session(profile_of(run))
    _, (_, said) = session.answer(GetForecast(SelectEvent(found.event), by_name=True)).outcomes
    assert float(said.partition("×")[0]) == pytest.approx(found.speedup, abs=0.05)


@pytest.mark.parametrize(
    "arguments", [{}, {"finding": 1}, {"finding": -1}, {"finding": "0"}, {"finding": 0, "scale": 2}]
)
def test_what_if_takes_events_or_a_finding_that_there_is(arguments):
    run = nbprofile.load(PLANTED / "loops/torch_validation.json.gz")
    with pytest.raises(nbprofile.ProfileError):
        run.what_if(**arguments)


def trains(job, between=None):
    """A CPU's step of 6 ms whose forward op has its link to the backward pass."""
    link = len(job.events)
    job.events.append(point("s", "fwdbwd", job.now, cat="fwdbwd", id=link))
    job.host("aten::linear", 2000)
    job.events.append(point("f", "fwdbwd", job.now, cat="fwdbwd", id=link, bp="e"))
    job.host("AddmmBackward0", 3000)
    job.host("Optimizer.step#SGD.step", 1000, "user_annotation")
    if between:
        between(job)


def runs_a_model(job, then):
    for _ in range(6):
        job.host("aten::linear", 2000)
        job.host(then, 5)


@pytest.mark.parametrize("every", [1, 4])
def test_a_model_whose_result_is_only_read_is_evaluation(every):
    numbers = iter(range(12))

    def evaluates(job):
        if next(numbers) % every == every - 1:
            runs_a_model(job, "aten::_local_scalar_dense")

    run = Job().steps(lambda job: trains(job, evaluates), 12)
    path, (found,) = run.critical_path, run.findings.itertuples()
    assert found.speedup == pytest.approx(1 + 2 / every, rel=0.02)
    share = invariants.share(run, path, path.activity == "evaluation")
    assert (found.kind, found.saving_share) == ("host", pytest.approx(share, abs=0.005))


def test_evaluation_is_told_by_the_innermost_function_that_runs_the_model():
    def model(job):
        within(job, "net.py(5): forward", lambda: runs_a_model(job, "aten::_local_scalar_dense"))

    def preview(job):
        within(
            job, "fit.py(20): preview", lambda: within(job, "nn.Module: Net_0", lambda: model(job))
        )

    def step(job):
        trains(job)
        within(job, "fit.py(9): on_step_end", lambda: preview(job))

    assert Job().steps(step).findings.source.tolist() == ["fit.py:20 in preview"]


def test_a_gap_within_a_closure_is_not_the_optimizers():
    def closure(job):
        job.host("aten::empty", 5)
        job.now += 9000
        trains(job)

    name = "Optimizer.step#Adam.step"
    run = Job().steps(lambda job: within(job, name, lambda: closure(job), "user_annotation"))
    assert profile_of(run).findings[0].claim.evidence.span == -1


def test_a_frozen_model_that_feeds_the_training_is_not():
    run = Job().steps(lambda job: (runs_a_model(job, "aten::relu"), trains(job)), 12)
    assert run.findings.empty
    assert "evaluation" not in set(run.critical_path.activity)


@pytest.mark.parametrize(("fetch_us", "waited_us"), [(9000, 0), (30_000, 20_000)])
def test_a_thread_that_reads_ahead_costs_only_what_the_loop_waits(fetch_us, waited_us):
    def step(job):
        job.events.append(x(LOADER, job.now + 5, fetch_us - 20, "user_annotation", tid=2))
        job.host("aten::mm", 5000)
        job.now += 3000
        job.host("aten::mm", 2000)
        job.now += waited_us

    run = Job().steps(step, 10)
    assert run.input.wait_share == pytest.approx(waited_us / (10_000 + waited_us), abs=0.03)
    assert run.input.input_bound is bool(waited_us)
    assert run.input.speedup == pytest.approx(1 + waited_us / 10_000, rel=0.03)


def test_a_busy_wait_is_not_taken_for_the_tracers_cost():
    def gain(*round_):
        def step(job):
            job.host("aten::mm", 4000)
            job.events.append(x("train.py(9): pause", job.now, 12_000, "python_function"))
            for name in round_ * (4000 // len(round_)):
                job.host(f"<built-in function {name}>", 1, "python_function")
                job.now += 2

        return Job().steps(step).findings.speedup[0]

    assert gain("perf_counter") == pytest.approx(4, rel=0.02)
    assert gain("perf_counter", "len", "abs", "min") == pytest.approx(gain("len"))
    assert gain("len") < 3


def figures(run):
    found = run.findings
    advice = found.advice.str.partition(". ")[2] if len(found) else []
    return (
        len(run.steps),
        found[["kind", "event", "saving_share", "speedup"]].values.tolist(),
        [*advice],
    )


@pytest.mark.parametrize(
    ("name", "renamed"),
    [
        ("torch_validation.json.gz", {"record_loops.py": "trace.py", "validate": "save_batches"}),
        (
            "torch_metrics.json.gz",
            {"record_loops.py": "random.py", "update_metrics": "sync_latest"},
        ),
        # These keep their lengths, which protobuf writes down.
        (
            "jax_generator.xplane.pb.gz",
            {"record_loops.py": "array_manips.py", "augment": "predict"},
        ),
        ("jax_recompiles.xplane.pb.gz", {"record_loops.py": "job_ranks_op.py", "update": "eval_f"}),
    ],
)
def test_what_the_user_named_things_changes_nothing(name, renamed):
    content = gzip.decompress((PLANTED / "loops" / name).read_bytes())
    pattern = re.compile(rb"(?<![a-z.])(" + "|".join(renamed).encode() + rb")(?![a-z_])")
    run = nbprofile.load(pattern.sub(lambda found: renamed[found[0].decode()].encode(), content))
    assert figures(run) == figures(nbprofile.load(content))
    assert set(run.functions.file[run.functions.is_user_code]) <= {renamed["record_loops.py"]}
    assert len(run.findings) == 1


def test_whose_code_it_is_does_not_depend_on_the_working_folder(tmp_path, monkeypatch):
    def users():
        functions = nbprofile.load(PLANTED / "loops/jax_generator.xplane.pb.gz").functions
        return set(functions.file[functions.is_user_code])

    (tmp_path / "array.py").write_text("def __float__(self): ...\n" * 2000)
    monkeypatch.chdir(tmp_path)
    assert users() == {"record_loops.py"}


def test_a_transfer_counts_only_where_no_compute_hides_it():
    def step(job):
        job.launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 10_000, stream=20)
        job.launch("gemm", 9000)
        job.host("cudaDeviceSynchronize", job.free_at - job.now, "cuda_runtime")

    run = Job().steps(step)
    shares = breakdown.shares(profile_of(run).attribution.ledgers[0])
    assert shares[breakdown.KERNELS] == pytest.approx(0.9, abs=0.01)
    invariants.check(run)
