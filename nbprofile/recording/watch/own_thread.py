"""Threads of ours that the job does not notice."""

from __future__ import annotations

import _thread
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ..boundary import Boundary
from .tools import MONITORING, claim_tool

_PATIENCE_S = 1
_started: list[OwnThread] = []
idents: set[int] = set()
"""Of those that are running."""


class OwnThread:
    """It is not among those that `threading` lists, and it is absent while the process forks.

    From Python 3.12 on, a process is warned if it forks with more than one thread.
    """

    def __init__(
        self,
        boundary: Boundary,
        task: str,
        run: Callable[[threading.Event], object],
        leave_in_child: Callable[[], object] = lambda: None,
    ) -> None:
        """`run` is to return once its event is set. It is called anew after each fork."""
        self._run, self._leave = boundary.guarded(task, run), boundary.guarded(task, leave_in_child)
        self._resume = boundary.guarded(task, self._begin)
        self._is_over, self._has_ended, self._native_id = threading.Event(), threading.Event(), 0
        self._is_over.set()

    def start(self) -> None:
        _started.append(self)
        self._begin()

    def stop(self) -> None:
        """It is not waited for."""
        if self in _started:
            _started.remove(self)
        self._is_over.set()

    def _begin(self) -> None:
        if self._is_over.is_set():
            self._is_over, self._has_ended = threading.Event(), threading.Event()
            _thread.start_new_thread(self._main, (self._is_over, self._has_ended))

    def _main(self, is_over: threading.Event, has_ended: threading.Event) -> None:
        self._native_id = threading.get_native_id()
        idents.add(threading.get_ident())
        try:
            self._run(is_over)
        finally:
            idents.discard(threading.get_ident())
            has_ended.set()

    def _suspend(self) -> None:
        """Until it has ended, as the system sees it."""
        self._is_over.set()
        if self._native_id != threading.get_native_id() and self._has_ended.wait(_PATIENCE_S):
            for _ in range(100):
                if os.path.exists(f"/proc/self/task/{self._native_id}"):
                    time.sleep(1e-4)


def leave_tracer() -> bool:
    """A framework's tracer of Python's calls takes in every thread that there is when it starts.

    Before Python 3.12, this fails while another thread is setting its own.
    """
    with suppress(RuntimeError):
        sys.setprofile(None)
        return True
    return False


def _before_fork() -> None:
    for each in list(_started):
        each._suspend()


def _after_fork() -> None:
    """Threads may be counted after this hook, so it waits for the caller's next instruction."""
    caller = sys._getframe().f_back
    tool = claim_tool() if _started and caller else -1

    def resume(code: object = None, *_: object) -> None:
        if code:
            MONITORING.set_local_events(tool, code, 0)
            MONITORING.register_callback(tool, MONITORING.events.INSTRUCTION, None)
            MONITORING.free_tool_id(tool)
        for each in list(_started):
            each._resume()

    if caller and tool >= 0:
        MONITORING.register_callback(tool, MONITORING.events.INSTRUCTION, resume)
        MONITORING.set_local_events(tool, caller.f_code, MONITORING.events.INSTRUCTION)
    else:
        resume()


def _in_child() -> None:
    """The threads are gone, and may have held their events' locks."""
    idents.clear()
    while _started:
        each = _started.pop()
        each._is_over = threading.Event()
        each._leave()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
    if sys.version_info >= (3, 12):
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork)
