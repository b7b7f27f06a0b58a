import invariants
import pytest
from gpu_support import LOADER, Job
from jobs.host import loading
from json_support import loaded, notices, x
from xspace_support import host, space

import nbprofile
from nbprofile.report.input import verdict
from nbprofile.run import profile_of

PARTS = ["input_us", "compute_us", "collective_us", "copy_us", "host_us", "idle_us"]


def test_each_moment_of_a_step_goes_to_one_part():
    def on_gpu(name, ts, dur, cat="kernel", stream=7):
        return x(name, ts, dur, cat, 0, stream)

    steps = loaded(
        [
            x("main.py(1): <module>", 0, 500, "python_function"),
            x("ProfilerStep#3", 100, 100, "user_annotation"),
            x(LOADER, 100, 20, "user_annotation"),
            on_gpu("Memcpy HtoD", 115, 15, "gpu_memcpy"),
            on_gpu("gemm", 130, 20),
            on_gpu("relu", 140, 20, stream=8),
            on_gpu("ncclKernel_AllReduce", 150, 25, stream=9),
            x("aten::add_", 170, 12),
        ]
    ).steps
    assert steps[["step", "start_us", "duration_us", "inferred"]].values.tolist() == [
        [3, 100, 100, False]
    ]
    assert steps[PARTS].values.tolist() == [[15, 30, 15, 15, 7, 18]]


def test_device_work_belongs_to_the_step_that_launched_it():
    durations = iter([1000, 3000, 2000])
    steps = Job().steps(lambda job: job.launch("gemm", next(durations)), 3).steps
    assert steps.compute_us.tolist() == [1000, 3000, 2000]
    assert steps.duration_us.tolist() == [1010, 3000, 2000]


def test_warm_up_and_outliers_are_set_apart():
    durations = iter([900, 400, 100, 104, 98, 500, 101, 99, 103])
    steps = Job().steps(lambda job: job.host("aten::mm", next(durations)), 9).steps
    assert steps.index[steps.warmup].tolist() == [0, 1]
    assert steps.index[steps.outlier].tolist() == [5]


def test_markers_that_leave_out_the_input_run_on_to_the_next():
    events = [
        e
        for ts in (0, 100, 200)
        for e in (("train", ts, 30, {"step_num": ts}), ("Iterator::Root", ts + 30, 70, {"id": 1}))
    ]
    steps = nbprofile.load(host({"python": [("epoch", 0, 300, {"step_num": 0}), *events]})).steps
    assert steps[["step", "duration_us", "input_us"]].values.tolist() == [
        [ts, 100, 70] for ts in (0, 100, 200)
    ]


def test_a_tpus_step_line_marks_steps():
    ops = [("%fusion.1 = f32[] fusion()", 0, 6), ("%all-reduce.2 = f32[] all-reduce(%a)", 6, 3)]
    planes = {"/device:TPU:0": {"Steps": [("7", 0, 10), ("8", 10, 10)], "XLA Ops": ops}}
    steps = nbprofile.load(space(planes).SerializeToString()).steps
    assert steps[["step", "compute_us", "collective_us", "idle_us"]].values.tolist() == [
        [7, 6, 3, 1],
        [8, 0, 0, 10],
    ]


@pytest.mark.parametrize(
    ("repeated", "cat"),
    [
        ("Optimizer.step#SGD.step", "user_annotation"),
        (LOADER, "user_annotation"),
        ("nn.Module: Net_0", "python_function"),
        ("PjitFunction(step)", ""),
    ],
)
def test_steps_are_inferred_from_what_repeats(repeated, cat):
    def step(job):
        job.host(repeated, 30, cat)
        job.host("aten::mm", 70)

    steps = Job(markers=False).steps(step, 8).steps
    assert len(steps) == 8
    assert steps.inferred.all()
    assert steps.duration_us.median() == 100


def test_other_repetition_is_not_taken_for_steps():
    run = loaded([x("RunTask", 10 * i, 5, "toplevel") for i in range(20)])
    assert run.steps[["host", "step", "start_us", "duration_us", "inferred", *PARTS]].empty


@pytest.mark.parametrize(
    ("workers", "stage"), [(False, "SingleProcess"), (True, "MultiProcessing")]
)
def test_a_slow_data_loader_is_named(workers, stage):
    run = loading(workers)
    assert (run.input.input_bound, run.input.wait_share) == (True, 0.75)
    assert run.input.speedup == pytest.approx(4, rel=0.02)
    assert stage in run.input.stage
    assert run.findings.kind.tolist() == ["input"]


def test_waiting_for_input_is_no_fault_while_the_gpu_has_work_queued():
    def step(job):
        job.host(LOADER, 2000, "user_annotation")
        job.layers()

    run = Job().steps(step, 20)
    assert run.input.wait_share > 0.9
    assert run.input.input_bound is False
    assert run.findings.empty


@pytest.mark.filterwarnings("error")
def test_a_loop_of_no_length_has_shares_of_zero():
    run = loaded([x(LOADER, 5, 0, "user_annotation")])
    assert run.input.wait_share == 0
    profile = profile_of(run)
    assert verdict.table(profile.trace, profile.analyses.inputs).wait_share.tolist() == [0]


def test_a_last_step_that_does_its_work_counts_however_quick_it_is():
    durations = iter([9000, 9000, 20])
    assert len(Job().steps(lambda job: job.host("aten::mm", next(durations)), 3).steps) == 3


def test_a_last_step_that_only_dispatches_its_work_counts():
    steps = [("train", 0, 100), ("train", 100, 100), ("train", 200, 20)]
    run = nbprofile.load(
        host(
            {
                "python": [
                    *[(*step, {"step_num": number}) for number, step in enumerate(steps)],
                    *[("PjitFunction(update)", start + 1, 10) for _, start, _ in steps],
                ],
                "tf_XLAEigen/1": [
                    ("dot.1", start, 50, {"hlo_op": "dot.1", "hlo_module": "jit_update"})
                    for start in (20, 120, 230)
                ],
            }
        )
    )
    assert run.steps.step.tolist() == [0, 1, 2]


def queued_programs(ends_us, launch="CommonPjRtLoadedExecutable::ExecutePrepare"):
    """Four steps of 20 µs that each launch a program, which takes the pool's thread 10 ms."""
    loop, pool = [], []
    for number in range(4):
        at = 20 * number
        loop += [("train", at, 20, {"step_num": number}), ("PjitFunction(f)", at + 1, 10)]
        loop.append((launch, at + 2, 5))
    for end in ends_us:
        start = max(end - 10_000, 0)
        pool.append(("dot.1", start, end - start, {"hlo_op": "dot.1", "hlo_module": "jit_f"}))
        pool.append(("ThunkExecutor::Execute (wait for completion)", end, 0))
    return nbprofile.load(host({"python": loop, "tf_XLAPjRtCpuClient/1": pool}))


@pytest.mark.parametrize(
    "launch", ["CommonPjRtLoadedExecutable::ExecutePrepare", "TfrtCpuExecutable::ExecuteHelper"]
)
def test_a_step_lasts_until_the_cpus_threads_have_run_its_programs(launch):
    run = queued_programs([10_100, 20_100, 30_100, 40_100], launch)
    assert run.steps.duration_us.tolist() == [10_100, 10_000, 10_000, 10_000]
    assert run.steps.compute_us.tolist() == [10_000] * 4
    path = run.critical_path.query("part == 'compute'")
    assert path.groupby("step").duration_us.sum().tolist() == [10_000] * 4
    assert run.what_if(run.events.query("name == 'dot.1'"), 0.5).speedup == pytest.approx(2, 0.01)
    invariants.check(run)


def test_programs_from_before_the_recording_belong_to_no_step():
    run = queued_programs([3_000, 13_000, 23_000, 33_000, 43_000])
    assert run.steps.start_us.tolist() == [3_000, 13_000, 23_000, 33_000]
    assert run.steps.duration_us.tolist() == [10_000] * 4
    invariants.check(run)


def test_a_step_whose_program_never_ran_is_left_out():
    run = queued_programs([10_100, 20_100])
    assert run.steps.duration_us.tolist() == [10_100, 10_000]
    assert notices(run) == {"unfinished_programs": 2}
    invariants.check(run)


@pytest.mark.parametrize("in_closure", [False, True])
def test_an_optimizer_that_is_called_for_each_group_ends_one_step(in_closure):
    events, update = [], "Optimizer.step#AdamW.step"
    for at in range(0, 6000, 1000):
        events += [x("aten::mm", at, 400), x("MmBackward0", at + 400, 500)]
        first = at if in_closure else at + 900
        events.append(x(update, first, at + 950 - first, "user_annotation"))
        events.append(x(update, at + 950, 50, "user_annotation"))
    assert loaded(events).steps.duration_us.tolist() == [1000] * 6


def test_updates_after_the_replay_of_a_graph_each_end_a_step():
    events = []
    for at in range(0, 6000, 1000):
        name, cat = ("MmBackward0", "cpu_op") if at < 3000 else ("cudaGraphLaunch", "cuda_runtime")
        events += [x(name, at, 900, cat), x("Optimizer.step#", at + 900, 100, "user_annotation")]
    assert loaded(events).steps.duration_us.tolist() == [1000] * 6


def passes(job, count, first="aten::embedding", layers=4):
    for _ in range(count):
        job.launch("lookup", 20, first)
        for _ in range(layers):
            for op in ("linear", "scaled_dot_product_attention", "add", "layer_norm", "gelu"):
                job.launch(op, 20, f"aten::{op}")
            for op in ("linear", "mul", "linear", "add", "dropout"):
                job.launch(op, 20, f"aten::{op}")
        job.launch("head", 20, "aten::linear")
    return loaded(job.events)


@pytest.mark.parametrize(("count", "steps"), [(1, 0), (2, 2), (7, 7)])
def test_forward_passes_are_steps_and_their_layers_are_not(count, steps):
    job = Job()
    job.host("aten::uniform_", 5000)
    assert len(passes(job, count).steps) == steps


def test_a_window_within_one_pass_has_no_steps():
    job = Job()
    passes(job, 1, layers=12)
    assert loaded(job.events[3:-3]).steps.empty


def test_the_one_batch_that_keras_2_profiles_is_a_step():
    run = loaded(
        [
            x("train_function", 0, 900, "host"),
            x("dense/MatMul:MatMul", 50, 800),
            x("FlushSummaryWriter:FlushSummaryWriter", 3000, 5000),
        ]
    )
    assert run.steps[["start_us", "duration_us", "inferred"]].values.tolist() == [[0, 900, True]]
    assert "FlushSummaryWriter" not in run.summary


def learning(job):
    job.launch("gemm", 1000)
    job.host("autograd::engine::evaluate_function: MmBackward0", 20)
    job.host("Optimizer.step#Adam.step", 20, "user_annotation")
    job.sync()


@pytest.mark.parametrize(("updates", "steps"), [(2, 1), (10, 10)])
def test_the_only_marker_may_hold_a_whole_loop(updates, steps):
    run = Job().steps(lambda job: [learning(job) for _ in range(updates)], 1)
    assert len(run.steps) == steps


def test_a_look_at_one_batch_is_no_step():
    job = Job()
    for _ in range(2):
        job.host(LOADER, 4000, "user_annotation")
        job.host("aten::to", 50)
    job.layers(400, 50)
    assert loaded(job.events).steps.empty


def test_a_slow_start_that_comes_with_each_epoch_is_no_warm_up():
    waits_us = iter([158_000, 100, 154_000, 100, 156_000, 100, 150_000, 100])
    run = Job().steps(
        lambda job: (job.host(LOADER, next(waits_us), "user_annotation"), learning(job)), 8
    )
    assert not run.steps.warmup.any()
    assert run.findings.saving_share[0] == pytest.approx(618 / 627, abs=0.01)


def test_nor_is_one_whose_epochs_also_end_slowly():
    job = Job(markers=False)
    for start_us, end_us in (
        (198_000, 64_000),
        (173_000, 42_000),
        (179_000, 31_000),
        (164_000, 9000),
    ):
        for wait_us in start_us, 100:
            job.host(LOADER, wait_us, "user_annotation")
            learning(job)
        job.host(LOADER, end_us, "user_annotation")
    run = loaded(job.events)
    assert not run.steps.warmup.any()
    assert run.findings.kind[0] == "input" and run.findings.saving_share[0] > 0.95


def test_nor_is_the_first_of_them_where_the_recording_begins_within_an_epoch():
    job = Job(markers=False)
    for wait_us in [4000, 100, 3000, *[31_000, 70_000, 4000, 100, 3000] * 4]:
        job.host(LOADER, wait_us, "user_annotation")
        learning(job)
    assert "first_use" not in set(loaded(job.events).critical_path.activity)


def test_a_server_with_no_requests_is_not_input_bound():
    job = Job()
    for has_work in (True, False, True, False):
        job.host("$queue.py:154 get", 500_000, "python_function")
        start = job.now
        job.host("$scheduler.py:9 schedule", 20, "python_function")
        job.layers(6 if has_work else 0)
        name = "$uniproc_executor.py:97 execute_model"
        job.events.append(x(name, start, job.now - start, "python_function"))
        job.sync()
    run = loaded(job.events)
    assert run.steps.compute_us.tolist() == [3000, 3000]
    assert "input" not in run.findings.kind.tolist()
