"""Getting at the frames of threads that are running."""

from __future__ import annotations

import dis
import gc
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, compress
from operator import attrgetter, methodcaller
from types import FrameType
from typing import Any

from ..scheduling import has_clocks, own_usage, slept_again
from .stacks import Places, Walk

_RESUME = dis.opmap.get("RESUME")
_JUMPS_BACK = {code for name, code in dis.opmap.items() if "BACKWARD" in name or "ABSOLUTE" in name}
# A wait that is too short to sleep in keeps the core, and takes far longer than waking does.
_SPUN_NS = 150_000
_CALL = methodcaller("__call__")
_CALLER, _PLACE = attrgetter("f_back"), attrgetter("f_back", "f_lasti")


class Snapshot:
    """Where every thread is at one moment. It keeps their locals alive until it is closed."""

    def __init__(
        self, after_s: float | None = None, on_waking: Callable[[], object] = tuple
    ) -> None:
        """It is one compiled call, so that no other thread can move on in the middle of it.

        That includes the sleep, if there is one, since a loop soon takes the GIL back.
        Before Python 3.12, making the object for a frame can also set off a collection, which may
        deadlock or crash the interpreter. So the collector is off for that call.
        """
        self.innermost: dict[int, FrameType] = {}
        self.places: Places = {}
        self.clocks: dict[int, int] = {}
        self.cpu_ns: dict[int, int] = {}
        frames: list[FrameType | None] = []
        was_enabled: list[object] = []
        usage = [own_usage, time.thread_time_ns]
        waiting = [*usage, partial(time.sleep, after_s or 0), on_waking, *usage]
        waiting *= after_s is not None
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
            calls.append(self._by_thread(self.clocks, time.pthread_getcpuclockid, self.innermost))
            calls.append(self._by_thread(self.cpu_ns, time.clock_gettime_ns, self.clocks.values()))
        restoring = partial(any, map(_CALL, compress([gc.enable], was_enabled)))
        if sys.version_info < (3, 12):
            noting = partial(was_enabled.extend, map(_CALL, [gc.isenabled]))
            calls = [noting, gc.disable, *calls, restoring]
        try:
            results: list[Any] = list(map(_CALL, [*waiting, time.perf_counter_ns, *calls]))
        except Exception:
            restoring()
            raise
        self.at_ns: int = results[len(waiting)]
        self.may_have_waited = (
            not waiting or slept_again(results[0], results[4]) or results[5] - results[1] > _SPUN_NS
        )
        """For the GIL, as against only waking late."""
        # It holds this frame, which would then keep all the others.
        frames.clear()

    def _by_thread(
        self, found: dict[int, int], read: Callable[[int], int], given: Iterable[int]
    ) -> Callable[[], object]:
        """Nothing is looked at until the result is called."""
        idents, values = (chain.from_iterable([each]) for each in (self.innermost, given))
        return partial(found.update, zip(idents, map(read, values), strict=True))

    def close(self) -> None:
        self.innermost.clear()
        self.places.clear()


def has_just_begun(walk: Walk) -> bool:
    return walk[1] < 0 or walk[0].co_code[walk[1]] == _RESUME


def was_interrupted(walk: Walk) -> bool:
    """Whether it is where no thread lets go of the GIL unless it is made to."""
    return has_just_begun(walk) or walk[0].co_code[walk[1]] in _JUMPS_BACK
