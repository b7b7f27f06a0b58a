"""A thread that does something again and again, for as long as the block runs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import monotonic

from ..boundary import Boundary
from .own_thread import OwnThread, leave_tracer


class Repeater:
    """`action` returns the seconds until its next turn. If it fails, it gets no other."""

    def __init__(self, boundary: Boundary, task: str, action: Callable[[], float]) -> None:
        self._action, self._thread = action, OwnThread(boundary, task, self._run)
        self._running, self._due_s = threading.Lock(), 0.0

    def start(self, delay_s: float) -> None:
        self._due_s = monotonic() + delay_s
        self._thread.start()

    def _run(self, is_over: threading.Event) -> None:
        while not is_over.wait(max(self._due_s - monotonic(), 0)):
            leave_tracer()
            with self._running:
                if not is_over.is_set():
                    delay_s = self._action()
                    self._due_s = monotonic() + delay_s

    def stop(self, *, wait: bool = True) -> None:
        """To `wait` is to let the turn that is under way end."""
        self._thread.stop()
        if wait:
            with self._running:
                pass
