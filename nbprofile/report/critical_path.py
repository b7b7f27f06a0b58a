"""What is on a critical path, by the names that a person knows it by."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..execution.critical_path import CriticalPath
from ..execution.model import Execution
from ..execution.steps import PARTS
from ..findings.phrases import event_name
from ..frameworks import NAMES, pytorch
from ..trace.arrays import Array, Interner, best_by, codes, first_rows, ints, joined, sum_by
from ..trace.frames import us
from . import columns as col
from .tables import Table

PART_LABELS = [part.capitalize() for part in PARTS]
_UNTRACED = "(nothing traced)"


@dataclass(frozen=True, eq=False)
class NamedPath:
    """The arrays have an event, or -1, for each of the path's stretches."""

    path: CriticalPath
    caller: Array
    """The user's function, or the call that fetches a batch if none runs inside that."""
    op: Array
    """The kernel or the outermost op. Without either or a caller, whatever else was running."""


def named(execution: Execution, path: CriticalPath) -> NamedPath:
    trace, work = execution.trace, execution.work
    known = path.event >= 0
    ids, place = np.unique(path.event[known], return_inverse=True)
    caller = execution.python.user_frame(ids)
    fetches = np.unique(joined([each.event for each in execution.fetches]))
    fetch = trace.at_or_above(ids, fetches)
    # On one thread, the inner of two nested events has the higher id.
    caller = np.where(fetch > caller, fetch, caller)
    op = trace.at_or_above(ids, trace.outermost(work.host_ops))
    is_marker = np.isin(ids, path.steps.marks.event) | trace.is_in(ids, NAMES.bookkeeping)
    stands_alone = (work.kind[ids] >= 0) | ((caller < 0) & ~is_marker)
    op = np.where((op < 0) & stands_alone, ids, op)
    found = np.full((2, len(known)), -1)
    found[:, known] = caller[place], np.where(op == caller, -1, op)[place]
    return NamedPath(path, *found)


def labelled(execution: Execution, events: Array, labels: Interner[str]) -> Array:
    """Each event's position in `labels`, or -1 for no event."""
    trace, known = execution.trace, events >= 0
    sample = np.full(len(trace.names), -1)
    sample[trace.name[events[known]]] = events[known]
    used = np.flatnonzero(sample >= 0)
    label = np.full(len(sample), -1)
    label[used] = [labels[_name(execution, event)] for event in sample[used].tolist()]
    return np.where(known, label[trace.name[events]], -1)


def _name(execution: Execution, event: int) -> str:
    trace = execution.trace
    label = trace.labels[trace.name[event]]
    # A kernel is often told from the next only far into its name, which a sentence would cut.
    if execution.work.kind[event] >= 0 or label.startswith(pytorch.NODE_PREFIX):
        return label.removeprefix(pytorch.NODE_PREFIX)
    return event_name(trace, event)


def events_on(execution: Execution, paths: list[CriticalPath]) -> Array:
    """The events on some paths, with the calls around them that are mostly on a path too."""
    trace = execution.trace
    is_on = np.zeros(len(trace), bool)
    ids = joined([path.event for path in paths])
    while len(ids := ids[(ids >= 0) & ~is_on[ids]]):
        is_on[ids] = True
        # On a stream, what is around a kernel is only an annotation.
        ids = trace.parent[trace.on_threads(ids)]
    for path in paths:
        # A call that waits for the device is on the path only for the moment in which it returns.
        ids = trace.events_of(execution.threads.driving(path.steps.host))
        ids = ids[is_on[ids]]
        on_path_ps = path.on_loop.within(trace.start_ps[ids], trace.end_ps(ids))
        is_on[ids[2 * on_path_ps < trace.duration_ps[ids]]] = False
    return np.flatnonzero(is_on)


def _steady_ps(path: CriticalPath) -> Array:
    """Each stretch's length, or 0 during warm-up."""
    return path.steps.steady.within(path.start_ps, path.end_ps)


def part_shares(path: CriticalPath) -> dict[str, float]:
    total_ps = sum_by(path.part, _steady_ps(path), len(PARTS))
    shares = total_ps / max(total_ps.sum(), 1)
    return {part: float(share) for part, share in zip(PARTS, shares, strict=True) if share}


def path_table(execution: Execution, names: NamedPath, title: str) -> Table:
    """The steps after warm-up, with a row for each name under each caller and part."""
    path, labels = names.path, Interner[str]()
    length_ps = _steady_ps(path)
    at = np.flatnonzero(length_ps)
    length_ps, part, op, caller = length_ps[at], path.part[at], names.op[at], names.caller[at]
    event = np.where(op >= 0, op, caller)
    name = labelled(execution, event, labels)
    inside = labelled(execution, np.where(op >= 0, caller, -1), labels)
    row = codes(name + 1, inside + 1, part)
    first = first_rows(row)
    total_ps = sum_by(row, length_ps, len(first))
    longest = best_by(row, length_ps, len(first))
    windows = zip(path.start_ps[at[longest]], path.end_ps[at[longest]], strict=True)
    frame = pd.DataFrame(
        {
            "name": np.array([*labels, _UNTRACED], object)[name[first]],
            "called_from": np.array([*labels, ""], object)[inside[first]],
            "part": np.array(PARTS, object)[part[first]],
            "share": total_ps / max(total_ps.sum(), 1),
            "per_step_us": us(total_ps) / len(path.steps.steady),
            "event": event[longest],
            "go": [
                {"window": (us(start_ps), us(end_ps))} if each < 0 else {}
                for each, (start_ps, end_ps) in zip(event[longest], windows, strict=True)
            ],
        }
    ).sort_values("share", ascending=False, kind="stable")

    def events(position: int) -> Array:
        return ints(np.unique(event[(row == frame.index[position]) & (event >= 0)]))

    columns = {"name": col.text("Name")}
    if (inside >= 0).any():
        columns["called_from"] = col.text("Called from")
    columns |= {"part": col.text("Part"), "share": col.share("Share")}
    return Table(title, frame, columns | {"per_step_us": col.time("Per step")}, events, 10)
