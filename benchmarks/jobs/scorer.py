"""Scores default recordings of the jobs beside this file. README.md says how."""

from __future__ import annotations

import argparse
import io
import json
import re
import runpy
import statistics
import tempfile
import time
import tokenize
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import nbprofile

STEPS, WARM_UP_STEPS, ROUNDS = 20, 3, 3
GAIN_TOLERANCE, LOUD_SPEEDUP = 0.15, 1.15
# A cure leaves some time with the host or the input, but none of the other kinds.
MAY_REMAIN = ("host", "input", "launch")


def jobs_in(given: list[Path]) -> list[Path]:
    """Of jobs and folders; by default, of all the folders here."""
    given = given or sorted(each.parent for each in Path(__file__).parent.glob("*/*.json"))
    return [job for e in given for job in (sorted(e.glob("*.py")) if e.is_dir() else [e])]


def guilty_lines(path: Path) -> set[str]:
    lines = path.read_text().splitlines()
    return {f"job.py:{n}" for n, line in enumerate(lines, 1) if "# guilty" in line}


class Job:
    """It runs from a copy that holds no hint of the answer, with each line where it was."""

    def __init__(self, path: Path, folder: Path) -> None:
        lines = path.read_text().splitlines()
        self.guilty = guilty_lines(path)
        for token in tokenize.generate_tokens(io.StringIO(path.read_text()).readline):
            if token.type == tokenize.COMMENT:
                lines[token.start[0] - 1] = token.line[: token.start[1]].rstrip()
        copy = folder / "job.py"
        copy.write_text(re.sub(r"(?m)^CAUSE = [^(].*", "", "\n".join(lines)))
        self._names, self._folder = runpy.run_path(str(copy), run_name="job"), folder

    def _ready(self, cured: bool) -> Any:
        train = self._names["make"](cured)
        train(WARM_UP_STEPS)
        return train

    def seconds(self, cured: bool) -> float:
        train, start = self._ready(cured), time.perf_counter()
        train(STEPS)
        return time.perf_counter() - start

    def findings(self, cured: bool) -> Any:
        return self.record(cured, "cured" if cured else "slow").run.findings

    def record(self, cured: bool, name: str) -> Any:
        train, logdir = self._ready(cured), self._folder / name
        with nbprofile.record(logdir, framework=self._names["FRAMEWORK"]) as recording:
            train(STEPS)
        return recording


def score(path: Path, folder: Path) -> tuple[dict[str, bool], str]:
    """Which checks the job passes, and a line on what was measured and said."""
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    folder.mkdir(parents=True, exist_ok=True)
    job = Job(path, folder)
    if not expected["kinds"]:
        found = job.findings(cured=False)
        return {"quiet": not any(found["speedup"] >= LOUD_SPEEDUP)}, "".join(found["title"][:1])
    left = statistics.median(job.seconds(True) / job.seconds(False) for _ in range(ROUNDS))
    found, after = job.findings(cured=False), job.findings(cured=True)
    checks = dict.fromkeys(("cause", "line", "advice", "gain"), False)
    said = f"measured {1 / left:.2f}×"
    for first in found.head(1).itertuples():
        checks = {
            "cause": first.kind in expected["kinds"],
            "line": first.source.partition(" in ")[0].rpartition("/")[2] in job.guilty,
            "advice": bool(re.search(expected["advice"] or "", f"{first.title} {first.advice}")),
            "gain": abs(1 / first.speedup - left) <= GAIN_TOLERANCE,
        }
        said += f", forecast {first.speedup:.2f}×. {first.title}"
    if kinds := set(expected["kinds"]).difference(MAY_REMAIN):
        checks["quiet"] = not any(after["kind"].isin(kinds) & (after["speedup"] >= LOUD_SPEEDUP))
    return checks, said


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", type=Path, help="jobs or their folders; by default all")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings")
    options = parser.parse_args()
    results: dict[str, list[bool]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for path in jobs_in(options.jobs):
            # Jobs change settings for their whole process.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                folder = Path(options.keep or scratch, path.stem).resolve()
                checks, said = process.submit(score, path, folder).result()
            for name, has_passed in checks.items():
                results.setdefault(name, []).append(has_passed)
            misses = ", ".join(name for name in checks if not checks[name])
            print(
                f"{path.stem:20} {f'MISSES {misses}' if misses else 'passes'}  {said}", flush=True
            )
    print("; ".join(f"{name} {sum(each)} of {len(each)}" for name, each in results.items()))


if __name__ == "__main__":
    main()
