"""Getting a turn on the loop's thread, where the loop counts no steps."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from time import sleep

from ..watch.lines.frames import Snapshot

_TRIES, _PAUSE_S = 30, 0.001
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
        self.is_put_off = False

    def __bool__(self) -> bool:
        function, self.function = self.function, None
        self.is_put_off = bool(function and function())
        return False


# Python keeps no reference to it, so it has to live for ever.
_call = _MainThreadCall()


def ask(thread: int, function: Callable[[], object]) -> bool:
    """Have it called soon on that thread, if it is the main one. To answer True puts it off.

    A chance comes where the thread lets go of the GIL, and most of those may be the wrong place.
    """
    if thread != threading.main_thread().ident:
        return False
    for _ in range(_TRIES):
        # Under a debugger or any other tracer, Python 3.11 hangs if one is added while one runs.
        if _call.function is not None or __name__ in running_modules(thread):
            break
        _call.function, _call.is_put_off = function, False
        if _add_pending_call(_IS_TRUE, _call):
            _call.function = None
        sleep(_PAUSE_S)
        if not _call.is_put_off:
            break
    return True


def _forget_in_child() -> None:
    _call.function = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)


def running_modules(thread: int) -> set[str]:
    """Those that have a frame on the thread's stack."""
    found, snapshot = set[str](), Snapshot()
    frame = snapshot.innermost.get(thread)
    while frame is not None:
        found.add(str(frame.f_globals.get("__name__")))
        frame = snapshot.places[frame][0]
    snapshot.close()
    return found
