"""Stretches of named stacks as events that nest, and the loop's pauses as events."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from ...export.trace_event import Event
from ...frameworks.recorders import EXACT_LINE, SAMPLED_AT_KEY
from ...trace.arrays import groups
from ...trace.intervals import Intervals
from ..output.own_events import Clock, naming
from .lines.stacks import Entry
from .lines.stretches import Stretches
from .pauses import FOR_CORE, FOR_GIL, KINDS, OF_COLLECTOR, Pauses
from .sampler import Sampler
from .watch import Watch, Watched

# A thread's lines are a track apart from its ops, so they need an id that no thread has.
_LINES_TID, _PAUSES_TID = 2**30, 2**30 - 1
Named = tuple[int, int, tuple[Entry, ...]]
"""A start, an end and a stack."""


def of_window(clock: Clock, pid: int, watched: Watched, watch: Watch) -> Iterator[Event]:
    moments_us = [*((watched.moments_ns - clock.began_ns) / 1000).tolist(), math.inf]
    brief_us, loop = 2.5 * watched.spacing_ns / 1000, _LINES_TID + watch.thread % _LINES_TID
    for event in of_threads(clock, pid, watched.lines, watch.sampler):
        if event.tid == loop and event.cat != EXACT_LINE and 0 < (event.dur or 0) < brief_us:
            at_us = moments_us[bisect_left(moments_us, event.ts)] - event.ts
            event.args = {SAMPLED_AT_KEY: int(at_us)} if at_us < (event.dur or 0) else None
        yield event


def of_threads(clock: Clock, pid: int, stretches: Stretches, sampler: Sampler) -> Iterator[Event]:
    for thread, at in groups(stretches.thread):
        stacks = map(sampler.stacks.named, stretches.stack[at].tolist())
        times_ns = stretches.start_ns[at].tolist(), stretches.end_ns[at].tolist()
        named = zip(*times_ns, stacks, strict=True)
        yield from of_thread(clock, pid, thread, sampler.thread_names[thread], named)


def of_thread(
    clock: Clock, pid: int, thread: int, name: str, stretches: Iterable[Named]
) -> Iterator[Event]:
    """`stretches` are in order. Events come outermost first."""
    tid = _LINES_TID + thread % _LINES_TID
    yield naming("thread", f"Lines of {name} ({thread})", pid, tid)
    events: list[Event] = []
    running: list[tuple[Entry, Event, int]] = []
    last_ns = 0

    def end(depth: int) -> None:
        for _, event, start_ns in running[depth:]:
            event.dur = (last_ns - start_ns) / 1000
        del running[depth:]

    for start_ns, end_ns, stack in stretches:
        same, most = 0, min(len(stack), len(running)) if start_ns == last_ns else 0
        while same < most and running[same][0] == stack[same]:
            same += 1
        end(same)
        for entry in stack[same:]:
            events.append(Event("X", entry.name, entry.category, pid, tid, clock.us(start_ns)))
            running.append((entry, events[-1], start_ns))
        last_ns = end_ns
    end(0)
    yield from events


def of_pauses(clock: Clock, pid: int, pauses: Pauses, sampler: Sampler) -> Iterator[Event]:
    """A wait for a core hides whatever else it interrupts, and a collection a wait for the GIL."""
    if len(pauses.kind):
        yield naming("thread", "Pauses", pid, _PAUSES_TID)
    hidden = Intervals()
    for kind in (FOR_CORE, OF_COLLECTOR, FOR_GIL):
        own = Pauses(*(column[pauses.kind == kind] for column in pauses))
        whole = Intervals(own.start_ns, own.end_ns)
        shown, hidden = whole - hidden, hidden | whole
        at = whole.at(shown.start_ps)
        columns = shown.start_ps, shown.end_ps, own.whose[at], own.why[at]
        for start_ns, end_ns, whose, why in zip(*(each.tolist() for each in columns), strict=True):
            name, args = "wait for a core", dict[str, object]()
            if kind == OF_COLLECTOR:
                name, args = "garbage collection", {"generation": whose, "explicit": why}
            elif kind == FOR_GIL:
                stack = sampler.stacks.named(why)
                line = max((at for at, entry in enumerate(stack) if entry.file), default=-1)
                name, args = "wait for the GIL", {"thread": sampler.thread_names[whose]}
                args["source"] = stack[line].name if line >= 0 else ""
                args["callee"] = next((entry.name for entry in stack[line + 1 :]), "")
            yield clock.event(name, KINDS[kind], pid, _PAUSES_TID, start_ns, end_ns, **args)
