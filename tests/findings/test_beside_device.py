"""Time in the framework that is no launching: ops on the CPU, and the runtime's start-up."""

import pytest
from gpu_support import Job
from jobs import evidence, host
from json_support import loaded

from nbprofile.run import profile_of


@pytest.mark.parametrize(
    ("job", "ops", "is_update"),
    [
        (host.preprocessing, ["aten::upsample_bilinear2d"], False),
        (host.offloading, ["aten::addcdiv_", "aten::sqrt"], True),
        (host.between_layers, ["aten::sort"], False),
    ],
)
def test_ops_on_the_cpu_are_named_with_their_gain(job, ops, is_update):
    slow, cured = job(3000), job(1)
    (found,), task = slow.findings.itertuples(), evidence(slow)
    assert (found.kind, task.task.made_of, task.is_update) == ("host", "cpu_ops", is_update)
    assert slow.events.name[found.event] == ops[0]
    assert set(slow.events.name[task.task.calls]) == set(ops)
    gain = slow.steps.duration_us.mean() / cured.steps.duration_us.mean()
    assert found.speedup == pytest.approx(gain, rel=0.05)


def test_ops_on_the_cpu_that_the_device_hides_are_no_fault():
    def step(job):
        job.layers(30)
        job.host("aten::sort", 10_000)
        job.sync()

    assert Job().steps(step).findings.empty


def test_one_pause_within_an_op_is_not_that_ops_work():
    durations = iter([5, 5, 5, 90_000, 5, 5])

    def step(job):
        job.host("aten::view", next(durations))
        job.layers(30)
        job.sync()

    found = profile_of(Job().steps(step)).findings
    assert "cpu_ops" not in [each.claim.evidence.task.made_of for each in found]


@pytest.mark.parametrize(
    "slow", ["aten::_cudnn_attention_forward", "cudaHostAlloc", "cudaLaunchKernel"]
)
def test_a_call_far_longer_than_a_launch_is_named(slow):
    run, cured = host.slow_call(slow, 60_000), host.slow_call(slow, 10)
    (found,), task = run.findings.itertuples(), evidence(run)
    assert (found.kind, task.task.made_of) == ("host", "slow_calls")
    assert run.events.name[found.event] == slow
    assert task.recurrence.each_ps == pytest.approx(60e9, rel=0.005)
    gain = run.steps.duration_us.mean() / cured.steps.duration_us.mean()
    assert found.speedup == pytest.approx(gain, rel=0.05)


def test_starting_the_profiler_is_not_the_runtimes_start_up():
    job = Job()
    job.host("aten::empty", 3)
    job.host("cuProfilerStart", 300_000, "cuda_runtime")
    job.layers()
    run = loaded(job.events)
    assert "cuProfilerStart" not in set(run.events.name[run.findings.event])


def test_idle_time_that_is_the_profilers_is_no_finding():
    run = host.launching(200, kernel_us=10, launch_us=17)
    assert run.steps.compute_us.sum() < 2 / 3 * run.steps.duration_us.sum()
    assert run.findings.empty
    path = run.critical_path
    assert path.duration_us[path.activity == "profiler"].sum() > 0.1 * path.duration_us.sum()
