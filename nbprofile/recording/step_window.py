"""Counting a job's steps, and telling when those that are to be recorded begin and end."""

from __future__ import annotations

import operator
import threading
from array import array
from collections import deque
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, Literal, NamedTuple

from ..errors import ProfileError
from ..trace.notices import Notices
from ..units import counted
from . import signals

# The first of these to speak counts the steps, until the user does so by hand.
Source = Literal["optimizer", "fit", "batches", "hand"]
MAX_EVENTS = 500_000
# A last step that takes less than this share of the one before only fetched a batch and broke off.
_STUB_SHARE = 0.05
_MOST_UNTAKEN = 2**20


class Step(NamedTuple):
    number: int
    start_ns: int
    end_ns: int
    unfinished: bool
    """The recording ended it. The loop may have left it with its batch fetched and unused."""

    def is_within(self, times_ns: range) -> bool:
        return self.start_ns in times_ns and self.end_ns in times_ns


def _whole(name: str, value: Any, least: int, unit: str = "steps") -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ProfileError(f"{name} is {value!r}. Give a whole number of {unit}, {least} or more.")
    return operator.index(value)


def event_count(text: str) -> int | None:
    """`max_events`, as an option gives it."""
    return None if text.lower() == "none" else int(text)


class Bounds(NamedTuple):
    skip: int = 0
    steps: int | None = None
    max_events: int | None = MAX_EVENTS
    """It holds only where there is no `steps`."""

    @classmethod
    def checked(cls, skip: object, steps: object, max_events: object) -> Bounds:
        return cls(
            _whole("skip", skip, 0),
            None if steps is None else _whole("steps", steps, 1),
            None if max_events is None else _whole("max_events", max_events, 1, "events"),
        )


class StepWindow:
    """It counts steps until the block ends. Once it has been shut, it can be opened again."""

    def __init__(
        self,
        bounds: Bounds,
        on_open: Callable[[], object],
        on_close: Callable[[], object],
        proceed: Callable[[], object],
    ) -> None:
        """`proceed` follows both. While it answers True, it is called again at every chance."""
        self.skip = bounds.skip
        self.is_asked_for = bool(bounds.skip or bounds.steps)
        self._stop = None if bounds.steps is None else bounds.skip + bounds.steps
        self._on_open, self._on_close = on_open, on_close
        self._proceed, self._is_waiting = proceed, False
        self.thread = threading.get_ident()
        """The loop's."""
        self.lock = threading.RLock()
        """Any thread may end a step by hand."""
        self.review: Callable[[], object] = lambda: None
        """Called between two steps, from when the window is reached. It may shut or reopen it."""
        self.on_step: Callable[[bool], object] = lambda _: None
        """Called as each begins, with whether it is in the window."""
        self.is_open = self.was_reached = self.has_passed = self.is_over = False
        self.shut_ns = 0
        self.ended = deque[tuple[int, int, int]](maxlen=_MOST_UNTAKEN)
        """The number, start and end of every step, for the watch to take."""
        self.number = 0
        """Of the step under way, which is also how many have ended."""
        self.source: Source | None = None
        # Flat: a number, a start and an end for each step.
        self._ended = array("q")
        self.began_ns: int | None = None
        """When the step under way did."""
        self.last_took_ns = 0
        # When the first step began, and when the last that has ended did.
        self._first_ns = self._last_ns = 0
        self._unfinished: int | None = None

    def start(self) -> None:
        self._enter(0)

    def proceed(self) -> None:
        with self.lock:
            self._is_waiting = False
            self._is_waiting = bool(self._proceed())

    def retry(self) -> None:
        if self._is_waiting:
            self.proceed()

    def restart_first_step(self) -> None:
        """What came before was the job's set-up."""
        if self.source is None:
            self.began_ns = perf_counter_ns()

    def end_step(self, source: Source, count: int = 1) -> None:
        """A step is over, and the next begins. With a `count` of 0, the last one ends only now."""
        with self.lock:
            self.retry()
            self._end_step(source, count)

    def _end_step(self, source: Source, count: int) -> None:
        if self.is_over:
            return
        if source != self.source:
            if self.source is not None and source != "hand":
                return
            had_counted, self.source = self.number > 0, source
            if had_counted:
                self._count_anew()
                count = 0
        now_ns = perf_counter_ns()
        if count:
            self._end(now_ns)
        elif self.number:
            self.ended.append((self.number - 1, self._last_ns, now_ns))
            if self._ended:
                self._ended[-1] = now_ns
        self._enter(self.number + count)

    def _count_anew(self) -> None:
        """All that another source took for steps was the first step."""
        self.number, self._last_ns = 1, self._first_ns
        del self._ended[3 if 0 in self._ended[:1] else 0 :]

    def begin_step(self) -> None:
        """The loop asks for a batch."""
        with self.lock:
            self.retry()
            self._begin_step()

    def _begin_step(self) -> None:
        if self.source is None:
            self.source, self.began_ns = "batches", None
        if self.source == "batches" and not self.is_over:
            if self.began_ns is not None:
                self._end(perf_counter_ns())
                self.number += 1
            self._enter(self.number)

    def cancel_step(self) -> None:
        """There was no batch left, so the step that had just begun is none."""
        if self.source == "batches":
            self.began_ns = None

    def _end(self, now_ns: int) -> None:
        if self.began_ns is None:
            return
        self._last_ns, self.last_took_ns = self.began_ns, now_ns - self.began_ns
        self._first_ns = self._first_ns or self.began_ns
        self.ended.append((self.number, self.began_ns, now_ns))
        if self.is_open and self.number >= self.skip:
            self._ended.extend((self.number, self.began_ns, now_ns))

    def _enter(self, number: int) -> None:
        self.number, self.began_ns = number, None
        if self._stop is not None and number >= self._stop:
            self.shut()
        elif self.was_reached:
            self.review()
        elif number >= self.skip and not self.has_passed:
            self.open(self._stop)
        self.on_step(self.is_open)
        self.began_ns = perf_counter_ns()

    def open(self, stop: int | None) -> None:
        """Until the step of that number begins."""
        self._stop, self._ended = stop, array("q")
        self.is_open = self.was_reached = True
        self._announce(self._on_open)

    def shut(self, at_ns: int | None = None) -> None:
        was_open, self.is_open, self.has_passed = self.is_open, False, True
        if was_open:
            self.shut_ns = at_ns or perf_counter_ns()
            self._announce(self._on_close)
        self._stop = None

    def close(self, now_ns: int) -> None:
        """The block has ended."""
        # After any other source's last step comes only what follows the loop.
        if self.source == "batches" and self.began_ns is not None and not self.is_over:
            is_stub = now_ns - self.began_ns < _STUB_SHARE * self.last_took_ns
            self._end(now_ns)
            if is_stub:
                self.ended.pop()
            self._unfinished = self.number
            self.number += 1
        self.is_over, self.began_ns = True, None
        if self.is_open:
            self.shut(now_ns)
        else:
            self.has_passed = True
            self.retry()

    def _announce(self, change: Callable[[], object]) -> None:
        with signals.held():
            change()
            self.proceed()

    def forget_steps(self) -> None:
        self._ended = array("q")

    @property
    def step_count(self) -> int:
        """Of those that have ended in the window."""
        return len(self._ended) // 3

    @property
    def steps(self) -> list[Step]:
        """Those that were recorded."""
        return [
            Step(number, start_ns, end_ns, number == self._unfinished)
            for number, start_ns, end_ns in zip(*[iter(self._ended)] * 3, strict=True)
        ]

    def note_shortfall(self, notices: Notices, has_failed: bool) -> None:
        if not self.is_asked_for:
            return
        seen = f"{counted(self.number, 'step was', 'steps were')} seen"
        if has_failed and not self.was_reached:
            notices.add(
                "window_not_reached",
                1,
                f"The job failed before the window, which begins with step {self.skip}: {seen}.",
            )
        elif has_failed and not self._ended:
            notices.add(
                "window_cut_short", 1, f"The job failed in the window's first step: {seen}."
            )
        elif not self._ended:
            advice = (
                "Skip fewer."
                if self.number
                else "Steps are counted by PyTorch's optimizers, Keras's fit(), "
                "nbprofile.batches() and recording.step(), on the thread that began the recording."
            )
            notices.add(
                "window_not_reached",
                1,
                f"The window was never reached: it begins with step {self.skip}, and {seen}. "
                + advice,
            )
        elif self._stop is not None and self.number < self._stop:
            notices.add(
                "window_cut_short",
                1,
                f"The job ended within the window, which runs to step {self._stop - 1}: {seen}.",
            )
