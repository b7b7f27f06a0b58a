"""A thread that does something again and again, for as long as the block runs."""

from __future__ import annotations

import _thread
import sys
import threading
from collections.abc import Callable

from ..boundary import Boundary


class Repeater:
    """`action` returns the seconds until its next turn. If it fails, it gets no other."""

    def __init__(self, boundary: Boundary, task: str, action: Callable[[], float]) -> None:
        self._boundary, self._task, self._action = boundary, task, action
        self._stopped, self._running = threading.Event(), threading.Lock()

    def start(self, delay_s: float) -> None:
        # A job that counts or joins its threads does not see one that is started this way.
        _thread.start_new_thread(self._run, (delay_s,))

    def _run(self, delay_s: float) -> None:
        with self._boundary.guard(self._task):
            while not self._stopped.wait(delay_s):
                # A framework's tracer of Python's calls takes in every thread that it finds.
                sys.setprofile(None)
                with self._running:
                    if not self._stopped.is_set():
                        delay_s = self._action()

    def stop(self, *, wait: bool = True) -> None:
        """To `wait` is to let the turn that is under way end."""
        self._stopped.set()
        if wait:
            with self._running:
                pass
