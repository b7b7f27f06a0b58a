"""Naming the user's Python: the function, the line, and advice for its kind."""

import sys

import pytest
from gpu_support import Job
from IPython.core.interactiveshell import InteractiveShell
from jobs import evidence, host
from jobs.host import PY, training, within
from json_support import loaded, x
from traitlets.config import Config

from nbprofile.attribution.code.whose_code import is_users
from nbprofile.frameworks import python

SCRIPT = """\
def train_step(batch):
    loss = model(batch)
    torch.save(model.state_dict(), path)


def log_norms():
    for p in model.parameters():
        norms.append(p.grad.norm().item())


def keep_positive(x):
    y = x * 2
    return y[y > 0]
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    (tmp_path / "fit.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "fit.py"


def sleeps(job, name="track.py(5): post_metrics", duration=3000):
    within(job, name, lambda: job.host("<built-in function sleep>", duration, PY))


def test_the_function_that_explains_the_time_is_blamed_not_its_caller_or_callee():
    run = training(lambda job: within(job, "track.py(1): on_step_end", lambda: sleeps(job)))
    (found,) = run.findings.itertuples()
    assert (found.kind, found.source) == ("host", "track.py:5 in post_metrics")
    assert found.speedup == pytest.approx(2, rel=0.02)


def test_two_causes_are_two_findings_each_with_its_own_gain():
    def both(job):
        sleeps(job, duration=2000)
        sleeps(job, "track.py(9): score", 5000)

    found = training(both).findings
    assert found.source.tolist() == ["track.py:9 in score", "track.py:5 in post_metrics"]
    assert found.speedup.tolist() == pytest.approx([10 / 5, 10 / 8], rel=0.02)


def test_a_library_call_is_named_with_the_line_that_makes_it(script):
    run = host.saving(every=4)
    (found,) = run.findings.itertuples()
    task = evidence(run)
    assert (task.outer.name, task.recurrence.period) == ("save", 4)
    assert task.recurrence.each_ps == pytest.approx(12e9, rel=0.005)
    assert found.source == "fit.py:3 in train_step"
    assert found.source_text == "torch.save(model.state_dict(), path)"


def test_a_file_that_has_been_edited_gives_no_text(script):
    script.write_text("\n" * 40 + SCRIPT)
    run = host.saving(every=1)
    assert run.findings[["source", "source_text"]].values.tolist() == [
        ["fit.py:1 in train_step", ""]
    ]


@pytest.mark.parametrize(
    ("function", "op", "line"),
    [("fit.py(6): log_norms", "aten::item", 8), ("fit.py(11): keep_positive", "aten::index", 13)],
)
def test_a_synchronisation_is_put_on_its_line(script, function, op, line):
    found = host.reading(function, op).findings
    assert found.kind.tolist() == ["synchronisation"]
    assert found.source[0].startswith(f"fit.py:{line} ")
    assert found.source_text[0] == SCRIPT.splitlines()[line - 1].strip()


def test_waiting_for_the_device_is_not_host_work():
    def reads(job):
        job.launch("gemm", 9000)
        within(job, "fit.py(6): log_loss", job.sync)

    assert training(reads).findings.empty


def test_a_users_span_is_an_answer():
    run = host.in_a_span()
    (found,) = run.findings.itertuples()
    assert run.events.name[found.event] == "send_report"
    assert found.saving_share == pytest.approx(0.93, abs=0.005)
    assert evidence(run).recurrence.by_step_ps.tolist() == [9.3e9] * 5


def test_cudnn_benchmarking_each_new_shape_is_compilation():
    run = host.tuning()
    assert run.findings.kind.tolist() == ["compilation"]
    assert (evidence(run).is_tuning, evidence(run).steps_with) == (True, 6)


@pytest.mark.parametrize("name", ["/tmp/ipykernel_12/345.py", "/tmp/ipython-input-345.py"])
def test_code_from_a_cell_is_shown_by_its_cell(monkeypatch, name):
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    monkeypatch.setattr(shell.compile, "get_code_name", lambda *_: name)
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", lambda: shell)
    for cell in ("import time", "import time\ndef report():\n    time.sleep(1)\n"):
        shell.run_cell(cell, store_history=True)
    found = training(lambda job: sleeps(job, f"{name}(2): report")).findings
    assert found[["source", "source_text"]].values.tolist() == [
        ["In[2]:3 in report", "time.sleep(1)"]
    ]
    elsewhere = training(lambda job: sleeps(job, f"{name.replace('345', '6')}(2): report"))
    assert elsewhere.findings.source[0] == "notebook cell:2 in report"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("train.py(3): main", True),
        ("src/models/net.py(3): forward", True),
        ("$train.py:3 main", True),
        ("torch/nn/modules/module.py(1): _call_impl", False),
        ("/opt/env/lib/python3.11/site-packages/other/x.py(1): f", False),
        ("json/encoder.py(1): encode", False),
        ("nbprofile/recording/spans.py(1): __exit__", False),
        ("$pjit.py:3 cache_miss", False),
        ("$recorder.py:3 make_batch", True),
        ("$trace.py:3 make_batch", True),
        ("$trainer.py:3 make_batch", True),
        ("trace.py(3): make_batch", True),
        ("datasets.py(3): make_batch", True),
        ("<built-in function sleep>", False),
    ],
)
def test_whose_code_it_is(name, expected):
    assert is_users(python.parse(name)) == expected


def test_a_file_with_no_folder_is_known_by_the_installed_file_that_defines_it():
    code = pytest.approx.__code__
    name = f"${code.co_filename.rpartition('/')[2]}:{code.co_firstlineno}"
    assert not is_users(python.parse(f"{name} approx"))
    assert is_users(python.parse(f"{name} my_own"))


def test_a_queue_that_another_thread_fills_is_input():
    def step(job):
        job.events.append(x("data.py(4): decode", job.now, 5000, PY, tid=2))
        job.host("queue.py(154): get", 5000, PY)
        job.host("aten::mm", 2000)

    assert Job().steps(step).findings[["kind", "source"]].values.tolist() == [
        ["input", "data.py:4 in decode"]
    ]


def test_a_jitted_evaluation_is_no_step_however_often_it_is_called():
    numbers = iter(range(12))

    def evaluate(job):
        for _ in range(20):
            within(job, "PjitFunction(eval_step)", lambda: job.host("dot", 1000), "")

    def step(job):
        within(job, "PjitFunction(update)", lambda: job.host("dot", 4000), "")
        if next(numbers) % 4 == 1:
            within(job, "$fit.py:9 validate", lambda: evaluate(job))

    run = Job(markers=False).steps(step, 12)
    assert len(run.steps) == 12
    assert run.findings.source.tolist() == ["fit.py:9 in validate"]
    assert run.findings.speedup[0] == pytest.approx(9 / 4, rel=0.03)


def test_a_new_programs_slow_first_run_goes_with_its_compiling():
    events, now = [], 0
    for number in range(12):
        compiling_us, ops = (90_000, 40) if number % 4 == 2 else (0, 20)
        took_us = compiling_us + 1000 * ops + 20
        events += [x("train", now, took_us, "host", step_num=number)]
        events += [x("PjitFunction(update)", now + 1, compiling_us + 8, "host")]
        events += [x("backend_compile", now + 2, compiling_us, "host")] if compiling_us else []
        begun = now + compiling_us + 10
        events += [x(f"dot.{i}", begun + 1000 * i, 1000, tid=2) for i in range(ops)]
        now += took_us
    (found,) = loaded(events).findings.itertuples()
    assert (found.kind, found.speedup) == ("compilation", pytest.approx(570 / 240, rel=0.03))


def test_one_light_step_does_not_split_a_stall_in_two():
    events = []
    for step, op_us in enumerate([1000, 1000, 1000, 100, 1000]):
        start = 20_000 * step
        events += [
            x(f"ProfilerStep#{step}", start, 20_000, "user_annotation"),
            x("job.py(5): train_step", start + 1, 19_998, "python_function"),
            x("job.py(9): write_logs", start + 2, 18_000, "python_function"),
            x("aten::mm", start + 18_010, op_us, "cpu_op"),
        ]
    run = loaded(events)
    assert run.findings.source.tolist() == ["job.py:9 in write_logs"]
    assert evidence(run).recurrence.by_step_ps.tolist() == pytest.approx([18e9] * 5, rel=0.01)
