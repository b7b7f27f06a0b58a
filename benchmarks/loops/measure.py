"""Time and record the jobs of one module: `python measure.py MODULE OUT FRAMEWORK REPEATS`."""

from __future__ import annotations

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from planted import STEPS, Job, Loop

import nbprofile

_RECORDINGS = 3
_ENDINGS = (".xplane.pb", ".pt.trace.json")


def _pin(cores: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


@contextmanager
def _busy_cpu() -> Iterator[None]:
    """Shares one core with a process that spins, which is as busy on a machine of any size."""
    cores = os.sched_getaffinity(0)
    _pin({max(cores)})
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
    with subprocess.Popen([sys.executable, "-c", spin]) as rival:
        try:
            yield
        finally:
            rival.kill()
            _pin(cores)


def _step_us(seconds: float) -> int:
    return round(seconds / STEPS * 1e6)


def _timings(faulty: Loop, cured: Loop, repeats: int) -> dict[str, Any]:
    # Each ratio is of neighbouring runs, which met the machine in the same state.
    pairs = [(faulty(), cured()) for _ in range(repeats)]
    low, middle, high = quantiles([before / after for before, after in pairs], method="inclusive")
    return {
        "speedup": round(middle, 3),
        "speedup_quartiles": [round(low, 3), round(high, 3)],
        "step_us": [_step_us(median(side)) for side in zip(*pairs, strict=True)],
    }


def _record(loop: Loop, framework: str, folder: Path) -> float:
    """Keeps the recording of median length, so that one hiccup of the machine is not its story."""
    with tempfile.TemporaryDirectory() as scratch:
        takes = []
        for take in range(_RECORDINGS):
            logdir = Path(scratch, str(take))
            with nbprofile.record(logdir, framework=framework, stacks=True):
                seconds = loop()
            takes.append((seconds, logdir))
        seconds, logdir = sorted(takes)[_RECORDINGS // 2]
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for ending in _ENDINGS:
            for file in logdir.rglob(f"*{ending}"):
                (folder / f"host{ending}.gz").write_bytes(gzip.compress(file.read_bytes()))
    return seconds


def measure(job: Job, framework: str, folder: Path, repeats: int) -> dict[str, Any]:
    """A healthy job is timed against itself, which shows how noisy the machine was."""
    faulty, cured = job.build(False), job.build(True)
    for warm_up in (faulty, cured):
        warm_up()
    with _busy_cpu() if job.is_cpu_busy else nullcontext():
        timings = _timings(faulty, cured, repeats)
        profiled_s = _record(faulty, framework, folder)
    return {
        **(asdict(job.cause) if job.cause else {"kind": None, "function": None}),
        **({"second": asdict(job.second)} if job.second else {}),
        **timings,
        "profiled_step_us": _step_us(profiled_s),
        "steps": STEPS,
        "is_cpu_busy": job.is_cpu_busy,
    }


def main(module: str, out: str, framework: str, repeats: str) -> None:
    file = Path(out, "expected.json")
    expected = json.loads(file.read_text()) if file.exists() else {}
    for name, job in import_module(module).JOBS.items():
        expected[name] = measure(job, framework, Path(out, name), int(repeats))
        file.write_text(json.dumps(expected, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
