"""Ops that cost more to call than to compute, and tokens that are computed again."""

import pytest
from gpu_support import Job
from jobs import evidence, host
from jobs.recorded import generated


def test_a_loop_of_tiny_ops_is_cured_and_the_large_op_stays():
    run = host.tiny_ops()
    (found,) = run.findings.itertuples()
    assert (found.kind, evidence(run).why) == ("launch", "loop")
    step_us = run.critical_path.query("activity != 'profiler'").duration_us.sum() / 6
    assert found.speedup == pytest.approx(step_us / 400, rel=0.05)


def test_a_loop_of_large_ops_is_none():
    assert host.tiny_ops(duration_us=100).findings.empty


@pytest.mark.parametrize(("op", "why"), [("aten::norm", "loop"), ("aten::linear", "layers")])
def test_on_a_device_a_loop_is_told_from_the_models_layers(op, why):
    def step(job):
        job.launch("gemm", 5, "aten::linear", 30)
        for name in ["aten::sub", op] * 50:
            job.launch(name, 5, name, 30)
        job.host("Optimizer.step#SGD.step", 20, "user_annotation")

    assert evidence(Job().steps(step)).why == why


def test_a_missing_cache_comes_first_and_has_a_gain():
    found = generated("no_cache").findings.iloc[0]
    assert found.kind == "attention"
    assert 1.5 < found.speedup <= 1 / (1 - found.saving_share) + 1e-9
