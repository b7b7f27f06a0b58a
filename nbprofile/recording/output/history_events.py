"""A block's history as Trace Event JSON."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise

import msgspec

from ...export.trace_event import Event
from ...frameworks import recorders as names
from ...sources import history_files
from ...trace.arrays import Array
from ...trace.notices import Notices
from .. import choice
from ..watch import line_events
from ..watch.folds import Fold
from ..watch.lines.stacks import Entry
from ..watch.watch import Watch
from . import own_events
from .own_events import Clock, naming

_ROWS_TID, _FOLDS_TID, _TRACED_TID = 1, 2, 3
_ROWS_IN_EVENT = 1000


def document(watch: Watch, traced: list[range], notices: Notices, **facts: object) -> bytes:
    clock, pid, history = watch.clock, os.getpid(), watch.history
    with watch.lock:
        rows, folds, is_by_time = history.rows(), history.folds(), history.is_by_time
    own = Notices()
    own.extend(notices)
    message = "The history keeps about a million steps, so it has only some of the older ones."
    own.add("history_thinned", history.dropped_steps, message)
    stacks = {stack for fold in folds for stack in fold.by_stack_ns}
    source = watch.sampler.stacks.source(stacks)
    facts[history_files.FACTS_KEY] = history_files.Facts(
        is_by_time, watch.thread, source, has_framework=bool(choice.imported())
    )
    events: list[Event | bytes] = [
        naming("process", "History", pid),
        naming("thread", "Slices of time" if is_by_time else "Steps", pid, _ROWS_TID),
        naming("thread", "Folds", pid, _FOLDS_TID),
        naming("thread", "Traced", pid, _TRACED_TID),
        next(_line_events(watch, pid, Fold(0, 0))),
        *(clock.event("traced", names.TRACED, pid, _TRACED_TID, e.start, e.stop) for e in traced),
        *_row_events(clock, pid, rows),
        *(_encoded(watch, pid, fold) for fold in folds),
    ]
    return own_events.document(clock, events, own, **facts)


def _row_events(clock: Clock, pid: int, rows: Array) -> Iterator[bytes]:
    """An event for each step would take several times the room."""
    for first in range(0, len(rows), _ROWS_IN_EVENT):
        number, start_ns, took_ns, *others = rows[first : first + _ROWS_IN_EVENT].T
        columns = (each.tolist() for each in (number, start_ns - clock.began_ns, took_ns, *others))
        args = dict(zip(history_files.Rows.__struct_fields__, columns, strict=True))
        name = f"{number[0]} to {number[-1]}"
        times_ns = int(start_ns[0]), int(start_ns[-1] + took_ns[-1])
        event = clock.event(name, names.STEP_ROWS, pid, _ROWS_TID, *times_ns)
        event.args = args
        yield msgspec.json.encode(event)


def _encoded(watch: Watch, pid: int, fold: Fold) -> bytes:
    if not fold.encoded:
        name = "slow step" if fold.is_slow else "fold"
        whole = watch.clock.event(name, names.FOLD, pid, _FOLDS_TID, fold.start_ns, fold.end_ns)
        _, *lines = _line_events(watch, pid, fold)
        fold.encoded = own_events.encoded_all([whole, *lines])
    return fold.encoded


def _line_events(watch: Watch, pid: int, fold: Fold) -> Iterator[Event]:
    """The track's name, and then the fold's stacks from end to end."""
    by_name_ns = Counter[tuple[Entry, ...]]()
    for stack, took_ns in fold.by_stack_ns.items():
        by_name_ns[watch.sampler.stacks.named(stack)] += took_ns
    stacks = sorted(filter(None, by_name_ns))
    so_far_ns = accumulate((by_name_ns[each] for each in stacks), initial=fold.start_ns)
    edges_ns = pairwise(min(each, fold.end_ns) for each in so_far_ns)
    stretches = ((a, b, stack) for (a, b), stack in zip(edges_ns, stacks, strict=True) if a < b)
    name = watch.sampler.thread_names.get(watch.thread, "the loop")
    return line_events.of_thread(watch.clock, pid, watch.thread, name, stretches)
