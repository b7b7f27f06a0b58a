"""How true the sampler's shares are, and what it costs: `python benchmarks/sampler.py`.

The true shares come from a stopwatch in the same run, since the machine's pace varies.
"""

from __future__ import annotations

import runpy
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nbprofile.recording.boundary import Boundary
from nbprofile.recording.watch.sampler import COARSE_S, FINE_S, Sampler

SET_UP = """
import json, time, numpy as np
from functools import partial
laps = []
class Stopwatch:
    # Read as an attribute, since a call would be a place for Python to hand the GIL over.
    lap = property(partial(next, map(laps.append, iter(time.perf_counter_ns, None))))
watch = Stopwatch()
numbers = list(range(200_000))
text = json.dumps(numbers[:30_000])
matrix, vector = np.random.rand(300, 300), np.random.rand(300_000)
small = vector[:4000]
objects = np.arange(1000, 1900).astype(object).reshape(30, 30)
def spin(count):
    total = 0
    for number in range(count):
        total += number
"""
LOOPS = {
    "plain Python": ("spin(20_000)", "spin(60_000)", "x = [n * n for n in range(40_000)]"),
    "calls that hold the GIL": ("json.loads(text)", "sum(numbers)", "spin(30_000)"),
    "calls that release it": ("np.sin(vector)", "time.sleep(0.002)", "np.dot(matrix, matrix)"),
    "operators that release it": ("x = matrix @ matrix", "y = vector ** 1.5", "spin(30_000)"),
    "operators that hold it": ("x = -1 in numbers", "y = 1", "z = objects @ objects", "y += 1"),
    "an operator, then a call": ("x = -1 in numbers", "spin(40_000)", "z = objects @ objects"),
    "an operator, then a release": ("x = -1 in numbers", "time.sleep(0.002)"),
    "an operator, then a holding call": ("x = -1 in numbers", "json.loads(text)"),
    "Python, then a release": ("spin(40_000)", "np.sin(vector)"),
    "small ops, then a large one": ("[np.sin(small[:600]) for _ in range(600)]", "np.sin(vector)"),
    "short Python, then a short release": ("spin(8_000)", "np.dot(matrix[:60], matrix)"),
}
STEPS = {
    "plain Python": ("spin(150_000)",),
    "small ops": ("for _ in range(110): np.sin(small)",),
    "large ops": ("np.sin(vector)", "matrix @ matrix"),
}
SECONDS, ROUNDS, ROUND_STEPS = 12.0, 9, 200
Loop = Callable[[int, Callable[[], object]], Any]


def compiled(lines: Iterable[str], file: Path) -> tuple[Loop, list[int], int]:
    """The loop, its stopwatch's laps, and the number of the first line."""
    head = SET_UP + "def loop(count, end_step):\n    for _ in range(count):\n        end_step()\n"
    file.write_text(head + "".join(f"        {line}\n" for line in lines))
    made = runpy.run_path(str(file), run_name="loops")
    return made["loop"], made["laps"], head.count("\n") + 1


def sampled(loop: Loop, count: int, interval_s: float) -> tuple[Sampler, float]:
    sampler, began = Sampler(Boundary()), time.perf_counter()
    sampler.interval_s = interval_s
    sampler.start()
    loop(count, lambda: sampler.end_step(interval_s == FINE_S))
    sampler.stop()
    return sampler, time.perf_counter() - began


def shares(lines: tuple[str, ...], file: Path, seconds: float) -> tuple[list[float], list[float]]:
    """Each line's true share, and its sampled one."""
    loop, laps, first = compiled((f"watch.lap; {line}; watch.lap" for line in lines), file)
    loop(5, int)
    count = int(seconds * 1e9 / (laps[-1] - laps[0]) * 5) + 1
    laps.clear()
    sampler = sampled(loop, count, FINE_S)[0]
    true = np.diff(np.reshape(laps, (count, -1, 2))).sum(axis=(0, 2))
    taken, by_line = sampler.take(), Counter[int]()
    for stack, took_ns in zip(taken.stack.tolist(), taken.end_ns - taken.start_ns, strict=True):
        named = sampler.stacks.named(stack)
        by_line[next((e.line for e in named if e.name.endswith(" in loop")), 0)] += int(took_ns)
    found = [by_line[first + at] / by_line.total() for at in range(len(lines))]
    return (true / true.sum()).tolist(), found


def cost(lines: tuple[str, ...], file: Path) -> str:
    loop = compiled(lines, file)[0]
    ratios: dict[float, list[float]] = {FINE_S: [], COARSE_S: []}
    for _ in range(ROUNDS):
        for interval_s, own in ratios.items():
            began = time.perf_counter()
            loop(ROUND_STEPS, int)
            plain_s = time.perf_counter() - began
            own.append(sampled(loop, ROUND_STEPS, interval_s)[1] / plain_s)
    medians = "".join(f"{statistics.median(own):9.3f}" for own in ratios.values())
    return f"{1000 * plain_s / ROUND_STEPS:9.1f}{medians}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = (Path(folder, f"loop_{number}.py") for number in range(100))
        print(f"Python {sys.version.split()[0]}\n{'':36}{'error':>6}  true and sampled shares, %")
        for name, lines in LOOPS.items():
            pairs = list(zip(*shares(lines, next(files), SECONDS), strict=True))
            error = max(abs(true - found) for true, found in pairs)
            each = ", ".join(f"{100 * true:.0f} {100 * found:.0f}" for true, found in pairs)
            print(f"{name:36}{100 * error:6.1f}  {each}")
        print(f"\n{'time, over that with no sampler':36}{'step, ms':>9}{'traced':>9}{'outside':>9}")
        for name, lines in STEPS.items():
            print(f"{name:36}{cost(lines, next(files))}")


if __name__ == "__main__":
    main()
