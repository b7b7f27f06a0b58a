"""A host's steps over the whole block, where the trace may have only a few of them."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...execution import history
from ...execution.history import History, Stack
from ...frameworks import NAMES, recorders
from ...trace.arrays import Array, is_among, union
from ...trace.intervals import Intervals
from ..code.source_code import Source
from ..loop import Loop

# Before a trace's first step, nothing tells how long the warm-up was.
_FIRST_STEPS = 3
# The line within another that takes this share of its time is the better answer.
_INNER_SHARE = 0.6
Names = tuple[str, ...]


class Block:
    def __init__(self, loop: Loop, steps: History) -> None:
        self.loop, self.history = loop, steps

    @classmethod
    def of(cls, loop: Loop) -> Block | None:
        """None if it has no steps."""
        found = loop.execution.history(loop.host)
        if found is None or found.is_by_time:
            found = history.of_steps(loop.execution.host_steps[loop.host])
        return cls(loop, found) if found else None

    @classmethod
    def of_visits(cls, loop: Loop, pauses: list[Intervals]) -> Block | None:
        """With no steps, one is taken to begin at each visit to the line that takes longest.

        `pauses` are the collections, the waits for a core and those for the GIL.
        """
        trace, lines, found = loop.trace, loop.execution.lines, loop.execution.history(loop.host)
        ids = lines.on_loop(lines.event, loop.host)
        if found is None or not len(found) or not len(ids):
            return None
        name = trace.name[ids]
        ids = ids[name == np.bincount(name, lines.self_ps(ids, loop.steps)).argmax()]
        edges_ps = Intervals.of(trace, ids).start_ps
        start_ps, end_ps = edges_ps[:-1], edges_ps[1:]
        gc_ps, core_wait_ps, gil_wait_ps = (each.within(start_ps, end_ps) for each in pauses)
        visits = replace(
            found,
            number=np.arange(len(start_ps)),
            start_ps=start_ps,
            duration_ps=end_ps - start_ps,
            is_traced=np.ones(len(start_ps), bool),
            gc_ps=gc_ps,
            core_wait_ps=core_wait_ps,
            gil_wait_ps=gil_wait_ps,
            rss_bytes=np.interp(end_ps, found.end_ps, found.rss_bytes),
        )
        return cls(loop, visits)

    @cached_property
    def rows(self) -> Array:
        """Those of the history that are past the warm-up."""
        found, steps = self.history, self.loop.execution.host_steps[self.loop.host]
        if not len(found):
            return np.zeros(0, np.int64)
        warm_ps = steps.start_ps[~steps.is_warmup][:1]
        if found.is_by_time:
            return np.arange(1, len(found))
        if found.is_traced[0] and len(warm_ps) and not steps.is_whole_run:
            return np.flatnonzero(found.start_ps + found.duration_ps // 2 >= warm_ps[0])
        return np.arange(min(_FIRST_STEPS, len(found)), len(found))

    @cached_property
    def outlasts_trace(self) -> bool:
        """Whether most of its steps are untraced, so that they tell better what is usual."""
        return bool(2 * self.history.is_traced[self.rows].sum() < len(self.rows))

    @cached_property
    def own_ps(self) -> Array:
        """Each step's time, less its pauses."""
        found = self.history
        pauses_ps = found.gc_ps + found.core_wait_ps + found.gil_wait_ps
        return np.maximum(found.duration_ps - pauses_ps, 0)

    def share(self, by_step_ps: Array) -> float:
        """Of the steps' time, less their waits for a core, as in the ledger."""
        total_ps = max((self.history.duration_ps - self.history.core_wait_ps)[self.rows].sum(), 1)
        return min(float(by_step_ps[self.rows].sum() / total_ps), 0.999)

    def inclusive(self, rows: Array) -> Counter[Names]:
        """For the mean of some steps, in order: the time of each stack, with all that it calls."""
        found = Counter[Names]()
        for stack, took_ps in self.history.lines_during(self.history.steps[rows]).items():
            names = _marked(stack)
            for depth in range(len(names)):
                found[names[: depth + 1]] += took_ps // len(rows)
        return found

    def culprit(self, inclusive: Counter[Names]) -> tuple[Source, str]:
        """The innermost line that has most of that time, and its main callee, if it has one."""
        lines = {names: ps for names, ps in inclusive.items() if _is_line(names[-1]) and ps > 0}
        if not lines:
            return Source(), ""
        least_ps = _INNER_SHARE * max(lines.values())
        line = max(
            (each for each in lines if lines[each] >= least_ps), key=lambda e: (len(e), lines[e])
        )
        callees = (e for e in inclusive if e[:-1] == line and not _is_line(e[-1]))
        callee = max(callees, key=inclusive.__getitem__, default=None)
        is_main = callee is not None and 3 * inclusive[callee] > lines[line]
        return self.source(line[-1][1:]), callee[-1] if callee and is_main else ""

    def runs_of(self, source: Source) -> Array:
        """A line's events, in the trace."""
        lines = self.loop.execution.lines
        ids = lines.on_loop(lines.event, self.loop.host)
        return ids[self.loop.trace.is_named(ids, str(source).__eq__)]

    def waits_at(self, source: Source) -> bool:
        """Whether that is where the loop usually waits for its device or for other ranks."""
        loop = self.loop
        # A rank that comes last calls the collective, and does not wait in it.
        calls = loop.execution.threads.calls(NAMES.collective_op, loop.host)
        ids = union(loop.syncs, calls)
        line = loop.owners.user_frame(ids)
        own = Intervals.of(loop.trace, ids[is_among(line, self.runs_of(source))])
        return bool(2 * np.count_nonzero(loop.steps.count(own.start_ps)) > len(loop.steps))

    def source(self, name: str) -> Source:
        place, _, function = name.rpartition(" in ")
        file, _, line = place.rpartition(":")
        if not line.isdecimal():
            return Source()
        text = self.history.source.get(file, {}).get(line, "")
        return Source(file, int(line), function, text.strip())


def in_line(inclusive: Counter[Names], source: Source) -> int:
    """Its time, whatever leads to it."""
    name = f"@{source}"
    return sum(
        ps for names, ps in inclusive.items() if names[-1] == name and name not in names[:-1]
    )


def _marked(stack: Stack) -> Names:
    """A line is the same whether it was sampled or seen exactly."""
    return tuple(f"@{name}" if kind in recorders.LINES else name for kind, name in stack)


def _is_line(name: str) -> bool:
    return name.startswith("@")
