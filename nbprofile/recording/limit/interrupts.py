"""Getting a turn on the loop's thread, where the loop counts no steps."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable


class _MainThreadCall:
    """Python makes it between two instructions of the main thread, as it runs a signal's handler.

    It is asked for as this object's truth value. A callback of ctypes would swallow an exception
    that is the job's, such as a KeyboardInterrupt.
    """

    def __init__(self) -> None:
        self.function: Callable[[], object] | None = None

    def __bool__(self) -> bool:
        function, self.function = self.function, None
        if function:
            function()
        return False


# Python keeps no reference to it, so it has to live for ever.
_call = _MainThreadCall()


def ask(thread: int, function: Callable[[], object]) -> bool:
    """Have it called soon on that thread, unless a call is waiting. Only the main one can be."""
    if thread != threading.main_thread().ident:
        return False
    if _call.function is None:
        signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object)
        add = signature(("Py_AddPendingCall", ctypes.pythonapi))
        _call.function = function
        if add(ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p), _call):
            _call.function = None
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
