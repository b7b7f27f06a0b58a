"""Shutting the window when it holds `max_events`."""

from __future__ import annotations

from collections.abc import Callable
from threading import get_ident
from time import perf_counter_ns

from .. import signals
from ..adapters.base import EventCost, Job
from ..tracer import Tracer
from . import interrupts
from .meter import Meter
from .other_thread import OtherThread

# If a count finds less than this share of the limit, the profiler is started again.
_FULL_SHARE = 0.9
# A job takes most of its memory in its first steps, so the meter begins anew after them.
_WARMUP_STEPS = 2
# A step is let run to its end until the window holds this many times the limit.
_LONG_STEP = 2
# A loop that has given no chance by this many times the limit is not waited for.
_NO_CHANCE = 4
# After a count that was short, an event is taken to hold up to this many times as much.
_MOST_CORRECTION = 4
# Frames among which nothing may be done out of turn.
_DELICATE = (
    "importlib._bootstrap",
    "nbprofile.recording.step_window",
    "nbprofile.recording.recorder",
)


class EventLimit:
    """For one window. A meter tells when it may be full, and then the events are counted.

    That stops the profiler, which is done between two steps wherever there are any.
    """

    def __init__(
        self, job: Job, most: int, own_events: Callable[[], int], thread: OtherThread
    ) -> None:
        self._thread = thread
        self._job, self._window, self._most, self._own_events = job, job.window, most, own_events
        self._tracer: Tracer | None = None
        self._meter: Meter | None = None
        self._cost: EventCost | None = None
        self.counted = 0
        """The events that the profiler had when it was last stopped."""
        self._per_step = self._steps_counted = self._steps_unmetered = self._doubted = 0
        self._next_look = 0
        self._is_steady = self._has_asked = self.is_reached = False
        self._take_turn = job.boundary.guarded("end the trace", self._in_mid_step)

    def follow(self, tracer: Tracer) -> None:
        """Call it whenever the profiler may have started."""
        if tracer.is_running and self._meter is None:
            self._tracer, self._cost = tracer, self._cost or tracer.adapter.event_cost()
            self._meter, self._steps_unmetered = Meter(self._cost), 0
            self._is_steady, self._has_asked, self._doubted = False, False, 0

    def _running_meter(self) -> Meter | None:
        return self._meter if self._tracer and self._tracer.is_running else None

    def _estimate(self, is_fresh: bool = False) -> int:
        """Of the events in the window."""
        known, steps = self.counted + self._own_events(), self._window.step_count
        if not (meter := self._running_meter()):
            return known
        if is_fresh or meter.is_due:
            meter.read(self._most - known)
        steps -= self._steps_counted
        metered = meter.events * max(steps, 1) // max(steps - self._steps_unmetered, 1)
        return known + max(metered, self._per_step * steps)

    def between_steps(self) -> None:
        # A tracer of Python's calls would see this work too, so most steps do none.
        if (steps := self._window.step_count) < self._next_look:
            return
        if self._tracer and self._tracer.is_paused:
            self._window.proceed()
        meter, estimate = self._running_meter(), self._estimate()
        if steps <= _WARMUP_STEPS and meter and self._cost and not self._is_steady:
            if steps == _WARMUP_STEPS and not self._steps_counted:
                self._meter, self._steps_unmetered = Meter(self._cost), steps
        elif estimate < self._most:
            steps_left = steps * (self._most - estimate) // max(estimate, 1)
            self._next_look = steps + min(steps_left, steps) // 4
        elif self._estimate(is_fresh=True) >= self._most:
            self._count(is_loop_still=True)

    def tick(self) -> None:
        """On the watch's thread."""
        window, tracer, meter = self._window, self._tracer, self._running_meter()
        if tracer and tracer.is_paused:
            self._ask_for_turn()
            return
        if (estimate := self._estimate()) < self._most:
            return
        if meter and not self._is_steady and 2 * meter.events > estimate:
            if meter.events <= self._doubted:
                return
            self._is_steady = meter.is_growing_steadily()
            self._doubted = meter.events * 3 // 2
            if not self._is_steady:
                return
        self._next_look = 0
        if window.step_count and estimate < _LONG_STEP * self._most:
            return
        if estimate >= _NO_CHANCE * self._most and self._has_asked and not self._needs_loop():
            self._take_turn(is_forced=True)
        else:
            self._ask_for_turn()

    def _ask_for_turn(self) -> None:
        self._has_asked = True
        if interrupts.ask(self._window.thread, self._take_turn):
            return
        if self._needs_loop():
            self._thread.ask(self._take_turn)
        else:
            self._take_turn()

    def _needs_loop(self) -> bool:
        """Some profilers can be stopped only by the thread that started them."""
        return bool(self._tracer and self._tracer.adapter.obstacle())

    def _may_interrupt(self) -> bool:
        modules = interrupts.running_modules(self._window.thread)
        is_free = not any(each in modules for each in _DELICATE)
        return is_free and (not self._tracer or self._tracer.adapter.may_interrupt(modules))

    def _in_mid_step(self, is_forced: bool = False) -> bool:
        """Returns whether the loop is at a place where it has to be put off."""
        window = self._window
        # The loop may be waiting for the watch's thread, so that must not wait for the loop.
        if not (is_forced or self._may_interrupt()) or not window.lock.acquire(blocking=False):
            return window.is_open
        try:
            if not window.is_open or self.is_reached:
                return False
            if self._tracer and self._tracer.is_paused:
                window.proceed()
            elif self._estimate(is_fresh=True) >= self._most:
                self._count(is_loop_still=get_ident() == window.thread)
        finally:
            window.lock.release()
        return False

    def _count(self, is_loop_still: bool) -> None:
        """Shut the window if it is full, and otherwise go on with what the count has shown."""
        window, tracer, now_ns = self._window, self._tracer, perf_counter_ns()
        with signals.held():
            if tracer and (meter := self._running_meter()):
                if (events := tracer.pause(may_wait=is_loop_still)) is None:
                    return
                self._learn(meter, events)
                if tracer.is_paused and self._estimate() < _FULL_SHARE * self._most:
                    if is_loop_still:
                        window.proceed()
                    return
            self.is_reached = True
            window.shut(now_ns)

    def _learn(self, meter: Meter, events: int) -> None:
        assert self._cost is not None
        steps = self._window.step_count - self._steps_counted
        held_bytes = self._cost.held_bytes
        # Without steps, what misled the meter was most likely the job's set-up, which is over.
        most_bytes = _MOST_CORRECTION * held_bytes if steps else self._cost.most_bytes
        held_bytes = max(min(meter.grown_bytes // max(events, 1), most_bytes), held_bytes)
        self._cost, self._meter = self._cost._replace(held_bytes=held_bytes), None
        self._per_step = events // steps if steps > _WARMUP_STEPS else 0
        self.counted, self._next_look = self.counted + events, 0
        self._steps_counted += steps
