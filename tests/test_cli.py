"""The command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from compare_support import OPS, event, trace
from jobs import recorded

import nbprofile
from nbprofile.cli import main

EXAMPLES = Path(nbprofile.__file__).parent / "examples"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("base.json").write_bytes(trace())
    Path("slow.json").write_bytes(trace(OPS | {"aten::mm": 600}))
    Path("slowest.json").write_bytes(trace(OPS | {"aten::mm": 1000}))
    Path("page.json").write_text("<!doctype html>\n<p>Sign in</p>")


def call(capsys, *arguments):
    return main(list(map(str, arguments))), *capsys.readouterr()


def test_summary_gives_the_verdict_the_advice_and_the_tables(capsys):
    Path("waits.json").write_bytes(trace(wait=3000))
    status, out, _ = call(capsys, "summary", "waits.json")
    assert status == 0
    (found,) = nbprofile.load("waits.json").findings.itertuples()
    assert (found.kind, found.saving_share) == ("input", pytest.approx(0.75, abs=0.01))
    assert out.count(found.title) == 1
    assert all(word in out for word in found.advice.split())
    assert ["aten::mm", "20", "8", "ms", "8", "ms"] in [line.split() for line in out.splitlines()]


def test_a_long_scope_keeps_its_end(capsys):
    Path("deep.json").write_bytes(trace({"encoder/" * 10 + op: 100 for op in ("Cast", "MatMul")}))
    out = call(capsys, "summary", "deep.json")[1]
    assert "encoder/Cast " in out
    assert "encoder/MatMul " in out


def test_summary_as_json(capsys):
    Path("waits.json").write_bytes(trace(wait=3000))
    found = json.loads(call(capsys, "summary", "waits.json", "--json")[1])
    assert found["events"] == 20 * 6
    assert found["input"]["input_bound"] is True
    (steps,) = found["steps"]
    assert (steps["steps"], steps["duration_us"], steps["input_us"]) == (20, 4000, 3000)
    assert (found["ops"][0]["name"], found["ops"][0]["self_us"]) == ("aten::mm", 8000)


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.gz")), ids=lambda file: file.name)
def test_summary_of_each_framework(file, capsys):
    assert "Mean step" in call(capsys, "summary", file)[1]
    out = call(capsys, "summary", "--json", file)[1]
    assert json.loads(out, parse_constant=pytest.fail)["steps"]


@pytest.mark.once
def test_every_sample_is_summarised_or_refused(samples, capsys, monkeypatch):
    monkeypatch.setattr("nbprofile.cli.load", lambda path: recorded.load(Path(path)))
    folders = "damaged", "public", "tfdata", "trace-event", "planted/loops"
    for file in (file for folder in folders for file in (samples / folder).iterdir()):
        for flags in ([], ["--json"]):
            status, _, err = call(capsys, "summary", file, *flags)
            assert "nbprofile failed" not in err, file
            assert status == 0 or file.parent.name == "damaged", err


def test_control_codes_in_names_do_not_reach_the_terminal(capsys):
    Path("odd.json").write_text(json.dumps([event("a\x1b[2J\nb", 0, 5, "")]))
    assert "a [2J b" in call(capsys, "summary", "odd.json")[1]


def test_report(capsys):
    assert call(capsys, "report", "base.json", "-o", "out/page.html")[0] == 0
    assert Path("out/page.html").read_text(encoding="utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("base.json base.json", 0),
        ("slow.json base.json", 0),
        ("base.json slow.json", 1),
        ("base.json slow.json --threshold 0.25", 0),
        ("base.json slow.json --base-rerun base.json --new-rerun slow.json", 1),
        ("base.json slow.json --base-rerun slowest.json", 0),
    ],
)
def test_compare_exits_with_its_verdict(arguments, status, capsys):
    found, out, err = call(capsys, "compare", *arguments.split())
    assert (found, out.startswith("Regression"), err) == (status, bool(status), "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "summary"),
        ("plot base.json", "plot"),
        ("summary gone.json", "gone.json"),
        ("summary page.json --json", "page.json"),
        ("report base.json", "-o"),
        ("report base.json -o base.json/page.html", "Cannot write"),
        ("compare base.json", "NEW"),
        ("compare base.json page.json", "page.json"),
        ("compare base.json slow.json --threshold 5%", "--threshold"),
        ("compare base.json slow.json --threshold nan", "0.05"),
    ],
)
def test_errors_are_one_line(arguments, cause, capsys):
    status, out, err = call(capsys, *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_a_fault_of_our_own_is_not_taken_for_a_regression(monkeypatch, capsys):
    monkeypatch.setattr("nbprofile.cli.compare", lambda *_, **__: [][0])
    status, _, err = call(capsys, "compare", "base.json", "slow.json")
    assert (status, err.count("\n")) == (2, 1)


@pytest.mark.once
def test_as_a_program_with_an_ascii_terminal_or_a_closed_pipe():
    command = [sys.executable, "-m", "nbprofile", "compare", "base.json", "slow.json"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (done.returncode, done.stdout[:10], done.stderr) == (1, b"Regression", b"")

    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
