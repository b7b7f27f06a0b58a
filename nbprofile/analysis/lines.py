"""Time by line of the user's code or, where only a tracer's calls were recorded, by function."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from ..attribution import source_code
from ..attribution.model import Attribution
from ..attribution.source_code import Source
from ..execution.graph import changes
from ..execution.graph.replay import Change
from ..frameworks import python, recorders
from ..trace.arrays import Array, best_by, codes, first_rows, groups, ints, sum_by, union
from ..trace.frames import from_rows, us
from ..trace.intervals import Intervals
from .costs.origins import Origins

_COLUMNS = {"host": str, "file": str, "line": np.int64, "function": str, "text": str}
_COLUMNS |= dict.fromkeys(["self_us", "total_us", "critical_us", "device_us"], float)
_COLUMNS |= {"callee": str, "event": np.int64, "share": float, "backward_us": float}
_COLUMNS |= {"kernels": np.int64}
# A callee with less than this share of a line's own time is not what that line is about.
_CALLEE_SHARE = 0.2


class HostLines:
    """A line is known by its position in `execution.python.functions`."""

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
    def _work(self) -> tuple[Array, Array]:
        """What runs away from the loop, on a device or a pool of threads, and each one's line."""
        trace, execution = self._trace, self._execution
        pool_ops = execution.modules.events.own_ops(execution.graph.hosts[self.host].pool_ops)
        ids = union(trace.on_host(execution.work.on_devices, self.host), pool_ops)
        return ids, self.line_of(self._owners.user_frame(ids))

    @cached_property
    def _compiled(self) -> dict[Source, Array]:
        """The work of compiled programs, by the line that its op was traced on."""
        ids, found = self._work[0], dict[Source, Array]()
        for source, at in self._origins.traced(ids):
            found[source] = union(found.get(source, ints()), ids[at])
        return found

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Most time on the critical path first. Indexed by line, and from -1 down for HLO's."""
        frame = self._of_frames() if len(self._frames) else from_rows([], _COLUMNS)
        for number, (source, ids) in enumerate(self._compiled.items()):
            figures = float(us(self._trace.duration_ps[ids].sum())), len(ids)
            is_same = frame["file"].map(lambda file, s=source: _is_same_file(file, s.file))
            same = frame.index[is_same.astype(bool) & (frame["line"] == source.line)]
            if not len(same) or not self._execution.lines.are_recorded(self.host):
                file = next(iter(frame["file"][is_same.astype(bool)]), source.file)
                where = self._trace.hosts[self.host], file, *source[1:]
                event = int(ids[self._trace.duration_ps[ids].argmax()])
                frame.loc[-1 - number] = (*where, 0, 0, 0, figures[0], "", event, 0, 0, figures[1])
            else:
                frame.loc[same[0], "device_us"] = max(frame.loc[same[0], "device_us"], figures[0])
                frame.loc[same[0], "kernels"] = max(frame.loc[same[0], "kernels"], figures[1])
        order = ["critical_us", "self_us", "device_us"]
        return frame.astype(_COLUMNS).sort_values(order, ascending=False, kind="stable")

    def _of_frames(self) -> pd.DataFrame:
        trace, frames, path = self._trace, self._frames, self._attribution.entries(self.host)
        line, (work, launcher) = self.line_of(frames), self._work
        self_ps = self._execution.lines.self_ps(frames, Intervals(ints([0]), ints([trace.span_ps])))
        total_ps = trace.duration_ps[frames] * ~self._python.is_recursive(frames)
        # What lies on another rank, while this one waits for it, is no line's here.
        counted_ps = path.counted_ps * (path.ledger.on_host[path.row] == self.host)
        critical_ps = self._summed(self.line_of(path.frame), counted_ps)
        used = np.unique(line)
        sources = [source_code.locate(self._python.functions[each]) for each in used]
        own_ps = self._summed(line, self_ps)
        columns = {
            "self_us": us(own_ps),
            "total_us": us(self._summed(line, total_ps)),
            "critical_us": us(critical_ps),
            "device_us": us(self._summed(launcher, trace.duration_ps[work])),
            "callee": self._callees(own_ps),
            "event": frames[best_by(line, self_ps, self._size)],
            "share": critical_ps / path.ledger.total_ps,
            "backward_us": us(self._summed(self.line_of(path.forward_frame), counted_ps)),
            "kernels": np.bincount(launcher + 1, minlength=self._size + 1)[1:],
        }
        frame = pd.DataFrame(sources, used, ["file", "line", "function", "text"])
        frame.insert(0, "host", trace.hosts[self.host])
        return frame.assign(**{name: each[used] for name, each in columns.items()})

    def _callees(self, self_ps: Array) -> Array:
        """For each line, the library function in which it spends most time, or ""."""
        trace, frames = self._trace, self._frames
        ids = union(self._execution.lines.callees, self._python.event)
        ids = ids[~self._owners.is_user_code(ids)]
        ids = ids[trace.ancestor(ids, union(ids, frames)) == trace.ancestor(ids, frames)]
        ids = ids[trace.ancestor(ids, frames) >= 0]
        line = self.line_of(trace.ancestor(ids, frames))
        pair = codes(line, trace.name[ids])
        totals_ps, first = np.bincount(pair, trace.duration_ps[ids]), first_rows(pair)
        found = np.full(self._size, "", object)
        for each, at in groups(line[first]):
            if totals_ps[best := at[totals_ps[at].argmax()]] > _CALLEE_SHARE * self_ps[each]:
                event = ids[first[best : best + 1]]
                name = trace.names[trace.name[event[0]]]
                is_watched = trace.is_in(event, [recorders.CALLEE])[0]
                found[each] = name if is_watched else python.parse(name).name
        return found

    def events(self, line: int) -> Array:
        """A line's own, its ops, their backward ops, and the work that they launch."""
        if line < 0:
            return list(self._compiled.values())[-1 - line]
        trace, owners = self._trace, self._owners
        ids = union(trace.on_host(self._execution.work.host_ops, self.host), self._work[0])
        is_its = self.line_of(owners.user_frame(ids)) == line
        is_its |= self.line_of(owners.user_frame(owners.written_at(ids))) == line
        return union(self._frames[self.line_of(self._frames) == line], ids[is_its])

    def of_events(self, ids: Array) -> pd.Series[float]:
        """The microseconds of some events by line, most first. What nests is counted once."""
        ids = self._trace.outermost(self._trace.on_host(ids, self.host))
        totals_ps = self._summed(
            self.line_of(self._owners.user_frame(ids)), self._trace.duration_ps[ids]
        )
        return pd.Series(us(totals_ps))[totals_ps > 0].sort_values(ascending=False)

    def change(self, line: int, scale: float) -> Change:
        """A line, all that it calls and all that it launches take `scale` times as long."""
        execution, trace = self._execution, self._trace
        if line < 0:
            return Change(work=self.events(line), scale=scale)
        frames = self._frames[self.line_of(self._frames) == line]
        work = self._work[0]
        work = work[trace.at_or_above(self._owners.user_frame(work), frames) >= 0]
        is_loops = trace.track[frames] == execution.threads.loop[self.host]
        is_loops |= np.isin(frames, execution.lines.on_loop(frames, self.host))
        # Other threads matter to the loop while it waits for their batches.
        stretches = Intervals.of(trace, frames[~is_loops]) & execution.fetching(self.host)
        stretches |= Intervals.of(trace, frames[is_loops])
        own = changes.of_loop(execution.graph, self.host, stretches, scale)
        return own | Change(work=work, scale=scale)


def frame(hosts: list[HostLines]) -> pd.DataFrame:
    every = pd.concat([each.frame for each in hosts] or [from_rows([], _COLUMNS)])
    return every.sort_values("critical_us", ascending=False, kind="stable").reset_index(drop=True)


def _is_same_file(watched: str, traced: str) -> bool:
    """The watch leaves out the folders that lead to the job."""
    return f"/{traced}".endswith(f"/{watched}")
