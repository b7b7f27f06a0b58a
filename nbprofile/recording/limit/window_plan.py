"""When a window that has no number of steps ends, and when another is opened."""

from __future__ import annotations

from collections.abc import Callable

from ...frameworks.recorders import CUT_NOTICE
from ...units import counted
from ..adapters.base import Job
from ..step_window import Bounds
from ..tracer import Tracer
from .event_limit import EventLimit
from .other_thread import OtherThread
from .slowdown import Slowdown, is_round

# A window for slow steps has this many, unless they pass this share of the limit.
_SLOW_STEPS, _SLOW_SHARE = 5, 0.1
# It has room for this many steps and events in any case.
_LEAST_STEPS, _LEAST_EVENTS = 1.5, 2000
# Where the job's set-up filled the trace, its steps get this share of the limit, from this one on.
_AFTER_SETUP_SHARE, _FIRST_STEADY_STEP = 0.5, 2


class WindowPlan:
    def __init__(
        self,
        job: Job,
        bounds: Bounds,
        own_events: Callable[[], int],
        may_reopen: Callable[[], bool],
        has_peers: Callable[[], bool],
    ) -> None:
        self._job, self._own_events, self._may_reopen = job, own_events, may_reopen
        self._has_peers = has_peers
        self._most = bounds.max_events if bounds.steps is None else None
        self._thread = OtherThread()
        self._limit = EventLimit(job, self._most, own_events, self._thread) if self._most else None
        self._slowdown, self._lacks_steps = Slowdown(), False
        self._per_step = 0

    def follow(self, tracer: Tracer | None) -> None:
        if self._limit and tracer:
            self._limit.follow(tracer)

    def tick(self) -> None:
        if (limit := self._limit) and self._job.window.is_open:
            limit.tick()

    def between_steps(self) -> None:
        window = self._job.window
        if not (self._limit and self._most):
            return
        if window.is_open:
            self._limit.between_steps()
        elif self._lacks_steps:
            if window.number >= _FIRST_STEADY_STEP and self._may_reopen():
                self._lacks_steps = False
                self._reopen(_AFTER_SETUP_SHARE * self._most, None)
        elif self._has_turned_slow() and self._may_reopen():
            most = max(_SLOW_SHARE * self._most, _LEAST_STEPS * self._per_step, _LEAST_EVENTS)
            self._reopen(most, window.number + _SLOW_STEPS)

    def _has_turned_slow(self) -> bool:
        window = self._job.window
        may_judge = not self._has_peers() or is_round(window.number)
        return self._slowdown.is_shown_by(window.last_took_ns, may_judge)

    def _reopen(self, most: float, stop: int | None) -> None:
        self._limit = EventLimit(self._job, max(int(most), 1), self._own_events, self._thread)
        self._job.window.open(stop)

    def note_end(self) -> bool:
        """Of the first window. Returns whether it was the limit that ended it."""
        if not (self._limit and self._limit.is_reached):
            return False
        steps = self._job.window.step_count
        self._per_step = self._limit.counted // steps if steps >= _FIRST_STEADY_STEP else 0
        self._lacks_steps = steps < _FIRST_STEADY_STEP
        after = f", after {counted(steps, 'step')}" if steps else ""
        self._job.boundary.notices.add(
            CUT_NOTICE,
            1,
            f"The trace ended at max_events={self._most:,}{after}. The history, with its lines, "
            "covers the whole block. To trace more, raise max_events, or choose the steps with "
            "skip and steps.",
        )
        return True
