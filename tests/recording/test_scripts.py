"""`nbprofile record`, on scripts that use no framework."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import nbprofile
from nbprofile.cli import main

LOOP = """
import sys, time, nbprofile, beside
print(__name__, beside.NAME, *sys.argv[1:], flush=True)
for _ in nbprofile.batches(range(6)):
    time.sleep(0.002)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("beside.py").write_text("NAME = 'beside'")


def record(ending, *words):
    Path("train.py").write_text(LOOP + ending)
    command = [sys.executable, "-m", "nbprofile", "record", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("target", ["train.py", "-m train"])
def test_the_script_gets_its_arguments_and_the_summary_follows(target):
    done = record(
        "import os; os.chdir(os.sep)", *f"--skip 2 --steps 3 {target} --steps 9 -h".split()
    )
    assert (done.returncode, done.stderr) == (0, "")
    first, *_, last = done.stdout.splitlines()
    assert first == "__main__ beside --steps 9 -h" and "Mean step" in done.stdout
    run = nbprofile.load(last.removeprefix("The files are in "))
    assert run.steps["step"].tolist() == [2, 3, 4]


@pytest.mark.once
@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("sys.exit(7)", 7, ""),
        ("sys.exit('no data')", 1, "no data\n"),
        ("1 / 0", 1, 'Traceback (most recent call last):\n  File "{}", line 6, in <module>'),
        ("raise KeyboardInterrupt", 130, "Traceback"),
        ("import signal; signal.raise_signal(signal.SIGTERM)", 128 + signal.SIGTERM, ""),
    ],
)
def test_however_it_ends_the_status_and_the_run_are_kept(ending, status, said):
    done = record(ending, "--logdir", "logs", "train.py")
    assert done.returncode == status
    assert done.stderr.startswith(said.format(Path("train.py").resolve()))
    assert len(nbprofile.load("logs").steps) == 6


@pytest.mark.parametrize("target", ["train.py", "-m train", "folder"])
def test_the_script_is_the_main_module_as_under_python(target):
    ending = """
import atexit, pickle, signal
class State: pass
atexit.register(lambda: print("at exit", sys.argv, len(pickle.dumps(State())), file=sys.stderr))
names = __file__, __package__, __spec__ and __spec__.name, type(__loader__), type(__builtins__)
print(*names, sys.path[0], sorted(globals()), signal.getsignal(signal.SIGTERM), file=sys.stderr)
"""
    Path("folder").mkdir()
    Path("folder/__main__.py").write_text(f"import sys{ending}")
    done = record(ending, *target.split(), "now")
    plain = subprocess.run([sys.executable, *target.split(), "now"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, plain.stderr) and "at exit" in done.stderr


@pytest.mark.once
@pytest.mark.parametrize(
    ("then", "status", "said"),
    [
        ("callable(before) and before(*args)", 0, "saved\n"),
        ("signal.signal(TERM, before), signal.raise_signal(TERM)", 128 + signal.SIGTERM, ""),
    ],
)
def test_a_handler_of_the_scripts_finds_none_of_ours_before_it(then, status, said):
    ending = f"""
import signal
TERM = signal.SIGTERM
before = signal.signal(TERM, lambda *args: ({then}))
try:
    signal.raise_signal(TERM)
finally:
    print("saved", file=sys.stderr)
"""
    done = record(ending, "train.py")
    assert (done.returncode, done.stderr) == (status, said)
    assert len(nbprofile.load("nbprofile_logs").steps) == 6


@pytest.mark.once
@pytest.mark.parametrize("window", [[], ["--steps", "5"]])
def test_sigterm_while_the_files_are_collected(window):
    Path("beside.py").write_text("""
import signal
from nbprofile.recording.capture import Capture
NAME, write = "", Capture.write
Capture.write = lambda *args: (signal.raise_signal(signal.SIGTERM), write(*args))
""")
    done = record("", *window, "train.py")
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, "")
    assert len(nbprofile.load("nbprofile_logs").steps) == (5 if window else 6)


@pytest.mark.once
@pytest.mark.parametrize("has_begun", [False, True])
def test_a_script_with_several_frameworks_runs_and_is_told_to_choose(has_begun):
    for name in ("jax", "torch"):
        Path(f"{name}.py").touch()
    Path("job.py").write_text("print('begun')\n" * has_begun + "import jax, torch\nprint('done')")
    done = record("", "job.py")
    assert done.returncode == 0 and done.stdout.startswith("begun\n" * has_begun + "done\n")
    assert "--framework" in done.stdout


def test_a_script_that_fails_at_once_leaves_no_run():
    done = record("1 +", "train.py")
    assert done.returncode == 1 and "SyntaxError" in done.stderr
    assert done.stdout.startswith("Nothing was recorded.")
    assert not list(Path().rglob("*.json"))


@pytest.mark.once
def test_a_window_that_is_never_reached():
    done = record("", "--skip", "9", "train.py")
    assert done.returncode == 0 and "6 steps were seen" in done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Give a script"),
        ("python train.py", "no script python"),
        ("-m absent.train", "no module absent.train"),
        ("--steps 0 beside.py", "1 or more"),
        ("--framework caffe beside.py", "--framework"),
        ("--logdir beside.py/logs beside.py", "another log directory"),
    ],
)
def test_refusals_come_before_the_script(words, cause, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert main(["record", *words.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and cause in err
