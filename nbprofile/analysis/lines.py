"""Time by line of the user's code or, where only a tracer's calls were recorded, by function."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property
from operator import itemgetter

import numpy as np
import pandas as pd

from ..attribution.code import source_code
from ..attribution.code.source_code import Source
from ..attribution.model import Attribution
from ..execution.graph import changes
from ..execution.graph.replay import Change
from ..frameworks import python, recorders
from ..trace.arrays import (
    Array,
    best_by,
    codes,
    first_rows,
    ints,
    is_among,
    position,
    sum_by,
    union,
)
from ..trace.frames import from_rows, us
from ..trace.intervals import Intervals
from . import untraced_lines
from .costs.origins import Origins

_COLUMNS = {"host": str, "file": str, "line": np.int64, "function": str, "text": str}
_COLUMNS |= dict.fromkeys(["self_us", "total_us", "critical_us", "device_us"], float)
_COLUMNS |= {"callee": str, "event": np.int64, "share": float, "backward_us": float}
_COLUMNS |= {"kernels": np.int64}
# A callee with less than this share of a line's own time is not what that line is about.
_CALLEE_SHARE = 0.2
# An event that is no op belongs to a line that holds this share of it.
_HELD_SHARE = 0.8


class HostLines:
    """A line is known by its position in `execution.python.functions`. Others follow those."""

    def __init__(self, attribution: Attribution, origins: Origins, host: int) -> None:
        self._attribution, self._origins, self.host = attribution, origins, host
        self._execution, self._owners = attribution.execution, attribution.owners
        self._trace, self._python = self._execution.trace, self._execution.python
        self._frames, self._size = self._owners.frames(host), len(self._python.functions)

    def line_of(self, frames: Array) -> Array:
        """-1 for no frame."""
        return np.where(frames >= 0, self._python.function_of(frames), -1)

    def _summed(self, line: Array, values: Array) -> Array:
        return sum_by(line + 1, values, self._size + 1)[1:]

    @cached_property
    def _line(self) -> Array:
        return self.line_of(self._frames)

    @cached_property
    def _work(self) -> Array:
        """What runs away from the loop, on a device or a pool of threads."""
        trace, execution = self._trace, self._execution
        pool_ops = execution.graph.hosts[self.host].pool_ops
        pool_ops = execution.modules.events.own_ops(execution.trace, pool_ops)
        return union(trace.on_host(execution.work.on_devices, self.host), pool_ops)

    @cached_property
    def _ops_and_work(self) -> Array:
        return union(self._trace.on_host(self._execution.work.host_ops, self.host), self._work)

    @cached_property
    def _ops(self) -> tuple[Array, Array, Array]:
        """Ops and their work, the line that ran each, and that of its forward op if it has one."""
        owners, ids = self._owners, self._ops_and_work
        ran, written = (owners.user_frame(each) for each in (ids, owners.written_at(ids)))
        return ids, self.line_of(ran), self.line_of(written)

    @cached_property
    def _recorded(self) -> dict[int, Source]:
        functions = self._python.functions
        return {e: source_code.locate(functions[e]) for e in np.unique(self._line).tolist()}

    @cached_property
    def _compiled(self) -> dict[int, tuple[Source, Array]]:
        """The work of compiled programs, by the line that its op was traced on."""
        seen = self._recorded if self._execution.lines.are_recorded(self.host) else {}
        line_at = {each.place: line for line, each in seen.items()}
        parts: dict[int, tuple[Source, list[Array]]] = {}
        for source, at in self._origins.traced(self._work):
            line = line_at.setdefault(source.place, self._size + len(parts))
            parts.setdefault(line, (source, []))[1].append(self._work[at])
        return {line: (source, union(*ids)) for line, (source, ids) in parts.items()}

    @cached_property
    def sources(self) -> dict[int, Source]:
        """Of every line that took time in the trace."""
        return {line: source for line, (source, _) in self._compiled.items()} | self._recorded

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Of the whole block, indexed by line. Most time on the critical path first."""
        whole = Intervals(ints([0]), ints([self._trace.span_ps + 1]))
        return self._table(whole, self._untraced())

    def _untraced(self) -> pd.DataFrame | None:
        """Indexed by line. Those that the trace lacks get new numbers."""
        execution, frames = self._execution, self._frames
        past = execution.history(self.host) if execution.lines.are_recorded(self.host) else None
        if past is None:
            return None
        covered = Intervals.of(self._trace, frames[self.are_loops(frames)])
        found = untraced_lines.frame(past, covered)
        first_new = max(self._size, *self.sources) + 1
        line_at = {place: first_new + at for at, place in enumerate(found["place"].unique())}
        line_at |= {source.place: line for line, source in self.sources.items()}
        return found.set_index(ints(found["place"].map(line_at)))

    @cached_property
    def per_step(self) -> pd.DataFrame:
        """As `frame`, but for the mean steady step of the trace, and with two more shares.

        `total_share` takes in the lines below, and `compiled_share` is that of a line's HLO.
        """
        trace, path = self._trace, self._attribution.entries(self.host)
        frame, frames = self._table(path.ledger.steps.steady), self._frames
        summed = [name for name in _COLUMNS if name.endswith("_us") or name == "kernels"]
        frame[summed] = frame[summed] / len(path.ledger.steps.steady)
        below_ps = sum_by(position(frames, path.frame) + 1, self._counted_ps, len(frames) + 1)[1:]
        total_ps, around = below_ps, position(frames, trace.ancestor(frames, frames))
        while below_ps.any():
            below_ps = sum_by(around + 1, below_ps, len(frames) + 1)[1:]
            total_ps = total_ps + below_ps
        total_ps = self._summed(self._line, total_ps * ~self._python.is_recursive(frames))
        of_hlo = self._traced_on(path.event)
        compiled_ps = sum_by(of_hlo + 1, self._counted_ps, of_hlo.max(initial=0) + 2)[1:]
        shares = {"total_share": total_ps, "compiled_share": compiled_ps}
        return frame.assign(
            **{
                name: pd.Series(each_ps / path.ledger.total_ps).reindex(frame.index, fill_value=0.0)
                for name, each_ps in shares.items()
            }
        )

    @property
    def _counted_ps(self) -> Array:
        """What lies on another rank, while this one waits for it, is no line's here."""
        path = self._attribution.entries(self.host)
        return path.counted_ps * (path.ledger.on_host[path.row] == self.host)

    def _table(self, during: Intervals, more: pd.DataFrame | None = None) -> pd.DataFrame:
        trace, fields = self._trace, list(Source._fields)
        frame = pd.DataFrame(self.sources.values(), ints([*self.sources]), fields)
        frame = frame.join(self._of_frames(during) if len(self._frames) else pd.DataFrame())
        frame, calls = frame.reindex(columns=list(_COLUMNS)), self._called(during)
        if more is not None and len(more):
            frame = frame.combine_first(more[fields].groupby(level=0).first())
            for name in ("self_us", "total_us"):
                frame[name] = frame[name].add(more[name].groupby(level=0).sum(), fill_value=0)
            calls = pd.concat([calls, more[["callee", "self_us"]]]) if len(calls) else more
        frame = frame.assign(host=trace.hosts[self.host], callee=_main_callees(calls, frame))
        compiled = self._of_compiled(during).reindex(frame.index)
        # A line may also have launched the work that was traced on it.
        frame = frame.assign(
            event=frame["event"].fillna(compiled["event"]),
            device_us=np.fmax(frame["device_us"], compiled["device_us"]),
            kernels=np.fmax(frame["kernels"], compiled["kernels"]),
        )
        frame = frame[list(_COLUMNS)].fillna({"event": -1}).fillna(0).astype(_COLUMNS)
        order = ["critical_us", "self_us", "device_us"]
        return frame.sort_values(order, ascending=False, kind="stable")

    def _of_compiled(self, during: Intervals) -> pd.DataFrame:
        trace, rows = self._trace, []
        for _, ids in self._compiled.values():
            took_ps = trace.duration_ps[ids]
            is_in = during.at(trace.start_ps[ids]) >= 0
            rows.append((ids[took_ps.argmax()], us(took_ps[is_in].sum()), is_in.sum()))
        return pd.DataFrame(rows, ints([*self._compiled]), ["event", "device_us", "kernels"], float)

    def _of_frames(self, during: Intervals) -> pd.DataFrame:
        trace, frames, path = self._trace, self._frames, self._attribution.entries(self.host)
        work = self._work[during.at(trace.start_ps[self._work]) >= 0]
        line, launcher = self._line, self.line_of(self._owners.user_frame(work))
        self_ps = self._execution.lines.self_ps(frames, during)
        total_ps = during.within(trace.start_ps[frames], trace.end_ps(frames))
        total_ps *= ~self._python.is_recursive(frames)
        critical_ps = self._summed(self.line_of(path.frame), self._counted_ps)
        columns = {
            "self_us": us(self._summed(line, self_ps)),
            "total_us": us(self._summed(line, total_ps)),
            "critical_us": us(critical_ps),
            "device_us": us(self._summed(launcher, trace.duration_ps[work])),
            "event": frames[best_by(line, self_ps, self._size)],
            "share": critical_ps / path.ledger.total_ps,
            "backward_us": us(self._summed(self.line_of(path.forward_frame), self._counted_ps)),
            "kernels": np.bincount(launcher + 1, minlength=self._size + 1)[1:],
        }
        return pd.DataFrame(columns)

    @cached_property
    def _calls(self) -> tuple[Array, Array]:
        """The calls by which lines enter libraries, and the line of each."""
        trace, frames = self._trace, self._frames
        ids = union(self._execution.lines.callees, self._python.event)
        ids = ids[~self._owners.is_user_code(ids)]
        ids = ids[trace.ancestor(ids, union(ids, frames)) == trace.ancestor(ids, frames)]
        ids = ids[trace.ancestor(ids, frames) >= 0]
        return ids, self.line_of(trace.ancestor(ids, frames))

    def _called(self, during: Intervals) -> pd.DataFrame:
        """Indexed by line, a row for each library function that it calls."""
        trace, (ids, line) = self._trace, self._calls
        pair = codes(line, trace.name[ids])
        first, took_ps = first_rows(pair), during.within(trace.start_ps[ids], trace.end_ps(ids))
        names = (trace.names[each] for each in trace.name[ids[first]])
        are_watched = trace.is_in(ids[first], [recorders.CALLEE])
        callees = [
            name if is_watched else python.parse(name).name
            for name, is_watched in zip(names, are_watched, strict=True)
        ]
        self_us = us(sum_by(pair, took_ps, len(first)))
        return pd.DataFrame({"callee": callees, "self_us": self_us}, line[first])

    def _compiled_work(self, line: int) -> Array:
        return self._compiled[line][1] if line in self._compiled else ints()

    def runs(self, line: int) -> dict[str, Array]:
        """What a line sets going, by kind: library calls, ops, their backward ops, and work."""
        (ids, ran, written), (calls, caller) = self._ops, self._calls
        at = np.flatnonzero((ran == line) | (written == line))
        ids, is_own, is_work = ids[at], ran[at] == line, is_among(ids[at], self._work)
        return {
            "call": calls[caller == line],
            "op": ids[is_own & ~is_work],
            "work": union(ids[is_own & is_work], self._compiled_work(line)),
            "backward op": ids[~is_own & ~is_work],
            "backward work": ids[~is_own & is_work],
        }

    def events(self, line: int) -> Array:
        """A line's own, and all that it `runs`."""
        return union(self._frames[self._line == line], *self.runs(line).values())

    def _traced_on(self, ids: Array) -> Array:
        """For each event, the line that its HLO was traced on, or -1."""
        if not self._compiled:
            return np.full(len(ids), -1)
        found = np.full(len(self._trace) + 1, -1, np.int32)
        for line, (_, work) in self._compiled.items():
            found[work] = line
        return found[ids]

    def of_events(self, ids: Array) -> tuple[Array, Array]:
        """For each of the host's events: the line that ran it, and another that wrote it; or -1.

        The other is a backward op's forward line, or the line of a compiled op.
        """
        trace, owners, frame = self._trace, self._owners, self._owners.user_frame(ids)
        is_op = is_among(ids, self._ops_and_work)
        # Spans and steps may hold many lines, and belong to none.
        other = np.flatnonzero(~is_op & (frame >= 0))
        inside_ps = np.minimum(trace.end_ps(ids[other]), trace.end_ps(frame[other]))
        inside_ps -= np.maximum(trace.start_ps[ids[other]], trace.start_ps[frame[other]])
        frame[other[inside_ps < _HELD_SHARE * trace.duration_ps[ids[other]]]] = -1
        frame[is_among(ids, self._execution.threads.markers)] = -1
        ran, written = self.line_of(frame), self._traced_on(ids)
        at = np.flatnonzero(is_op & (written < 0))
        written[at] = self.line_of(owners.user_frame(owners.written_at(ids[at])))
        return ran, np.where(written == ran, -1, written)

    def change(self, line: int, scale: float) -> Change:
        """A line, all that it calls and all that it launches take `scale` times as long."""
        execution, trace, frames = self._execution, self._trace, self._frames[self._line == line]
        launcher = self._owners.user_frame(self._work)
        work = self._work[(launcher >= 0) & (trace.at_or_above(launcher, frames) >= 0)]
        is_loops = self.are_loops(frames)
        # Other threads matter to the loop while it waits for their batches.
        stretches = Intervals.of(trace, frames[~is_loops]) & execution.fetching(self.host)
        stretches |= Intervals.of(trace, frames[is_loops])
        own = changes.of_loop(execution.graph, self.host, stretches, scale)
        return own | Change(work=union(work, self._compiled_work(line)), scale=scale)

    def are_loops(self, frames: Array) -> Array:
        """Which of some lines' events the loop's thread ran."""
        execution, track = self._execution, self._trace.track[frames]
        return np.isin(track, (execution.threads.loop[self.host], execution.lines.loop[self.host]))


def _main_callees(calls: pd.DataFrame, lines: pd.DataFrame) -> list[str]:
    """For each line, the library function in which it spends most time, or ""."""
    totals_us = defaultdict[int, Counter[str]](Counter)
    for line, callee, time_us in calls[calls["callee"] != ""][["callee", "self_us"]].itertuples():
        totals_us[line][callee] += time_us
    best = [
        max(totals_us[line].items(), key=itemgetter(1), default=("", 0)) for line in lines.index
    ]
    pairs = zip(best, lines["self_us"], strict=True)
    return [name if time_us > _CALLEE_SHARE * own_us else "" for (name, time_us), own_us in pairs]


def frame(hosts: list[HostLines], first: Source | None = None) -> pd.DataFrame:
    every = pd.concat([each.frame for each in hosts] or [from_rows([], _COLUMNS)])
    is_other = (every["file"] != first.file) | (every["line"] != first.line) if first else 1
    order = np.lexsort((-every["critical_us"], np.broadcast_to(is_other, len(every))))
    return every.iloc[order].reset_index(drop=True)
