"""Joining the watch's lines to the trace, on jobs whose true times are known by construction."""

import itertools

import pytest
from jobs import lines
from jobs.host import PY
from jobs.lines import Watched, beside_model, without_framework
from json_support import loaded, point, x

import nbprofile

COLUMNS = ["host", "file", "line", "function", "text", "self_us", "total_us", "critical_us"]
COLUMNS += ["device_us", "callee", "event"]


def by_line(run, column):
    return run.lines.set_index("line")[column].to_dict()


def pausing(job):
    job.python(30, 1000, "report()", "time: sleep")


@pytest.mark.parametrize("sample_us", [0, 1000], ids=["exact", "sampled"])
def test_a_kernel_belongs_to_the_line_that_launched_it_and_not_to_the_one_that_waits(sample_us):
    run = beside_model(pausing, sample_us=sample_us)
    device_us = by_line(run, "device_us")
    assert (device_us[20], device_us[21], device_us[22]) == (6 * 2500, 6 * 500, 0)
    share = by_line(run, "share")
    assert [share[20], share[21]] == pytest.approx([2500 / 4030, 500 / 4030], abs=0.01)
    assert by_line(run, "self_us")[22] > 5 * 2500


def test_the_line_to_change_leads_and_the_others_go_by_their_share():
    assert beside_model(pausing).lines.line.tolist() == [30, 20, 21, 22]


def test_the_lines_are_sums_over_the_ledger():
    run = beside_model(pausing)
    path = run.critical_path[run.critical_path.activity != "profiler"]
    sums = path.groupby("source", observed=True).duration_us.sum()
    rows = run.lines[run.lines.critical_us > 0]
    wanted = {f"fit.py:{row.line} in train": row.critical_us for row in rows.itertuples()}
    assert sums.to_dict() == pytest.approx(wanted)
    assert rows.share.sum() == pytest.approx(1)
    assert by_line(run, "callee")[30] == "time: sleep"
    assert by_line(run, "text")[30] == "report()"


def test_a_backward_op_counts_for_its_forward_ops_line_too():
    def step(job):
        for line, name, phase, duration_us in (
            (20, "aten::linear", "s", 2000),
            (25, "AddmmBackward0", "f", 4000),
        ):
            with job.line(line):
                flow = {"cat": "fwdbwd", "name": "fwdbwd", "pid": 1, "tid": 1, "bp": "e"}
                job.events.append(flow | {"ph": phase, "id": step.count, "ts": job.now})
                job.host(name, duration_us)
        step.count += 1

    step.count = 1
    run = Watched().steps(step)
    assert by_line(run, "share") == pytest.approx({20: 1 / 3, 25: 2 / 3}, abs=0.01)
    assert by_line(run, "backward_us") == pytest.approx({20: 6 * 4000, 25: 0}, rel=0.01)
    backward = run.critical_path[run.critical_path.activity == "backward"]
    assert set(backward.source) == {"fit.py:25 in train"}
    assert set(backward.forward_source) == {"fit.py:20 in train"}


def test_the_line_within_a_function_is_blamed_and_the_whole_call_is_cured():
    def scoring(job):
        with job.line(30, "score(model)"):
            job.python(5, 1000, function="score")
            job.python(6, 5000, "auc(y, p)", "sklearn: roc_auc_score", "score")

    (found,) = beside_model(scoring).findings.itertuples()
    assert (found.kind, found.source, found.source_text) == (
        "host",
        "fit.py:6 in score",
        "auc(y, p)",
    )
    assert found.speedup == pytest.approx(9030 / 3030, rel=0.01)


def test_lines_within_the_model_are_blamed_like_any_other():
    def step(job):
        with job.line(19, "model(x)"), job.callee("torch: Module.__call__"):
            job.python(7, 2000, function="forward")
            job.python(8, 4000, function="forward")
        lines.model(job)

    (found,) = Watched().steps(step).findings.itertuples()
    assert found.source == "fit.py:8 in forward"
    assert found.speedup == pytest.approx(9030 / 3030, rel=0.01)


def test_neighbours_that_call_different_libraries_are_cured_apart():
    def both(job):
        job.python(30, 4000, callee="torch: save")
        job.python(31, 2000, callee="wandb: log")

    found = beside_model(both).findings
    assert found.source.tolist() == ["fit.py:30 in train", "fit.py:31 in train"]
    assert found.speedup.tolist() == pytest.approx([9030 / 5030, 9030 / 7030], rel=0.01)


def test_a_call_that_a_trainer_makes_is_blamed_without_the_trainer():
    def step(job):
        with job.line(40, "trainer.train()"), job.callee("transformers: Trainer.train"):
            with job.callee("torch: Module.__call__"):
                job.layers()
                job.sync()
            with job.callee("torch: save"):
                job.now += 3000

    (found,) = Watched().steps(step).findings.itertuples()
    assert found.source == "fit.py:40 in train"
    assert "torch.save" in found.title
    assert found.speedup == pytest.approx(2, rel=0.01)


def test_a_generator_that_feeds_the_loop_is_its_input():
    def step(job):
        with job.line(18, "for x in batches():"):
            job.python(3, 6000, function="batches")
        lines.model(job)

    (found,) = Watched().steps(step).findings.itertuples()
    assert (found.kind, found.source) == ("input", "fit.py:3 in batches")
    assert found.speedup == pytest.approx(9030 / 3030, rel=0.01)


@pytest.mark.parametrize(
    "models", [("fit(x, y)", "sklearn: SGDClassifier.partial_fit"), ("y = x @ w", None)]
)
def test_without_a_framework_all_but_the_model_may_be_blamed(models):
    run = without_framework(
        (5, 2000, "scale(x)", "sklearn: StandardScaler.fit"), (6, 6000, *models)
    )
    (found,) = run.findings.itertuples()
    assert (found.kind, found.source) == ("host", "fit.py:5 in train")
    assert found.speedup == pytest.approx(8 / 6)
    assert by_line(run, "share") == pytest.approx({5: 0.25, 6: 0.75})
    (alone,) = without_framework((6, 6000, *models)).findings.itertuples()
    assert (alone.source, alone.saving_share, alone.speedup) == ("fit.py:6 in train", 1, 1)


def test_a_trace_with_stacks_has_a_row_for_each_function():
    events = [x(f"ProfilerStep#{i}", i * 100, 100, "user_annotation") for i in range(3)]
    events += [x("fit.py(7): log", i * 100, 60, "python_function") for i in range(3)]
    (row,) = loaded(events).lines.itertuples()
    assert (row.file, row.line, row.function, row.total_us) == ("fit.py", 7, "log", 180)


def test_a_trace_with_neither_has_only_the_columns():
    found = loaded([x("aten::mm", 0, 10)]).lines
    assert found.empty and set(COLUMNS) <= set(found)


def test_an_exported_run_has_the_same_lines(tmp_path):
    run = beside_model(pausing, sample_us=1000)
    run.to_trace_json(tmp_path / "run.json")
    again = nbprofile.load(tmp_path / "run.json")
    assert again.lines[COLUMNS[1:-1]].equals(run.lines[COLUMNS[1:-1]])


@pytest.mark.parametrize("pause", ["gil_wait", "core_wait"])
def test_a_wait_for_the_gil_is_its_holders_and_one_for_a_core_is_nobodys(pause):
    def waiting(job):
        job.events.append(x("pause", job.now, 3000, pause, tid=98, source="fit.py:9 in poll"))
        job.events.append(x("fit.py:9 in poll", job.now, 3000, "line", tid=100))
        job.python(30, 3000)

    share = by_line(beside_model(waiting), "share")
    assert [share[9], share[30]] == pytest.approx([0.5 * (pause == "gil_wait"), 0], abs=0.01)


@pytest.mark.parametrize("sample_us", [2900, 3700, 4300])
def test_a_line_that_is_about_as_long_as_a_sample_is_blamed_whole_and_alone(sample_us):
    def step(job):
        with job.line(20), job.callee("torch: Module.__call__"):
            job.host("aten::linear", 7000)
        job.python(30, 4000, callee="wandb: log")

    run = Watched(sample_us=sample_us).steps(step, 12)
    (found,) = run.findings.itertuples()
    assert found.source == "fit.py:30 in train"
    assert found.speedup == pytest.approx(11 / 7, rel=0.02)
    assert by_line(run, "share")[30] == pytest.approx(4 / 11, abs=0.01)


@pytest.mark.parametrize("sample_us", range(9000, 20_000, 1300))
def test_samples_further_apart_than_steps_do_not_blame_the_models_lines(sample_us):
    def step(job):
        job.python(30, 5000, callee="datasets: Column.__getitem__")
        with job.line(20), job.callee("torch: Module.__call__"):
            job.host("aten::linear", 3000)
            job.now += 50

    found = Watched(sample_us=sample_us).steps(step, 12).findings
    assert found.source.tolist() == ["fit.py:30 in train"]
    assert found.speedup[0] == pytest.approx(8050 / 3050, rel=0.05)


def stalling(sample_us, stalls_us, count):
    """`stalls_us` is by step. The model takes 7 ms."""
    numbers = itertools.count()

    def step(job):
        with job.line(20), job.callee("torch: Module.__call__"):
            job.host("aten::linear", 6950)
            job.now += 50
        job.python(30, stalls_us.get(next(numbers), 0), callee="time: sleep")

    return Watched(sample_us=sample_us).steps(step, count)


def test_a_stall_that_no_sample_hits_has_no_line_and_one_that_is_hit_has_its_own():
    sources = []
    for sample_us in range(15_000, 25_000, 1000):
        (found,) = stalling(sample_us, {6: 12_000}, 12).findings.itertuples()
        # Samples begin after the first step, and each is in the middle of its cell.
        is_hit = any(49_000 <= at < 61_000 for at in range(7000 + sample_us // 2, 10**5, sample_us))
        assert found.source == "fit.py:30 in train" * is_hit
        assert found.title.startswith("One of 12 steps stalls for 12")
        sources.append(found.source)
    assert len(set(sources)) == 2


@pytest.mark.parametrize("sample_us", [17_000, 19_300, 21_700])
def test_stalls_that_are_shorter_than_half_a_sample_share_the_line_that_some_show(sample_us):
    run = stalling(sample_us, dict.fromkeys(range(4, 60, 5), 8000), 60)
    (found,) = run.findings.itertuples()
    assert found.source == "fit.py:30 in train"
    assert found.title.startswith("Every 5th step stalls for 8")


@pytest.mark.parametrize("sample_us", [3100, 5400, 7700, 11_020, 11_100, 16_900])
def test_nor_do_they_call_the_line_that_learns_evaluation(sample_us):
    def step(job):
        link = {"cat": "fwdbwd", "id": len(job.events), "bp": "e"}
        with job.line(20, "learn(batch)"):
            job.events.append(point("s", "fwdbwd", job.now, **link))
            job.host("aten::addmm", 500)
            job.events.append(point("f", "fwdbwd", job.now + 1, **link))
            job.events.append(x("aten::mm", job.now + 2, 995, "cpu_op"))
            job.host("autograd::engine::evaluate_function: AddmmBackward0", 1000)
        with job.line(21, "score(held_out).item()"):
            job.host("aten::linear", 4000)
            job.host("aten::_local_scalar_dense", 10)

    found = Watched(sample_us=sample_us).steps(step, 12).findings
    assert found.source.tolist() == ["fit.py:21 in train"]
    assert "without training it" in found.title[0]


def test_a_tracers_calls_are_the_users_by_the_files_that_the_recording_noted():
    facts = {"name": "python", "recording": {"user_files": {"torch/mine.py": "torch/mine.py"}}}
    events = [point("M", "process_name", 0, args=facts)]
    events += [x("torch/mine.py(1): own", 0, 9, PY), x("unheard_of/a.py(1): theirs", 10, 5, PY)]
    found = loaded(events).functions
    assert found.set_index("function").is_user_code.to_dict() == {"own": True, "theirs": False}


def test_a_line_that_samples_miss_in_some_steps_is_no_stall():
    numbers = itertools.count()

    def step(job):
        lines.model(job)
        job.python(30 + next(numbers) % 3 // 2, 20_000)

    (found,) = Watched().steps(step, 12).findings.itertuples()
    assert found.title.startswith("Each step spends 20")


def test_a_block_that_only_waits_for_a_core_has_nothing_to_gain():
    def step(job):
        with job.line(30):
            job.now += 100
            job.pause("core_wait", 9000)

    load = {"wall_us": 9100, "user_us": 100, "core_wait_us": 9000, "threads": 1}
    assert Watched(markers=False).steps(step, 1, load=load).findings.speedup.le(1).all()


def test_a_block_that_does_nothing_has_nothing_to_gain():
    with nbprofile.record(framework="none") as recording:
        pass
    assert not (recording.run.findings["speedup"] > 1).any()
