"""The kernel's half of the Source tab, and of the lines that other views show."""

import json
import linecache
import runpy

import pytest
from gpu_support import Job
from jobs.history import STALL_US, STEP_US, long_job
from jobs.lines import Watched, beside_model, without_framework
from json_support import x
from page_support import COMMENT, TOKEN, page_text

import nbprofile
from nbprofile import cli
from nbprofile.run import profile_of
from nbprofile.widget.protocol import requests as asked
from nbprofile.widget.session import Session

SCRIPT = f'''import time
import nbprofile
QUIET = "{TOKEN}"
def log(key):
    time.sleep(0.02 + 0 * len("{TOKEN}"))  # {COMMENT}
def save():
    time.sleep(0.1)
with nbprofile.record("logs", framework="none", steps=6) as recording:
    for step in nbprofile.batches(range(9)):
        log(QUIET)
        if step == 8:
            save()
'''


def opened(run):
    session = Session(profile_of(run))
    opening = session.opening()
    assert not opening.errors
    return session, opening


def by_number(listing):
    return {each.line.number: each for each in listing.lines}


def row_of(listing, number):
    return [each.line.number for each in listing.lines].index(number)


@pytest.fixture(scope="module")
def gpu():
    """A step is 2.5 ms and 0.5 ms of kernels, and then 7 ms of line 30, which line 29 calls."""

    def metric(job):
        with job.line(29, "report()"):
            job.python(30, 7000, "auc = score(y)", "sklearn: roc_auc_score", "report")

    return beside_model(metric)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "my_job.py").write_text(SCRIPT)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        runpy.run_path(str(folder / "my_job.py"))
    linecache.cache.pop(str(folder / "my_job.py"), None)
    return folder


def test_it_opens_on_the_findings_line_with_each_lines_figures(gpu):
    _, opening = opened(gpu)
    assert (opening.tab, opening.tabs[0]) == ("source", ("source", "Source"))
    assert [line.number for line, _ in opening.source.findings] == [30]
    lines = by_number(opening.source)
    shares = {number: each.share for number, each in lines.items()}
    assert shares == pytest.approx({30: 0.7, 20: 0.25, 21: 0.05, 22: 0, 29: 0}, abs=0.01)
    assert lines[29].total_share == pytest.approx(0.7, abs=0.01)
    assert lines[30].callee == "sklearn: roc_auc_score"
    assert [lines[n].work for n in (20, 21, 22)] == [
        "GPU 2.5 ms, 1 kernel",
        "GPU 500 µs, 1 kernel",
        "",
    ]


def test_a_line_lights_its_events_and_is_replayed(gpu):
    session, opening = opened(gpu)
    row = row_of(opening.source, 20)
    names = set(gpu.events["name"][session.tables[opening.source.table].events(row)])
    assert names == {"fit.py:20 in train", "torch: Module.__call__", "aten::linear", "large"}
    # Without the wait on line 22, the kernels would run beside line 30.
    for number, gain in ((20, "1.3"), (30, "3.3"), (29, "3.3"), (22, "1.4")):
        subject = asked.SelectLine(0, row_of(opening.source, number))
        assert dict(session.answer(asked.GetForecast(subject)).outcomes)["no time"].startswith(gain)


def test_events_and_areas_show_their_lines(gpu):
    session, _ = opened(gpu)
    for name, number in (("small", 21), ("sklearn: roc_auc_score", 30), ("ProfilerStep#7", None)):
        event = int(gpu.events.index[gpu.events["name"] == name][0])
        line = session.answer(asked.SelectEvent(event)).line
        assert (line and line.number) == number
    names = [each.name for each in session.tracks.shown]
    thread = names.index("thread 1 (python)")
    assert names[thread - 1] == "Your lines"
    step = gpu.steps.iloc[2]
    bounds_us = step["start_us"], step["start_us"] + step["duration_us"]
    # The thread's own track has nothing where line 30 runs.
    line, time_us = session.answer(asked.SelectArea([thread], *bounds_us)).lines[0]
    assert (line.number, time_us) == (30, pytest.approx(7000))
    whole = session.answer(asked.SelectArea(list(range(len(names))), *bounds_us))
    assert not [row for row in whole.table.page.rows if "fit.py" in row.cells[0]]


def test_a_job_without_a_framework_has_its_lines_for_a_table():
    _, opening = opened(without_framework((3, 9000, "a = f()"), (4, 1000, "b = g()")))
    assert (opening.tab, opening.source.whole) == ("source", "the run")
    assert [each.figure for each in opening.source.lines] == ["90%", "10%"]
    assert "names" not in [each.key for each in opening.dock]


def test_other_profilers_have_it_by_function_and_by_hlos_lines():
    _, torch = opened(nbprofile.example("torch"))
    first = torch.source.lines[0]
    assert (torch.source.remark, first.line.function) == ("by function", "__getitem__")
    # Its file is not here, so there is no code to open on.
    assert torch.tab is None
    _, jax = opened(nbprofile.example("jax"))
    assert {(each.where, each.line.file) for each in jax.source.lines} == {
        ("compiled", "record_jax.py")
    }
    assert 0.5 < sum(each.share for each in jax.source.lines) <= 1
    assert "source" not in dict(opened(nbprofile.example())[1].tabs)


def test_the_real_text_is_shown_only_while_it_agrees(recorded):
    def text():
        return opened(nbprofile.load(recorded / "logs"))[0].source.text(0, "my_job.py")

    script = recorded / "my_job.py"
    for edit, agrees in (
        (SCRIPT.replace(COMMENT, "another"), True),
        (SCRIPT.replace("0.02", "0.01"), False),
        ("\n" + SCRIPT, False),
        ("", False),
        (SCRIPT, True),
    ):
        script.write_text(edit)
        assert text() == edit.split("\n") * agrees
    (recorded / "other.py").write_text(SCRIPT)
    assert not opened(nbprofile.load(recorded / "logs"))[0].source.text(0, "other.py")


def saved_texts(run, path):
    widget = nbprofile.show(run)
    return json.dumps([widget._opening, widget._static]), page_text(run, path)


def test_what_is_saved_has_only_blanked_lines_that_took_time(recorded, tmp_path):
    for text in saved_texts(nbprofile.load(recorded / "logs"), tmp_path / "page.html"):
        assert "time.sleep(0.02 + 0 * len(" in text
        assert not [each for each in (TOKEN, COMMENT, "QUIET =", "def log") if each in text]


def test_that_holds_too_of_a_line_that_was_read_from_its_file(tmp_path, monkeypatch):
    def step(job):
        job.layers()
        job.sync()
        job.events.append(x("slow_log.py(1): log", job.now, 9000, "python_function"))
        job.host("<built-in function sleep>", 9000, "python_function")

    code = f'def log(key="{TOKEN}"):  # {COMMENT}\n    time.sleep(len("{TOKEN}"))\n'
    (tmp_path / "slow_log.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    run = Job().steps(step)
    assert TOKEN in run.findings["source_text"][0]
    assert opened(run)[0].source.text(0, "slow_log.py") == code.split("\n")
    for text in saved_texts(run, tmp_path / "page.html"):
        assert "def log(key=" in text
        assert TOKEN not in text and COMMENT not in text


def test_a_line_that_ran_only_after_the_trace(recorded):
    run = nbprofile.load(recorded / "logs")
    lines, history = run.lines.query("file == 'my_job.py'").set_index("line"), run.history
    assert (lines.loc[7, "event"], lines.loc[7, "callee"]) == (-1, "time: sleep")
    assert lines.loc[12, "total_us"] >= lines.loc[7, "self_us"] > 0
    # Every moment of the loop is on one line, be it traced or not.
    assert lines["self_us"].sum() == pytest.approx(history["duration_us"].sum(), rel=0.15)
    assert by_number(opened(run)[1].source)[7].where == "outside"


def test_the_summary_has_the_leading_lines(recorded, capsys):
    assert cli.main(["summary", str(recorded / "logs")]) == 0
    assert "my_job.py:5" in capsys.readouterr().out.partition("\nLines\n")[2].split("\n")[1]
    assert cli.main(["summary", str(recorded / "logs"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lines"][0]["line"] == 5


def test_the_listing_is_bounded():
    def step(job):
        for number in range(1, 400):
            job.python(number, number)

    _, opening = opened(Watched(markers=False).steps(step, 1))
    assert sorted(by_number(opening.source)) == list(range(200, 400))


def test_a_long_history_keeps_its_spike_and_the_line_of_that(tmp_path):
    session, opening = opened(long_job(tmp_path))
    assert ("steps", "Steps") in opening.tabs
    chart = session.panel("steps")[0]
    assert len(chart.typical_us) <= 300 and set(chart.typical_us) == {STEP_US}
    assert chart.bars.count.sum() == 200_000
    bar = chart.slowest.total_us.argmax()
    assert chart.slowest.first_step[bar] == 123_456
    assert chart.slowest.pauses[0].values[bar] == STALL_US / 2
    numbers = [line.number for line in chart.lines]
    of_spike = dict(zip(numbers, (each[bar] for each in chart.slowest.lines), strict=True))
    assert of_spike == pytest.approx({3: 750, 4: 250, 5: STALL_US})
    assert chart.callees[numbers.index(5)] == "torch: save"
    assert chart.bars.lines[numbers.index(4)][:3] == pytest.approx(250 * chart.bars.count[:3])
    closer = session.answer(asked.GetHistory(0, 123_450, 123_460))
    assert closer.typical_us.tolist() == [STEP_US + STALL_US * (i == 6) for i in range(10)]
    with pytest.raises(nbprofile.ProfileError):
        session.answer(asked.GetHistory(0, 200_000, 200_001))
