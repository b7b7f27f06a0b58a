"""Every change of line on the loop's thread, for a step now and then.

A line launches its kernels in microseconds, which samples cannot see.
"""

from __future__ import annotations

import sys
from array import array
from threading import get_ident
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any

from ...boundary import Boundary
from ..tools import MONITORING, claim_tool
from .stacks import EMPTY, Key, Stacks
from .user_files import USER

# What each callback costs, roughly: for a library's call or line, for one of the user's lines, and
# for the first line of a call.
_PASS_NS, _LINE_NS, _ENTER_NS = 1500, 2000, 3000
_CHEAP_SHARE = 0.01


class Burst:
    """Runs on the thread that starts it, until it is stopped or has spent its budget."""

    def __init__(self, stacks: Stacks, boundary: Boundary, budget_ns: int) -> None:
        self.changes = array("q")
        """A time and the stack from then on, for each."""
        self.is_on = False
        self._stacks, self._owners, self._boundary = stacks, stacks.files.owners, boundary
        self._owner = boundary.guarded("follow the job's lines", stacks.owner)
        self._thread, self._left_ns, self._tool = get_ident(), budget_ns, -1
        self._budget_ns, self._began_ns = budget_ns, perf_counter_ns()
        # By a frame's id: the key of what is outside it, and the stack to which it returns.
        self._frames: dict[int, tuple[Key, int]] = {}

    @property
    def is_cheap(self) -> bool:
        """Where lines are few and long, it may as well go on until its budget is spent."""
        spent_ns = self._budget_ns - self._left_ns
        return spent_ns < _CHEAP_SHARE * (perf_counter_ns() - self._began_ns)

    def start(self) -> None:
        """Not beside a debugger or coverage, unless Python lets several tools listen.

        Nor on Python 3.10, where each call of a trace function overwrites the frame's locals.
        """
        if MONITORING:
            self._tool = claim_tool()
            if self._tool >= 0:
                self.is_on = True
                self._listen()
        elif sys.version_info >= (3, 11) and sys.gettrace() is None:
            self.is_on = True
            for frame in self._stacks.users_frames(sys._getframe()):
                frame.f_trace = self._on_event
            sys.settrace(self._on_call)

    def stop(self) -> None:
        """From another thread, a trace function is left to remove itself."""
        if self.is_on:
            self.is_on = False
            self.changes.extend((perf_counter_ns(), EMPTY))
            if MONITORING:
                self._listen()
                MONITORING.free_tool_id(self._tool)
        if not MONITORING and sys.gettrace() == self._on_call:
            sys.settrace(None)
            for frame in self._stacks.users_frames(sys._getframe()):
                if frame.f_trace == self._on_event:
                    frame.f_trace = None

    def _listen(self) -> None:
        """Or stop listening."""
        events = MONITORING.events
        callbacks: dict[int, object] = {
            events.LINE: self._on_line,
            events.PY_UNWIND: self._on_unwind,
        }
        callbacks |= dict.fromkeys([events.PY_START, events.PY_RESUME], self._on_start)
        callbacks |= dict.fromkeys([events.PY_RETURN, events.PY_YIELD], self._on_return)
        for event, callback in callbacks.items():
            MONITORING.register_callback(self._tool, event, callback if self.is_on else None)
        MONITORING.set_events(self._tool, sum(callbacks) * self.is_on)

    def _on_start(self, code: CodeType, _: int) -> object:
        """A function that is all on one line has no change of line to tell of it."""
        if any(line and line != code.co_firstlineno for *_, line in code.co_lines()):
            return MONITORING.DISABLE
        return self._on_any(sys._getframe(1), "line")

    def _on_line(self, *_: object) -> object:
        return self._on_any(sys._getframe(1), "line")

    def _on_return(self, *_: object) -> object:
        return self._on_any(sys._getframe(1), "return")

    def _on_any(self, frame: FrameType, event: str) -> object:
        """Every thread's events come, but a library's only once for each place."""
        if (owner := self._owners.get(frame.f_code.co_filename)) is None:
            owner = self._owner(frame)
        if owner != USER:
            return MONITORING.DISABLE
        if get_ident() == self._thread:
            self._note(frame, event)
        else:
            self._pass()
        return None

    def _on_unwind(self, *_: object) -> None:
        if get_ident() == self._thread:
            self._note(sys._getframe(1), "return")

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        if self._owners.get(frame.f_code.co_filename, USER) == USER:
            return self._on_event
        self._pass()
        return None

    def _on_event(self, frame: FrameType, event: str, _: object) -> None:
        if event != "exception":
            self._note(frame, event)

    def _pass(self) -> None:
        self._left_ns -= _PASS_NS
        if self._left_ns <= 0 or not self.is_on:
            self.stop()

    def _note(self, frame: FrameType, event: str) -> None:
        # An error would come out of the job's own line. A guard would double the cost.
        try:
            now_ns, known = perf_counter_ns(), self._frames.get(id(frame))
            self._left_ns -= _LINE_NS
            if self._left_ns <= 0 or not self.is_on:
                self.stop()
            elif event == "return":
                if known:
                    self.changes.extend((now_ns, self._frames.pop(id(frame))[1]))
            elif known or (known := self._enter(frame)):
                self.changes.extend((now_ns, self._stacks.of_line(known[0], frame)))
        # The job is about to have this error itself, and no call of ours can be made.
        except RecursionError:
            self._left_ns = 0
        except Exception:
            with self._boundary.guard("follow the job's lines"):
                self.stop()
                raise

    def _enter(self, frame: FrameType) -> tuple[Key, int] | None:
        if self._stacks.owner(frame) != USER:
            if frame.f_trace == self._on_event:
                frame.f_trace = None
            return None
        self._left_ns -= _ENTER_NS
        caller, between = self._stacks.caller(frame)
        if caller and (known := self._frames.get(id(caller)) or self._enter(caller)):
            outside = (*known[0], id(caller.f_code), caller.f_lasti, *between)
            self._frames[id(frame)] = outside, self._stacks.of_line(known[0], caller)
        else:
            self._frames[id(frame)] = (), EMPTY
        return self._frames[id(frame)]
