"""Getting a turn on the loop's thread, where the loop counts no steps."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from time import perf_counter_ns

_PATIENCE_NS = 30_000_000
_add_pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)(
    ("Py_AddPendingCall", ctypes.pythonapi)
)
_IS_TRUE = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p)


class _MainThreadCall:
    """Python makes it between two instructions of the main thread, as it runs a signal's handler.

    It is asked for as this object's truth value. A callback of ctypes would swallow an exception
    that is the job's, such as a KeyboardInterrupt.
    """

    def __init__(self) -> None:
        self.function: Callable[[], object] | None = None
        self._deadline_ns = 0

    def queue(self, function: Callable[[], object]) -> None:
        self.function = function
        if _add_pending_call(_IS_TRUE, self):
            self.function = None

    def __bool__(self) -> bool:
        function, self.function = self.function, None
        if function and function():
            self._deadline_ns = self._deadline_ns or perf_counter_ns() + _PATIENCE_NS
            # The first chance is where the GIL was let go, which may be the wrong place every time.
            if perf_counter_ns() < self._deadline_ns:
                self.queue(function)
                return False
        self._deadline_ns = 0
        return False


# Python keeps no reference to it, so it has to live for ever.
_call = _MainThreadCall()


def ask(thread: int, function: Callable[[], object]) -> bool:
    """Have it called soon on that thread, and again while it answers True. Only the main can be."""
    if thread != threading.main_thread().ident:
        return False
    if _call.function is None:
        _call.queue(function)
    return True


def _forget_in_child() -> None:
    _call.function = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)


def running_modules(thread: int) -> set[str]:
    """Those that have a frame on the thread's stack."""
    found, frame = set[str](), sys._current_frames().get(thread)
    while frame is not None:
        found.add(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    return found
