"""Getting at the frames of threads that are running."""

from __future__ import annotations

import dis
import gc
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from operator import attrgetter, methodcaller
from types import FrameType

from ..scheduling import has_clocks
from .stacks import Places, Walk

_RESUME = dis.opmap.get("RESUME")
_JUMPS_BACK = {code for name, code in dis.opmap.items() if "BACKWARD" in name or "ABSOLUTE" in name}
_CALL = methodcaller("__call__")
_CALLER, _PLACE = attrgetter("f_back"), attrgetter("f_back", "f_lasti")


class Snapshot:
    """Where every thread is at one moment. It keeps their locals alive until it is closed."""

    def __init__(self) -> None:
        """It is one compiled call, so that no other thread can move on in the middle of it.

        Before Python 3.12, making the object for a frame can also set off a collection, which may
        deadlock or crash the interpreter. So the collector is off for that call.
        """
        self.innermost: dict[int, FrameType] = {}
        self.places: Places = {}
        self.clocks: dict[int, int] = {}
        frames: list[FrameType | None] = []
        calls: list[Callable[[], object]] = [
            partial(any, map(self.innermost.update, map(_CALL, [sys._current_frames]))),
            partial(frames.extend, self.innermost.values()),
            partial(frames.extend, map(_CALLER, filter(None, frames))),
            partial(
                self.places.update,
                zip(filter(None, frames), map(_PLACE, filter(None, frames)), strict=False),
            ),
        ]
        if has_clocks():
            # Asking for the clock of a thread that has ended would crash.
            idents = (chain.from_iterable([self.innermost]) for _ in range(2))
            clocks = zip(next(idents), map(time.pthread_getcpuclockid, next(idents)), strict=True)
            calls.append(partial(self.clocks.update, clocks))
        if is_risky := sys.version_info < (3, 12) and gc.isenabled():
            calls = [gc.isenabled, gc.disable, *calls, gc.enable]
        try:
            was_enabled, *_ = map(_CALL, calls)
        except Exception:
            if is_risky:
                gc.enable()
            raise
        if is_risky and not was_enabled:
            gc.disable()
        # It holds this frame, which would then keep all the others.
        frames.clear()

    def close(self) -> None:
        self.innermost.clear()
        self.places.clear()


def has_just_begun(walk: Walk) -> bool:
    return walk[1] < 0 or walk[0].co_code[walk[1]] == _RESUME


def was_interrupted(walk: Walk) -> bool:
    """Whether it is where no thread lets go of the GIL unless it is made to."""
    return has_just_begun(walk) or walk[0].co_code[walk[1]] in _JUMPS_BACK
