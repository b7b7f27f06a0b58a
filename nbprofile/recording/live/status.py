"""The job so far, in a few figures."""

from __future__ import annotations

from collections import Counter
from statistics import median
from time import perf_counter_ns
from typing import NamedTuple

from ...trace.arrays import Array
from ...units import duration
from ..step_window import StepWindow
from ..watch.lines.stacks import Entry
from ..watch.watch import Watch

# The lines are those of about this much of the latest time.
_RECENT_NS = 5 * 10**9
# Naming a stack takes the job's time, so rare ones are left out.
_MOST_STACKS, _MOST_LINES, _LEAST_SHARE = 60, 3, 0.02


class Line(NamedTuple):
    share: float
    place: str
    text: str
    callee: str


class Status(NamedTuple):
    title: str
    took_ns: Array
    """By step."""
    lines: list[Line]


def of(watch: Watch, window: StepWindow) -> Status:
    with watch.lock:
        took_ns, recent_ns = watch.history.durations_ns(), list(watch.history.recent_ns)
        by_stack_ns, covered_ns = watch.history.newest_lines(_RECENT_NS)
    minutes, seconds = divmod((perf_counter_ns() - watch.clock.began_ns) // 10**9, 60)
    parts = [f"Recording, {minutes}:{seconds:02}"]
    if recent_ns:
        parts += [f"step {window.number:,}", f"{duration(median(recent_ns) / 1000)} a step"]
    parts += ["tracing"] if window.is_open else []
    return Status(", ".join(parts), took_ns, _leading(watch, by_stack_ns, covered_ns))


def _leading(watch: Watch, by_stack_ns: Counter[int], covered_ns: int) -> list[Line]:
    stacks, by_line_ns = watch.sampler.stacks, Counter[Entry]()
    commonest: dict[Entry, tuple[int, str]] = {}
    for stack, took_ns in by_stack_ns.most_common(_MOST_STACKS):
        entries = stacks.named(stack)
        if lines := [at for at, each in enumerate(entries) if each.file]:
            line, *callees = entries[lines[-1] :]
            by_line_ns[line] += took_ns
            commonest.setdefault(line, (stack, callees[0].name if callees else ""))
    leading = [e for e in by_line_ns.most_common(_MOST_LINES) if e[1] >= _LEAST_SHARE * covered_ns]
    source = stacks.source(commonest[line][0] for line, _ in leading)
    return [
        Line(
            min(took_ns / covered_ns, 1),
            f"{line.file}:{line.line}",
            source.get(line.file, {}).get(str(line.line), "").strip(),
            commonest[line][1],
        )
        for line, took_ns in leading
    ]
