"""Getting a turn on a thread that is not the main one, by tracing its next lines."""

from __future__ import annotations

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable

from ..watch.tools import MONITORING, claim_tool

_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_TraceFunction = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)


class OtherThread:
    """Make it on that thread. Before Python 3.12, a debugger or coverage there rules it out."""

    def __init__(self) -> None:
        self._thread, self._is_free = threading.get_ident(), sys.gettrace() is None
        # A thread's state is freed as it ends, just after its local variables are.
        self._own = threading.local()
        self._own.state = ctypes.c_void_p(_thread_state())
        self._state = weakref.ref(self._own.state)
        self._callback, self._tool = _TraceFunction(self._on_line), -1
        self._function: Callable[[], object] = lambda: None

    def ask(self, function: Callable[[], object]) -> None:
        """Have it called at each line of that thread's, for as long as it answers True."""
        self._function = function
        if not MONITORING:
            self._trace(self._callback)
        elif self._tool < 0 and (tool := claim_tool()) >= 0:
            self._tool = tool
            MONITORING.register_callback(tool, MONITORING.events.LINE, self._on_line)
            MONITORING.set_events(tool, MONITORING.events.LINE)

    def _trace(self, callback: object) -> None:
        if self._is_free and (state := self._state()):
            ctypes.pythonapi._PyEval_SetTrace(state, callback, ctypes.py_object(self))

    def _on_line(self, *_: object) -> int:
        if threading.get_ident() == self._thread and not self._function():
            if MONITORING:
                MONITORING.set_events(self._tool, 0)
                MONITORING.register_callback(self._tool, MONITORING.events.LINE, None)
                MONITORING.free_tool_id(self._tool)
                self._tool = -1
            else:
                sys.settrace(None)
        return 0
