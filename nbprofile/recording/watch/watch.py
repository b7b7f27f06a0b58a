"""The watch of one block: it takes what the sampler and the loop note, and keeps the history."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import perf_counter_ns
from typing import NamedTuple

import numpy as np
import psutil

from ...trace.arrays import Array, ints, joined
from ..boundary import Boundary
from ..output.own_events import Clock
from ..step_window import StepWindow
from .history import HistoryLog
from .lines.stacks import Entry
from .lines.stretches import Stretches
from .pauses import KINDS, Pauses
from .sampler import COARSE_S, FINE_S, Sampler

_TICK_S, _UNTRACED_TICK_S = 0.1, 0.25
# Samples and pauses are noted a little after their time.
_LAG_NS = 60_000_000


class Watched(NamedTuple):
    """What the watch saw of a window."""

    lines: Stretches = Stretches.joined([])
    """Of all threads. The rest is of the loop's."""
    pauses: Pauses = Pauses.joined([])
    moments_ns: Array = ints()
    """When samples were taken: at least the first of each line."""
    spacing_ns: int = 0

    def within(self, times_ns: range) -> Watched:
        edges_ns = times_ns.start, times_ns.stop
        return self._replace(
            lines=self.lines.within(*edges_ns), pauses=self.pauses.within(*edges_ns)
        )


class Watch:
    def __init__(self, window: StepWindow, boundary: Boundary) -> None:
        self._window, self._boundary = window, boundary
        self.clock, self.thread = Clock(), threading.get_native_id()
        self.sampler = Sampler(boundary, self._tick)
        self.history = HistoryLog(self.clock.began_ns, self._same_named)
        self.lock = threading.RLock()
        """For whoever reads the history while the job runs."""
        self.on_tick: Callable[[], object] = lambda: None
        self.window_stretches = 0
        self._of_window: list[Stretches] | None = None
        self._by_name: dict[tuple[Entry, ...], int] = {}
        self._pauses: list[Pauses] = []
        self._moments_ns: list[Array] = []
        window.on_step = self.sampler.end_step
        self._is_on = False
        self.sampler.interval_s = COARSE_S

    def start(self) -> None:
        """On the loop's thread, from within the `__enter__` of the block."""
        self._process, self._is_on = psutil.Process(), True
        self.history = HistoryLog(self._window.began_ns or perf_counter_ns(), self._same_named)
        with self._boundary.guard("sample the job's lines"):
            self.sampler.start()

    def stop(self) -> None:
        """The history then lacks only the steps that have yet to be ended."""
        self.sampler.stop()

    def forget(self) -> None:
        """Once the history has been written, since reading the run needs the room."""
        self.history = HistoryLog(self.clock.began_ns, self._same_named)

    def leave_in_child(self) -> None:
        self.sampler.leave_in_child()

    def begin_window(self) -> None:
        with self.lock:
            self._of_window, self._pauses, self.window_stretches = [], [], 0
            self.sampler.interval_s, self.sampler.tick_s = FINE_S, _TICK_S
            self.sampler.take_spacing_s()

    def end_window(self) -> Watched:
        """Since about when it began."""
        with self.lock:
            self._take_lines()
            kept, self._of_window, self.window_stretches = self._of_window or [], None, 0
            pauses, moments_ns = self._pauses, self._moments_ns
            self._pauses, self._moments_ns = [], []
            spacing_s = self.sampler.take_spacing_s()
            self.sampler.interval_s, self.sampler.tick_s = COARSE_S, _UNTRACED_TICK_S
        return Watched(
            Stretches.joined(kept),
            Pauses.joined(pauses),
            joined(moments_ns),
            round(1e9 * spacing_s),
        )

    def _tick(self) -> None:
        self.update(perf_counter_ns() - _LAG_NS)
        self.on_tick()

    def update(self, until_ns: int, is_last: bool = False) -> None:
        """Bring the history up to that moment."""
        if not self._is_on:
            return
        with self.lock:
            history, ended = self.history, self._window.ended
            history.rss_bytes = self._process.memory_info().rss
            # In this order, no step can end unseen in between.
            began_ns = self._window.began_ns
            self._take_lines()
            while ended and ended[0][2] <= until_ns:
                history.add_step(*ended.popleft())
            began_ns = ended[0][1] if ended else began_ns
            if began_ns is not None and began_ns < until_ns:
                history.begin_step(began_ns)
            history.pass_time(until_ns, is_last)

    def _take_lines(self) -> None:
        taken, moments_ns = self.sampler.take(), self.sampler.moments_ns
        own = taken.thread == self.thread
        columns = (each[own].tolist() for each in (taken.start_ns, taken.end_ns, taken.stack))
        self.history.add_lines(zip(*columns, strict=True))
        if self._of_window is not None and len(taken.stack):
            self._of_window.append(taken)
            # The first in each stretch, since their number has to be bounded too.
            first = np.unique(moments_ns.searchsorted(taken.start_ns[own]))
            self._moments_ns.append(moments_ns[first[first < len(moments_ns)]])
            self.window_stretches += len(taken.stack)
        pauses = self.sampler.take_pauses()
        for kind, start_ns, end_ns in zip(*(each.tolist() for each in pauses[:3]), strict=True):
            self.history.note_pause(KINDS[kind], start_ns, end_ns)
        if self._of_window is not None and len(pauses.kind):
            self._pauses.append(pauses)
            self.window_stretches += len(pauses.kind)

    def _same_named(self, stack: int) -> int:
        return self._by_name.setdefault(self.sampler.stacks.named(stack), stack)
