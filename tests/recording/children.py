"""Tests in processes of their own: a framework cannot be unloaded, and some may crash."""

import atexit
import ctypes
import functools
import importlib.util
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

_PATIENCE_S = 240


def run_file(name, module, config):
    """Runs `with_NAME.py`, which needs that module. Files joined by "+" share one import of it."""
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"{module} is not installed")
    files = [Path(__file__).with_name(f"with_{each}.py") for each in name.split("+")]
    command = [sys.executable, "-m", "pytest", "-q", *files]
    if cache := getattr(config, "cache", None):
        # So that --last-failed means the file's failed tests, and not all of it.
        command += ["-o", f"cache_dir={cache.mkdir(name)}", *["--lf"] * config.getoption("lf")]
    # The outer run's options would start parallel workers for a single file.
    plain = os.environ | {"PYTEST_ADDOPTS": ""}
    result = subprocess.run(command, env=plain, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr[-2_000:]


def status_of(function, *args, **kwargs):
    """The exit status of a process that calls it: what it returns, or 1 if it raises."""
    sys.stdout.flush(), sys.stderr.flush()
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status = 1
    try:
        signal.alarm(_PATIENCE_S)
        atexit._clear()
        returned = function(*args, **kwargs)
        atexit._run_exitfuncs()
        status = returned or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush(), sys.stderr.flush()
        # C's own exit runs the destructors, in which a profiler that was left running crashes.
        ctypes.PyDLL(None).exit(status)


def forked(test):
    """It runs in a fork of this process, which has imported the framework already."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        assert status_of(test, *args, **kwargs) == 0

    return run
