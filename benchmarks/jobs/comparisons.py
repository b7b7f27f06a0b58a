"""Scores `compare` on default recordings of jobs like those beside this file. See README.md."""

from __future__ import annotations

import argparse
import json
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import permutations
from multiprocessing import get_context
from pathlib import Path

from scorer import Job, guilty_lines, jobs_in

import nbprofile

RERUNS = 6


def record(path: Path, folder: Path, sides: list[str]) -> None:
    job = Job(path, folder)
    for side in sides:
        job.record(side == "cured", side)


def score(path: Path, folder: Path) -> tuple[dict[str, list[bool]], str]:
    """Which checks the job passes, and what was said. Recordings in `folder` are used again."""
    is_healthy = not json.loads(path.with_name("expected.json").read_text())[path.name]["kinds"]
    sides = [f"rerun{n}" for n in range(RERUNS)] if is_healthy else ["slow", "cured"]
    if missing := [side for side in sides if not (folder / side).exists()]:
        folder.mkdir(parents=True, exist_ok=True)
        # Jobs change settings for their whole process.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(record, path, folder, missing).result()
    runs = [nbprofile.load(folder / side) for side in sides]
    if is_healthy:
        pairs = [nbprofile.compare(*pair) for pair in permutations(runs, 2)]
        worst = max(pairs, key=lambda each: each.interval[0])
        return {"no regression": [not each.regressed for each in pairs]}, worst.summary
    said = nbprofile.compare(*runs).summary
    is_named = bool(guilty_lines(path) & set(re.findall(r"job\.py:\d+", said)))
    return {"faster": [said.startswith("Faster")], "line": [is_named]}, said


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", type=Path, help="jobs or their folders; by default all")
    parser.add_argument("--keep", type=Path, help="a folder for the recordings, or that has them")
    options = parser.parse_args()
    results: dict[str, list[bool]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for path in jobs_in(options.jobs):
            checks, said = score(path, Path(options.keep or scratch, path.stem).resolve())
            for name, passes in checks.items():
                results.setdefault(name, []).extend(passes)
            misses = [f"{name} ({e.count(False)})" for name, e in checks.items() if not all(e)]
            verdict = f"MISSES {', '.join(misses)}" if misses else "passes"
            print(f"{path.stem:20} {verdict}  {said}", flush=True)
    print("; ".join(f"{name} {sum(each)} of {len(each)}" for name, each in results.items()))


if __name__ == "__main__":
    main()
