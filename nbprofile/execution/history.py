"""Every step of a host's whole job, traced or not, and the lines that its loop was on."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..frameworks import recorders
from ..sources.history_files import Stored, Stretches
from ..trace.arrays import Array, ints, joined
from ..trace.frames import us
from ..trace.intervals import Intervals
from ..trace.model import Trace
from .steps.bounds import HostSteps

Stack = tuple[tuple[str, str], ...]
"""The category and the name of each line and callee, outermost first."""


@dataclass(eq=False)
class History:
    """A row is a step or, where none were counted, a slice of time.

    Times are on the trace's clock, and may lie before or after all of its events.
    """

    number: Array
    start_ps: Array
    duration_ps: Array
    is_traced: Array
    gc_ps: Array
    core_wait_ps: Array
    gil_wait_ps: Array
    rss_bytes: Array
    """NaN where it is not known."""
    _stored: Stored | None = None
    _zero_ps: int = 0

    def __len__(self) -> int:
        return len(self.number)

    @property
    def is_watched(self) -> bool:
        """Otherwise it has only a trace's steps, with no pauses, memory or lines."""
        return self._stored is not None

    @property
    def is_by_time(self) -> bool:
        return bool(self._stored and self._stored.facts.is_by_time)

    @property
    def has_framework(self) -> bool:
        return bool(self._stored and self._stored.facts.has_framework)

    @property
    def source(self) -> dict[str, dict[str, str]]:
        """The text of its lines, by file and line number."""
        return self._stored.facts.source if self._stored else {}

    @cached_property
    def end_ps(self) -> Array:
        return self.start_ps + self.duration_ps

    @property
    def steps(self) -> Intervals:
        return Intervals(self.start_ps, self.end_ps)

    @cached_property
    def folds(self) -> Intervals:
        """The stretches for which lines are known. A slow step is one by itself."""
        return _intervals(self._stored.folds, self._zero_ps) if self._stored else Intervals()

    @cached_property
    def fold_rows(self) -> tuple[Array, Array]:
        """For each fold, the first row that it touches, and the one after the last."""
        first = np.searchsorted(self.end_ps, self.folds.start_ps, "right")
        return first, np.maximum(np.searchsorted(self.start_ps, self.folds.end_ps), first)

    def lines_of_fold(self, fold: int) -> dict[Stack, int]:
        """The time for which each stack was the whole of the loop's."""
        assert self._stored is not None
        stored, found = self._stored, Counter[Stack]()
        bounds_ns = stored.folds.start_ns[fold], stored.folds.end_ns[fold]
        own = slice(*np.searchsorted(stored.lines.start_ns, bounds_ns))
        columns = (each[own].tolist() for each in (*stored.lines, stored.entry))
        running: list[tuple[int, Stack]] = []
        for start_ns, end_ns, entry in zip(*columns, strict=True):
            while running and running[-1][0] <= start_ns:
                running.pop()
            above, took_ps = running[-1][1] if running else (), 1000 * (end_ns - start_ns)
            running.append((end_ns, stack := (*above, stored.entries[entry])))
            found[stack] += took_ps
            found[above] -= took_ps
        return dict(+found)

    def lines(self, first: int = 0, stop: int | None = None) -> dict[Stack, int]:
        """The time of each stack in these rows, most first."""
        return self.lines_during(Intervals(self.start_ps[first:stop], self.end_ps[first:stop]))

    def lines_during(self, stretches: Intervals) -> dict[Stack, int]:
        """A fold that lies partly within them counts in proportion."""
        folds = self.folds
        share = stretches.within(folds.start_ps, folds.end_ps) / np.maximum(folds.length_ps, 1)
        found = Counter[Stack]()
        for fold in np.flatnonzero(share).tolist():
            for stack, took_ps in self.lines_of_fold(fold).items():
                found[stack] += round(took_ps * share[fold])
        return dict(found.most_common())


def lines_and_callee(stack: Stack) -> tuple[list[str], str]:
    """A stack's lines, outermost first, and what the last of them calls, or ""."""
    depths = [depth for depth, (category, _) in enumerate(stack) if category in recorders.LINES]
    below = stack[depths[-1] + 1 :] if depths else ()
    return [stack[depth][1] for depth in depths], below[0][1] if below else ""


def _intervals(stretches: Stretches, zero_ps: int) -> Intervals:
    return Intervals(*(1000 * time_ns + zero_ps for time_ns in stretches))


def of_watch(trace: Trace, host: str, offset_ps: int = 0) -> History | None:
    """`offset_ps` is how far the host's events have been set back from its own clock."""
    if (stored := trace.properties.get((host, recorders.HISTORY), {}).get("stored")) is None:
        return None
    # With no events, or with some on another clock, there is nothing to line it up with.
    zero_ps = 1000 * stored.epoch_ns - trace.origin_ps - offset_ps
    zero_ps *= bool(len(trace)) and abs(zero_ps) < 2**62
    number, *times_ns, rss_bytes = stored.rows.values()
    start_ps, duration_ps, gc_ps, core_wait_ps, gil_wait_ps = (1000 * each for each in times_ns)
    start_ps += zero_ps
    traced_ps = _intervals(stored.traced, zero_ps).within(start_ps, start_ps + duration_ps)
    # A step that the trace ends in is not in it, but a slice of time is as much as it can be.
    is_traced = 2 * traced_ps > duration_ps if stored.facts.is_by_time else traced_ps >= duration_ps
    rss = np.where(rss_bytes > 0, rss_bytes, np.nan)
    pauses_ps = gc_ps, core_wait_ps, gil_wait_ps
    return History(number, start_ps, duration_ps, is_traced, *pauses_ps, rss, stored, zero_ps)


def of_steps(steps: HostSteps) -> History | None:
    if steps.is_whole_run:
        return None
    count = len(steps.start_ps)
    none_ps, unknown = np.zeros(count, np.int64), np.full(count, np.nan)
    times_ps = steps.start_ps, steps.duration_ps
    return History(
        steps.marks.number, *times_ps, np.ones(count, bool), none_ps, none_ps, none_ps, unknown
    )


def frame(histories: dict[str, History]) -> pd.DataFrame:
    """By the names of their hosts."""
    own = list(histories.values())
    host = np.repeat(np.arange(len(own)), ints([len(each) for each in own]))
    is_watched = np.array([each.is_watched for each in own], bool)[host]

    def column(name: str, dtype: type = np.int64) -> Array:
        return joined([getattr(each, name) for each in own], dtype)

    pauses = {
        f"{name}_us": np.where(is_watched, us(column(f"{name}_ps")), np.nan)
        for name in ("gc", "core_wait", "gil_wait")
    }
    return pd.DataFrame(
        {
            "host": pd.Series(np.array(list(histories), object)[host], dtype=str),
            "step": column("number"),
            "start_us": us(column("start_ps")),
            "duration_us": us(column("duration_ps")),
            "traced": column("is_traced", bool),
            **pauses,
            "rss_bytes": column("rss_bytes", np.float64),
        }
    )
