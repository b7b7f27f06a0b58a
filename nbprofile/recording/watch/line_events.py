"""Stretches of named stacks as events that nest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...export.trace_event import Event
from ...trace.arrays import groups
from ..output.own_events import Clock, naming
from .sampler import Sampler, Stretches
from .stacks import Entry

# A thread's lines are a track apart from its ops, so they need an id that no thread has.
_LINES_TID = 2**30
Named = tuple[int, int, tuple[Entry, ...]]
"""A start, an end and a stack."""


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
