"""The magics, in a real IPython shell."""

import json
import os
import sys
import traceback

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config
from watch_support import unwatched

import nbprofile
from nbprofile.units import times


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))
    # The shell takes the place of the main module.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.run_cell("%load_ext nbprofile\nimport nbprofile").raise_error()
    yield shell
    InteractiveShell.clear_instance()


@pytest.fixture
def shown(monkeypatch):
    """The widgets that the real `show` has returned, and the options that it was given."""
    calls, show = [], nbprofile.show

    def spy(source, **options):
        calls.append((show(source, **options).run, options))

    monkeypatch.setattr(nbprofile, "show", spy)
    return calls


@pytest.mark.parametrize("code", ["nbprofile.load('a.json')", "nbprofile.show('b.json')"])
def test_a_refusal_is_shown_as_its_sentence(shell, code, tmp_path):
    (tmp_path / "a.json").write_text("<html>")
    with capture_output() as output:
        error = shell.run_cell(code).error_in_exec
    assert isinstance(error, nbprofile.ProfileError)
    assert output.stdout.strip() == f"ProfileError: {error}"


def write(name):
    with open(name, "w") as file:
        json.dump([{"ph": "X", "name": name, "ts": 0, "dur": 1}], file)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("a.json", ["a.json"]),
        ('"my run.json"', ["my run.json"]),
        ("'my run.json' a.json", ["my run.json", "a.json"]),
        ("my run.json", ["my run.json"]),
        ("it's.json bob's.json", ["it's.json", "bob's.json"]),
        ("$path a.json", ["my run.json", "a.json"]),
        ("{path.replace('my run', 'a')}", ["a.json"]),
        ("$folder/a.json", ["a.json"]),
        ("{stem}.json", ["a.json"]),
        ("$paths", ["a.json", "it's.json"]),
        ("run", ["a.json"]),
        ("$run", ["a.json"]),
        ("{run}", ["a.json"]),
        ('*.json --hosts "a,my run"', ["my run.json", "a.json"]),
        ("--hosts=$stem a.json it's.json", ["a.json"]),
    ],
)
def test_the_line_magic_opens(shell, shown, line, files):
    for name in ("a.json", "my run.json", "it's.json", "bob's.json"):
        write(name)
    shell.user_ns.update(path="my run.json", stem="a", folder=".", paths=["a.json", "it's.json"])
    shell.user_ns["run"] = nbprofile.load("a.json")
    shell.run_cell(f"%nbprofile {line}").raise_error()
    ((run, _),) = shown
    assert sorted(run.events["name"]) == sorted(files)


@pytest.mark.parametrize("quote", ["", '"'])
def test_backslashes_are_kept(shell, shown, quote):
    os.mkdir("logs")
    write("logs\\new.json")
    shell.run_cell(f"%nbprofile {quote}logs\\new.json{quote} --tab timeline --height {{100 * 3}}")
    ((run, options),) = shown
    assert run.events["name"].tolist() == ["logs\\new.json"]
    assert options == {"tab": "timeline", "height": 300}


@pytest.mark.parametrize(
    "cell", ["%nbprofile a.json", "%%nbprofile --framework none\nwith nbprofile.span('a'): pass"]
)
def test_the_widget_is_shown_once(shell, cell):
    write("a.json")
    with capture_output() as captured:
        result = shell.run_cell(cell)
    assert result.success and result.result is None
    views = ["application/vnd.jupyter.widget-view+json" in out.data for out in captured.outputs]
    assert sum(views) == 1


def test_the_cell_runs_in_the_users_namespace_with_other_magics(shell, shown):
    shell.user_ns.update(size=3, logs="my logs")
    cell = """%%nbprofile kept --framework none --logdir $logs
with nbprofile.span("work"):
    %time squares = [size * n for n in range(size)]
sum(squares)
"""
    assert shell.run_cell(cell).result == 9
    assert shell.user_ns["squares"] == [0, 3, 6]
    ((run, _),) = shown
    assert shell.user_ns["kept"] is run
    assert unwatched(run)["name"].tolist() == ["work"]
    assert unwatched(nbprofile.load("my logs"))["name"].tolist() == ["work"]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_comes_through_and_the_run_is_kept(shell, shown, error):
    cell = f"%%nbprofile kept --framework none\nwith nbprofile.span('a'): raise {error.__name__}"
    assert isinstance(shell.run_cell(cell).error_in_exec, error)
    assert unwatched(shell.user_ns["kept"])["name"].tolist() == ["a"]
    assert len(shown) == 1


def test_an_error_before_the_window_is_all_that_shows(shell, shown, recwarn):
    cell = "%%nbprofile --framework none --skip 5\nfor n in nbprofile.batches([1, 0]): 1 / n"
    assert isinstance(shell.run_cell(cell).error_in_exec, ZeroDivisionError)
    assert not shown and not recwarn


@pytest.mark.parametrize(
    ("cell", "error", "words"),
    [
        ("%nbprofile", UsageError, "Give a profile"),
        ("%nbprofile a.json --colour red", UsageError, "--colour"),
        ("%nbprofile absent.json", nbprofile.ProfileError, "absent.json"),
        ("%%nbprofile logs/\npass", UsageError, "--logdir"),
        ("%%nbprofile --tab timelime\nran = 1", UsageError, "timeline"),
        ("%%nbprofile --height 0\nran = 1", UsageError, "pixels"),
        ("%%nbprofile --height 80%\nran = 1", UsageError, "pixels"),
        ("%%nbprofile --logdir $logs/today\nran = 1", UsageError, "'logs' is not defined"),
        ("%%nbprofile --logdir {logs}\nran = 1", UsageError, "'logs' is not defined"),
        ("%nbprofile $logs", UsageError, "'logs' is not defined"),
        ("%%nbprofile --steps 0\nran = 1", nbprofile.ProfileError, "1 or more"),
        ("%%nbprofile\nawait task", UsageError, "nbprofile.record()"),
        ("%%nbprofile\n1 +", SyntaxError, "invalid syntax"),
    ],
)
def test_refusals(shell, shown, cell, error, words):
    raised = shell.run_cell(cell).error_in_exec
    assert isinstance(raised, error) and words in str(raised)
    assert not shown and "ran" not in shell.user_ns


@pytest.mark.parametrize(("cell", "value"), [("6 * 7", 42), ("6 * 7;\n", None)])
def test_a_semicolon_hides_the_cells_value(shell, cell, value):
    assert (
        shell.run_cell_magic(
            "nbprofile", "--framework none", f"nbprofile.span('a').start().end()\n{cell}"
        )
        == value
    )


def test_a_window_with_a_comment_after_it(shell, shown):
    cell = """%%nbprofile --framework none --skip 5 --steps 2 --tab Steps  # it's $slow --stacks
seen = [batch for batch in nbprofile.batches(range(9))]
"""
    shell.run_cell(cell).raise_error()
    ((run, options),) = shown
    assert (run.steps["step"].tolist(), options["tab"]) == ([5, 6], "steps")
    assert shell.user_ns["seen"] == list(range(9))


def test_a_file_may_be_named_like_a_variable_or_a_comment(shell, shown):
    for name in ("$a.json", "#b.json"):
        write(name)
    shell.run_cell("%nbprofile $a.json #b.json # both").raise_error()
    assert sorted(shown[0][0].events["name"]) == ["#b.json", "$a.json"]


@pytest.mark.parametrize("blank_lines", [0, 2])
@pytest.mark.parametrize("fault", ["1 / 0", "1 +"])
def test_a_traceback_has_the_cells_own_number_and_line(shell, blank_lines, fault):
    shell.run_cell("first = 1", store_history=True)
    cell = "%%nbprofile --framework none\n" + "\n" * blank_lines + f"x = 1\n{fault}\ny = 2"
    error = shell.run_cell(cell, store_history=True).error_in_exec
    place = error if fault == "1 +" else traceback.extract_tb(error.__traceback__)[-1]
    assert place.filename.startswith("<ipython-input-2-")
    assert place.lineno == cell.splitlines().index(fault) + 1


AGAIN = """%%nbprofile {0} --framework none
for _ in nbprofile.batches({1} and time.sleep({1}) for _ in range(8)):
    time.sleep(0.02)
"""


def test_a_cell_that_is_run_again_is_compared_with_its_last_run_only(shell):
    def said(name, seconds):
        with capture_output() as captured:
            shell.run_cell(AGAIN.format(name, seconds))
        return captured.outputs[0].data["text/plain"]

    shell.run_cell("import time")
    assert "last run" not in said("run", 0.1)
    forecast = shell.user_ns["run"].findings["speedup"][0]
    assert "last run" not in said("other", 0)
    assert (
        f"faster than the last run. The input finding is gone; {times(forecast)} was forecast."
    ) in said("run", 0)
    assert "slower than the last run. The input finding is new." in said("run", 0.1)
    # What failed has no speed to compare.
    assert "last run" not in said("run", -1) + said("run", 0)
