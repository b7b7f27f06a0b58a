"""Each rule on a job that has its fault, and on a like job that has not."""

import pytest
from gpu_support import LOADER, Job
from jobs import evidence, host
from json_support import point


def slow_loader(job, amount):
    job.host(LOADER, amount, "user_annotation")
    job.layers()
    job.sync()


def tiny_kernels(job, duration):
    for i in range(100):
        job.launch(f"elementwise{i % 7}", duration, cost=25)


def reads_a_result(job, python_us):
    job.layers()
    job.sync()
    job.host("logging", python_us, "python_function")


def host_work(job, duration):
    job.layers()
    job.host("augment", duration, "python_function")


def transfer(name, cat):
    def step(job, stream):
        job.launch(name, 1500, cat=cat, stream=stream)
        job.layers()
        job.sync()

    return step


def compiles(job, duration):
    job.host("backend_compile", duration, "")
    job.layers()
    job.sync()


def one_big_op(job, duration):
    job.launch("attention", duration)
    job.layers()


def allocates(job, total):
    said = {"Device Type": 1, "Device Id": 0, "Bytes": 1, "Addr": 1, "Total Allocated": total}
    job.events.append(point("i", "[memory]", job.now, args=said))
    job.layers()


# The kind, a step, the settings with and without the fault, the share at stake and the event.
RULES = [
    ("input", slow_loader, 3000, 50, 0.5, LOADER),
    ("launch", tiny_kernels, 5, 30, 0.82, "elementwise"),
    ("synchronisation", reads_a_result, 900, 20, 0.2, "cudaStreamSynchronize"),
    ("host", host_work, 9000, 2000, 0.66, "augment"),
    ("collective", transfer("ncclKernel_AllReduce", "kernel"), 7, 8, 0.33, "ncclKernel"),
    ("copy", transfer("Memcpy HtoD", "gpu_memcpy"), 7, 8, 0.33, "Memcpy"),
    ("compilation", compiles, 3000, 20, 0.5, "backend_compile"),
    ("op", one_big_op, 7000, 700, 0.7, "attention"),
    ("memory", allocates, 950, 600, 0, "[memory]"),
]
GPU = {"deviceProperties": [{"id": 0, "totalGlobalMem": 1000}]}


@pytest.mark.parametrize(
    ("kind", "step", "faulty", "healthy", "share", "event"), RULES, ids=[rule[0] for rule in RULES]
)
def test_a_rule_finds_its_fault_and_only_that(kind, step, faulty, healthy, share, event):
    run = Job().steps(lambda job: step(job, faulty), **GPU)
    (found,) = run.findings.itertuples()
    assert found.kind == kind
    assert found.saving_share == pytest.approx(share, abs=0.04)
    assert run.events.name[found.event].startswith(event)
    assert Job().steps(lambda job: step(job, healthy), **GPU).findings.empty


def test_the_largest_saving_comes_first():
    def step(job):
        job.host(LOADER, 2000, "user_annotation")
        job.launch("ncclKernel_AllReduce", 5000)
        job.layers()
        job.sync()

    assert Job().steps(step).findings.kind.tolist() == ["collective", "input"]


def test_a_rule_that_raises_is_a_notice_and_costs_nothing_else(monkeypatch):
    monkeypatch.setattr("nbprofile.findings.rules.copy.excluding", lambda *_: 1 / 0)
    run = Job().steps(lambda job: slow_loader(job, 3000))
    assert run.findings.kind.tolist() == ["input"]
    assert run.notices.kind.tolist() == ["rule_failed"]
    assert "copy" in run.notices.message[0]


def test_a_leading_matmul_is_no_finding():
    def step(job):
        job.launch("sm90_xmma_gemm_bf16", 9000)
        for i in range(6):
            job.launch(f"elementwise{i}", 100)

    assert Job().steps(step).findings.empty


def test_a_forecast_stops_where_the_next_cause_begins():
    def step(job):
        job.layers()
        job.host(LOADER, 9000, "user_annotation")

    # The loader takes all of the time, but the GPU needs a third of it.
    assert Job().steps(step, 20).findings.speedup[0] == pytest.approx(3, rel=0.02)


def test_copies_gain_more_than_the_compute_that_could_hide_them():
    def step(job):
        job.launch("Memcpy DtoD", 9000, cat="gpu_memcpy")
        job.layers(2)
        job.sync()

    assert Job().steps(step).findings.speedup[0] == pytest.approx(10, rel=0.1)


def test_copies_are_not_counted_among_the_kernels_that_are_launched():
    def step(job):
        for _ in range(100):
            job.launch("elementwise", 5, cost=30)
            job.launch("Memcpy DtoD", 1, cost=30, cat="gpu_memcpy")
            job.launch("Memset (Device)", 1, cost=30, cat="gpu_memset")

    run = Job().steps(step, 6)
    assert run.findings.kind.tolist() == ["launch"]
    assert (evidence(run).kernels, evidence(run).usual_ps) == (6 * 100, 5e6)


@pytest.mark.parametrize("count", [1, 6])
def test_a_gap_with_nothing_in_it_is_given_no_cause(count):
    run = host.pausing(count)
    (found,), task = run.findings.itertuples(), evidence(run)
    assert (found.kind, found.source) == ("host", "")
    assert (task.task.made_of, len(task.library_calls.event)) == ("unrecorded", 0)
    assert task.recurrence.by_step_ps.tolist() == pytest.approx([30e9] * count, rel=0.02)


@pytest.mark.parametrize("before_us", [10, 90_000])
def test_a_share_without_steps_is_of_the_time_from_the_first_op_to_the_last(before_us):
    # Of the pause, the first kernel hides 500 µs, and the second takes as long.
    share = host.pausing(1, before_us).findings.saving_share[0]
    assert share == pytest.approx(29_500 / 30_500, abs=0.01)


def test_tracing_before_a_new_function_is_compilation():
    run = host.tracing(is_new=True)
    (found,) = run.findings.itertuples()
    assert (found.kind, found.saving_share) == ("compilation", pytest.approx(0.6, abs=0.01))
    assert found.speedup == pytest.approx(10 / 4, rel=0.02)
    assert evidence(run) == ("predict_step", False, 10 * 6e9, 10)


def test_tracing_before_a_function_that_ran_before_is_not():
    run = host.tracing(is_new=False)
    # Only the first step's is followed by a new function.
    path = run.critical_path
    assert path.duration_us[path.activity == "compilation"].sum() == 6000
    again, once = run.findings.itertuples()
    assert again.kind == "host" and "predict_on_batch" in again.advice
    assert again.speedup == pytest.approx((9 * 6 + 10 * 4) / (10 * 4), rel=0.02)
    assert (once.kind, once.speedup, evidence(run, 1).steps_with) == ("compilation", 1, 1)
