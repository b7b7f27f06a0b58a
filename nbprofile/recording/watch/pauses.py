"""The times for which the loop stood still, and Python's collections among them."""

from __future__ import annotations

import gc
import threading
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import attrgetter, itemgetter, mul
from time import perf_counter_ns
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ...frameworks.recorders import CORE_WAIT, GARBAGE_COLLECTION, GIL_WAIT
from ...trace.arrays import Array

KINDS = (GARBAGE_COLLECTION, CORE_WAIT, GIL_WAIT)
OF_COLLECTOR, FOR_CORE, FOR_GIL = range(3)
_OLDEST, _ROW = 2, 5


class Pauses(NamedTuple):
    """Those of one kind are in order, and never overlap."""

    kind: Array
    """A position in `KINDS`."""
    start_ns: Array
    end_ns: Array
    whose: Array
    """The generation that was collected, or the native id of the thread that had the GIL."""
    why: Array
    """Whether the collection was asked for, or that thread's stack."""

    @classmethod
    def of(cls, flat: array[int]) -> Pauses:
        return cls(*np.array(flat, np.int64).reshape(-1, len(cls._fields)).T)

    @classmethod
    def joined(cls, parts: list[Pauses]) -> Pauses:
        return cls(*map(np.concatenate, zip(cls.of(array("q")), *parts, strict=True)))

    def within(self, start_ns: int, end_ns: int) -> Pauses:
        first, last = np.maximum(self.start_ns, start_ns), np.minimum(self.end_ns, end_ns)
        return Pauses(*(each[first < last] for each in self._replace(start_ns=first, end_ns=last)))


class Collection(NamedTuple):
    thread: int
    took_ns: int
    is_explicit: bool


class Collections:
    """Its callbacks run no Python code.

    A function of ours would be where a Ctrl-C during a collection is raised, and Python ignores
    the errors of these callbacks. Debuggers, tracers and compilers would see its frames too.
    """

    def __init__(self) -> None:
        # For each start and each stop: which it is, when, the generation, the thread, and how many
        # new objects count towards an automatic collection.
        self._log = array("q")
        last = SimpleNamespace()

        def logging(phase: str) -> property:
            generations = map(itemgetter("generation"), map(attrgetter(phase), repeat(last)))
            counts = map(
                mul, map(itemgetter(0), iter(gc.get_count, None)), iter(gc.isenabled, None)
            )
            columns = iter(perf_counter_ns, None), generations, iter(threading.get_ident, None)
            rows = zip(repeat(phase == "stop"), *columns, counts, strict=False)
            return property(partial(next, map(self._log.extend, rows)))

        # Each is called with "start" or "stop", and a dictionary.
        phases = type("Phases", (), {phase: logging(phase) for phase in ("start", "stop")})
        self._callbacks = partial(setattr, last), partial(getattr, phases())

    def start(self) -> None:
        gc.callbacks.extend(self._callbacks)

    def stop(self) -> None:
        for callback in reversed(self._callbacks):
            with suppress(ValueError):
                gc.callbacks.remove(callback)

    def last_since(self, since_ns: int) -> Collection | None:
        rows = self._log[-2 * _ROW :]
        if len(rows) < 2 * _ROW or not rows[_ROW] or rows[_ROW + 1] < since_ns:
            return None
        return Collection(rows[3], rows[_ROW + 1] - rows[1], _is_explicit(rows[4]))

    def take(self, threads: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """Those on some threads, and the full ones, which hold up every thread."""
        rows = self._log[:]
        del rows[len(rows) - _ROW * (len(rows) > 0 and not rows[-_ROW]) :]
        del self._log[: len(rows)]
        for at in range(_ROW, len(rows), _ROW):
            is_stop, start_ns, generation, thread, count = rows[at - _ROW : at]
            if rows[at] and not is_stop and (thread in threads or generation == _OLDEST):
                yield OF_COLLECTOR, start_ns, rows[at + 1], generation, _is_explicit(count)


def _is_explicit(count: int) -> bool:
    """From Python 3.12 on, some objects may go between the threshold and the collection."""
    return not 0 < 0.9 * gc.get_threshold()[0] <= count
