"""The chart of a whole job's steps, reduced to a few hundred bars."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ...execution.history import History, lines_and_callee
from ...frameworks import python, recorders
from ...profile import Profile
from ...trace.arrays import Array, appended
from ...trace.frames import us
from ...trace.intervals import Intervals
from ...units import shorten
from .. import blocks
from ..protocol.blocks import CodeLine, HistoryBlock, Tally
from ..protocol.message import invalid

_MAX_BARS = 300
# So many lines for their time in all, and as many for their time in some one step.
_LINES = 14


def watched(profile: Profile, host: int) -> History | None:
    """A trace's own steps have their chart already."""
    if (profile.trace.hosts[host], recorders.HISTORY) not in profile.trace.properties:
        return None
    return profile.execution.history(host) or None


def chart(profile: Profile, host: int, first: int = 0, stop: int | None = None) -> HistoryBlock:
    """Of some rows of a host's history."""
    history = watched(profile, host) if host < len(profile.trace.hosts) else None
    if history is None or not len(rows := np.arange(len(history))[first:stop]):
        raise invalid("range of steps")
    per_bar = -(-len(rows) // _MAX_BARS)
    padding = np.full(-len(rows) % per_bar, np.nan)

    def by_bar(values: Array) -> Array:
        return appended(values[rows], padding).reshape(-1, per_bar)

    firsts, duration_ps = rows[::per_bar], by_bar(history.duration_ps)
    stops, slowest = appended(firsts[1:], rows[-1] + 1), firsts + np.nanargmax(duration_ps, axis=1)
    lines = _Lines(history, rows[0], rows[-1] + 1)
    rss_bytes = np.fmax.reduce(by_bar(history.rss_bytes), axis=1)
    return HistoryBlock(
        host=host,
        is_by_time=history.is_by_time,
        row_count=len(history),
        zero_us=us(history.start_ps[0]),
        bars=_tally(history, lines, firsts, stops),
        slowest=_tally(history, lines, slowest, slowest + 1),
        typical_us=us(np.nanmedian(duration_ps, axis=1)).astype(np.float32),
        lines=[lines.line(host, name) for name in lines.names],
        callees=[lines.callee(name) for name in lines.names],
        rss_bytes=np.nan_to_num(rss_bytes).astype(np.float32),
    )


class _Lines:
    """The leading lines of some rows, with the time that each was the innermost."""

    def __init__(self, history: History, first: int, stop: int) -> None:
        self._history, self._callees = history, defaultdict[str, Counter[str]](Counter)
        begins, ends = history.fold_rows
        folds = np.flatnonzero((ends > first) & (begins < stop))
        self._folds: Intervals = history.folds[folds]
        self._rows = np.maximum(ends - begins, 1)[folds]
        # Time is counted along the rows, since between them the recording does work of its own.
        self._clock = history.steps.before
        edges_ps = self._clock(self._folds.start_ps), self._clock(self._folds.end_ps)
        self._edges_ps = np.stack(edges_ps, axis=1).ravel()
        in_rows = (edges_ps[1] - edges_ps[0]) / np.maximum(self._folds.length_ps, 1)
        self._took_ps = defaultdict[str, Array](lambda: np.zeros(len(folds)))
        for at, fold in enumerate(folds.tolist()):
            for stack, took_ps in history.lines_of_fold(fold).items():
                names, callee = lines_and_callee(stack)
                if names:
                    self._took_ps[names[-1]][at] += took_ps * in_rows[at]
                    self._callees[names[-1]][callee] += took_ps
        took = self._took_ps
        by_total = sorted(took, key=lambda name: -took[name].sum())
        by_peak = sorted(by_total[_LINES:], key=lambda name: -(took[name] / self._rows).max())
        self.names = by_total[:_LINES] + by_peak[:_LINES]

    def line(self, host: int, name: str) -> CodeLine:
        found = python.parse_line(name, self._history.source)
        return CodeLine(host, found.file, found.line, found.name, shorten(found.text or "", 300))

    def callee(self, name: str) -> str:
        return shorten(self._callees[name].most_common(1)[0][0], 100)

    def within(self, from_ps: Array, to_ps: Array) -> Iterator[Array]:
        """Each line's time in some ranges. A fold that lies partly in one counts in proportion."""
        bounds_ps = self._clock(appended(from_ps, to_ps))
        for name in self.names:
            so_far_ps = appended(0, np.cumsum(self._took_ps[name])).repeat(2)[1:-1]
            before_ps, after_ps = np.interp(bounds_ps, self._edges_ps, so_far_ps).reshape(2, -1)
            yield after_ps - before_ps

    def fold_rows(self, time_ps: Array) -> Array:
        return appended(self._rows, 1)[self._folds.at(time_ps)]


def _tally(history: History, lines: _Lines, first: Array, stop: Array) -> Tally:
    def summed(values: Array) -> Array:
        so_far = appended(0, np.cumsum(values))
        return so_far[stop] - so_far[first]

    from_ps, to_ps = history.start_ps[first], history.end_ps[stop - 1]
    pauses_ps = {
        "Garbage collection": history.gc_ps,
        "Waiting for a core": history.core_wait_ps,
        "Waiting for the GIL": history.gil_wait_ps,
    }
    return Tally(
        row=first.astype(np.int32),
        count=(stop - first).astype(np.int32),
        first_step=history.number[first].astype(np.float64),
        last_step=history.number[stop - 1].astype(np.float64),
        from_us=us(from_ps),
        to_us=us(to_ps),
        total_us=us(summed(history.duration_ps)),
        traced=summed(history.is_traced).astype(np.int32),
        fold_rows=lines.fold_rows((from_ps + to_ps) // 2).astype(np.int32),
        pauses=[blocks.layer(name, us(summed(each))) for name, each in pauses_ps.items()],
        lines=[us(each).astype(np.float32) for each in lines.within(from_ps, to_ps)],
    )
