"""A ledger in full: cut at each event, with the owner of each piece. Only people need this much."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..execution.model import Execution
from ..execution.work import Kind
from ..frameworks import NAMES
from ..trace.arrays import Array, appended, groups, ints, joined, run_starts, sum_by, union
from ..trace.frames import categorical, us
from ..trace.intervals import Intervals
from ..trace.model import Trace
from ..trace.nesting import latest_running
from .activities import SET_APART, Activities, Activity
from .code import source_code
from .code.ownership import Ownership
from .ledger import Ledger, cut
from .parts import PARTS

_OF_KIND = ints([*(PARTS.index(kind.name) for kind in Kind), PARTS.index("host")])


@dataclass(eq=False)
class Entries:
    """The arrays have an entry for each piece, in time order."""

    execution: Execution
    owners: Ownership
    ledger: Ledger
    row: Array
    start_ps: Array
    end_ps: Array
    event: Array
    """The innermost that runs then, or -1."""
    line: Array
    """The event of the line that runs then or, on a queue, that launched the work; or -1."""

    @cached_property
    def own_ps(self) -> Array:
        """A row's own time is shared out among its pieces as the profiler's cost lies."""
        ledger, found_ps = self.ledger, self.end_ps - self.start_ps
        on_loop = np.flatnonzero(ledger.node[self.row] < 0)
        for host, at in groups(ledger.on_host[self.row[on_loop]]):
            at = on_loop[at]
            found_ps[at] -= ledger.replay.discounts[host].within(self.start_ps[at], self.end_ps[at])
        whole_ps = sum_by(self.row, found_ps, len(ledger.own_ps))
        return ints(found_ps * (ledger.own_ps / np.maximum(whole_ps, 1))[self.row])

    @property
    def counted_ps(self) -> Array:
        return self.own_ps * (self.ledger.counted_ps[self.row] > 0)

    @cached_property
    def activity(self) -> Array:
        """A compiled program holds its own backward pass and collectives, which its ops tell."""
        activity, work = self.ledger.activity[self.row], self.execution.work
        runs = np.flatnonzero((activity == Activity.forward) & (self.event >= 0))
        activity[runs[work.are_backward(self.event[runs])]] = Activity.backward
        activity[runs[work.kind[self.event[runs]] == Kind.collective]] = Activity.collective
        return activity

    @cached_property
    def part(self) -> Array:
        """Positions in `PARTS`."""
        ledger, work = self.ledger, self.execution.work
        node, known = ledger.node[self.row], self.event >= 0
        on_cpu = np.array([*map(work.computes_on_cpu, range(len(work.trace.hosts)))])
        is_work = known & ((node >= 0) | on_cpu[ledger.on_host[self.row]])
        part = _OF_KIND[np.where(is_work, work.kind[self.event], -1)]
        part[(node < 0) & (ledger.activity[self.row] == Activity.input)] = PARTS.index("input")
        # Between a pool's ops it is the runtime that takes the CPU.
        is_stream = (node >= 0) & (ledger.replay.graph.event[node] >= 0)
        part[is_stream & ~known] = PARTS.index("idle")
        return part

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        """The events, and each piece's position among them; the last is for no event."""
        ids = union(self.event[self.event >= 0])
        return ids, np.where(self.event >= 0, np.searchsorted(ids, self.event), -1)

    @cached_property
    def caller(self) -> Array:
        """The `frame`, or the call that fetches a batch if no function of the user's runs in it."""
        ids, place = self._distinct
        fetches = np.unique(joined([each.event for each in self.execution.fetches]))
        fetch = appended(self.execution.trace.at_or_above(ids, fetches), -1)[place]
        # On one thread, the inner of two nested events has the higher id.
        return np.where(self.line >= 0, self.line, np.maximum(fetch, self.frame))

    @cached_property
    def frame(self) -> Array:
        """The owner: the user's line or, where only a tracer's calls are known, function; or -1."""
        if self.execution.lines.are_recorded(self.ledger.host):
            return self.line
        ids, place = self._distinct
        return appended(self.owners.user_frame(ids), -1)[place]

    @cached_property
    def op(self) -> Array:
        """The kernel or the outermost op. Without either or a caller, whatever else was running."""
        trace, work, (ids, place) = self.execution.trace, self.execution.work, self._distinct
        op = trace.at_or_above(ids, trace.outermost(work.host_ops))
        is_marker = np.isin(ids, self.execution.threads.markers)
        op, is_work, is_marker = (
            appended(each, last)[place]
            for each, last in ((op, -1), (work.kind[ids] >= 0, False), (is_marker, True))
        )
        op = np.where((op < 0) & (is_work | ((self.caller < 0) & ~is_marker)), self.event, op)
        return np.where(op == self.caller, -1, op)

    @property
    def forward_frame(self) -> Array:
        """For a backward op, the frame that ran its forward op. For anything else -1."""
        ids, place = self._distinct
        written = self.owners.written_at(ids)
        frame = np.full(len(ids) + 1, -1)
        is_backward = appended(written != self.execution.work.on_thread(ids), False)
        frame[is_backward] = self.owners.user_frame(written[is_backward[:-1]])
        return frame[place]


def of_ledger(
    execution: Execution, owners: Ownership, ledger: Ledger, activities: list[Activities]
) -> Entries:
    trace, graph, lines = execution.trace, execution.graph, execution.lines
    is_item = ledger.is_running & (ledger.node >= 0)
    event = np.where(is_item, graph.event[ledger.node], -1)
    in_pool = is_item & (event < 0)
    # A gap that a first use made is told by the call that the loop was in.
    is_once = np.isin(ledger.activity, (Activity.first_use, Activity.compilation))
    by_loop = (ledger.node < 0) | (is_once & ~ledger.is_running)
    whole = np.flatnonzero(~by_loop & ~in_pool)
    parts = [(whole, ledger.start_ps[whole], ledger.end_ps[whole], event[whole])]
    for host in np.unique(ledger.on_host).tolist():
        on_loop = trace.events_of(execution.threads.driving(host))
        on_loop = on_loop[~trace.is_in(on_loop, NAMES.bookkeeping)]
        for rows, ids, cuts in (
            (by_loop & (ledger.on_host == host), on_loop, activities[host].aside.times.pieces),
            (in_pool & (ledger.on_host == host), graph.hosts[host].pool_ops, Intervals()),
        ):
            if len(rows := np.flatnonzero(rows)):
                parts.append(_by_event(trace, ledger, rows, ids, cuts))
    columns = [joined(list(column)) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[1], kind="stable")
    row, start_ps, end_ps, event = (column[order] for column in columns)
    line = np.full(len(row), -1)
    for host, at in groups(ledger.on_host[row]) if len(lines.event) else ():
        time_ps, node = start_ps[at], ledger.node[row[at]]
        is_queued = ~by_loop[row[at]]
        time_ps[is_queued] = graph.mid_call_ps(host, node[is_queued])
        own = lines.launching_at(host, time_ps, activities[host].aside.times.line_at(time_ps))
        line[at] = np.where(is_queued, own, activities[host].pauses.answering(time_ps, own))
    return Entries(execution, owners, ledger, row, start_ps, end_ps, event, line)


def _by_event(
    trace: Trace, ledger: Ledger, rows: Array, ids: Array, lines: Intervals
) -> tuple[Array, Array, Array, Array]:
    """Cut into pieces, each with the one of `ids` that began last of those then running, or -1."""
    line_edges_ps = union(lines.start_ps, lines.end_ps)
    edges_ps = union(trace.start_ps[ids], trace.end_ps(ids), line_edges_ps)
    whole, start_ps, end_ps = cut(ledger.start_ps[rows], ledger.end_ps[rows], edges_ps)
    ids = trace.in_time_order(ids)
    event = appended(ids, -1)[latest_running(trace.start_ps[ids], trace.end_ps(ids), start_ps)]
    begins = run_starts(whole, event, line_edges_ps.searchsorted(start_ps, "right"))
    return rows[whole[begins]], start_ps[begins], end_ps[np.roll(begins, -1)], event[begins]


def frame(execution: Execution, every: list[Entries]) -> pd.DataFrame:
    """The profiler's part of a piece is a row of its own, so that plain sums give the shares."""
    trace, columns = execution.trace, []
    for each in every:
        ledger, activity = each.ledger, each.activity
        is_whole = np.isin(activity, (*SET_APART, Activity.profiler))
        split_ps = np.where(is_whole, each.end_ps, each.start_ps + each.own_ps)
        start_ps = np.stack([each.start_ps, split_ps], axis=1).ravel()
        length_ps = np.stack([split_ps, each.end_ps], axis=1).ravel() - start_ps
        kept = np.flatnonzero(length_ps)
        piece, is_profilers = np.divmod(kept, 2)
        row = each.row[piece]
        columns.append(
            (
                np.full(len(kept), ledger.host),
                ledger.steps.marks.number[ledger.steps.step_at(start_ps[kept])],
                start_ps[kept],
                length_ps[kept],
                each.part[piece],
                each.event[piece],
                ledger.on_host[row],
                np.where(is_profilers, Activity.profiler, activity[piece]),
                each.frame[piece],
                each.forward_frame[piece],
                ledger.device_idle[row],
            )
        )
    host, step, start_ps, length_ps, part, event, on_host, activity, *frames, is_idle = (
        joined([each[i] for each in columns]) for i in range(11)
    )
    source, forward_source = (_sources(execution, each) for each in frames)
    return pd.DataFrame(
        {
            "host": pd.Series(trace.hosts, dtype=str).array.take(host),
            "step": step,
            "start_us": us(start_ps),
            "duration_us": us(length_ps),
            "part": categorical(list(PARTS), part),
            "event": event,
            "on_host": categorical(trace.hosts, on_host),
            "activity": categorical([each.name for each in Activity], activity),
            "source": source,
            "forward_source": forward_source,
            "device_idle": is_idle.astype(bool),
        },
        copy=False,
    )


def _sources(execution: Execution, frames: Array) -> pd.Categorical[str]:
    python = execution.python
    function = np.where(frames >= 0, python.function_of(frames), -1)
    used = np.unique(function)
    found = (source_code.locate(python.functions[each] if each >= 0 else None) for each in used)
    return categorical(list(map(str, found)), np.searchsorted(used, function))
