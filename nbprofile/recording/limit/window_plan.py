"""When a window that has no number of steps ends, and when another is opened."""

from __future__ import annotations

from collections.abc import Callable

from ...frameworks.recorders import CUT_NOTICE
from ...units import counted
from ..adapters.base import Job
from ..step_window import Bounds
from ..tracer import Tracer
from .event_limit import EventLimit
from .slowdown import Slowdown

# A window for slow steps has this many, unless they pass this share of the limit.
_SLOW_STEPS, _SLOW_SHARE = 5, 0.1


class WindowPlan:
    def __init__(
        self,
        job: Job,
        bounds: Bounds,
        own_events: Callable[[], int],
        may_reopen: Callable[[], bool],
    ) -> None:
        self._job, self._own_events, self._may_reopen = job, own_events, may_reopen
        self._most = bounds.max_events if bounds.steps is None else None
        self._limit = EventLimit(job, self._most, own_events) if self._most else None
        self._slowdown = Slowdown()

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
        elif self._slowdown.is_shown_by(window.last_took_ns) and self._may_reopen():
            most = max(int(_SLOW_SHARE * self._most), 1)
            self._limit = EventLimit(self._job, most, self._own_events)
            window.open(window.number + _SLOW_STEPS)

    def note_end(self) -> bool:
        """Of the first window. Returns whether it was the limit that ended it."""
        if not (self._limit and self._limit.is_reached):
            return False
        steps = self._job.window.step_count
        after = f", after {counted(steps, 'step')}" if steps else ""
        self._job.boundary.notices.add(
            CUT_NOTICE,
            1,
            f"The trace ended at max_events={self._most:,}{after}. The history, with its lines, "
            "covers the whole block. To trace more, raise max_events, or choose the steps with "
            "skip and steps.",
        )
        return True
