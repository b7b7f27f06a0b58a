"""Getting at the frames of threads that are running."""

from __future__ import annotations

import dis
import gc
import sys
from functools import partial
from operator import attrgetter, methodcaller
from types import FrameType

from .stacks import Walk

_RESUME = dis.opmap.get("RESUME")
_CALL = methodcaller("__call__")


def current_frames() -> dict[int, FrameType]:
    """Before Python 3.12, making the object for a frame can set off a collection.

    That may deadlock, or let the frame's thread run on, and then the interpreter crashes. So all
    are made here with the collector off, in one compiled call that no other thread can interrupt.
    """
    if sys.version_info >= (3, 12) or not gc.isenabled():
        return sys._current_frames()
    frames: dict[int, FrameType] = {}
    made: list[FrameType | None] = []
    calls = (
        gc.isenabled,
        gc.disable,
        partial(any, map(frames.update, map(_CALL, [sys._current_frames]))),
        partial(made.extend, frames.values()),
        partial(made.extend, map(attrgetter("f_back"), filter(None, made))),
        gc.enable,
    )
    try:
        was_enabled, *_ = map(_CALL, calls)
        if not was_enabled:
            gc.disable()
    except Exception:
        gc.enable()
        raise
    # It holds this frame, which would then keep all the others.
    made.clear()
    return frames


def has_just_begun(walk: Walk) -> bool:
    return walk[1] < 0 or walk[0].co_code[walk[1]] == _RESUME
