"""`batches`: marks around each `next()` of the loop's input, cheap enough to leave in."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sized
from threading import get_ident
from time import perf_counter_ns
from typing import TYPE_CHECKING, Generic, TypeVar

from ..errors import ProfileError

if TYPE_CHECKING:
    from .boundary import Boundary
    from .step_window import StepWindow

_Batch = TypeVar("_Batch")


class BatchLog:
    def __init__(self, window: StepWindow, boundary: Boundary) -> None:
        self.window = window
        self.begin_step = boundary.guarded("count a step", window.begin_step)
        self.cancel_step = boundary.guarded("count a step", window.cancel_step)
        self.times_ns = array("q")
        """The start and the end of each call in the window."""
        self.is_reading = False
        self.rounds = 0
        """How many steps have been begun from here."""


_log: BatchLog | None = None


def log_to(log: BatchLog | None) -> None:
    global _log
    _log = log


def batches(iterable: Iterable[_Batch]) -> Batches[_Batch]:
    """Yield the same items. While a recording runs, each `next()` is input and begins a step.

    The result can be iterated again, and has a length, if `iterable` can and has.
    """
    if not (hasattr(iterable, "__iter__") or hasattr(iterable, "__getitem__")):
        raise ProfileError(
            f"Cannot take batches from a {type(iterable).__name__}. Give something to iterate "
            "over, such as a loader, or the result of calling a generator function."
        )
    return (_SizedBatches if isinstance(iterable, Sized) else Batches)(iterable)


class Batches(Generic[_Batch]):
    def __init__(self, source: Iterable[_Batch]) -> None:
        self._source = source
        self._begun: _Reader[_Batch] | None = None
        """The pass that `next()` is reading."""

    def __iter__(self) -> Iterator[_Batch]:
        if self._begun is None or self._begun.is_spent:
            return _Reader(iter(self._source))
        return self._begun

    def __next__(self) -> _Batch:
        if self._begun is None:
            self._begun = _Reader(iter(self._source))
        return next(self._begun)


class _SizedBatches(Batches[_Batch]):
    def __len__(self) -> int:
        return len(self._source)  # type: ignore[arg-type]


class _Reader(Generic[_Batch]):
    __slots__ = ("_items", "_log", "_round", "is_spent")

    def __init__(self, items: Iterator[_Batch]) -> None:
        self._items, self.is_spent = items, False
        # A step may read several sources. The next begins when one is read again, or a new one is.
        self._log, self._round = _log, _log.rounds if _log else 0

    def __iter__(self) -> Iterator[_Batch]:
        return self

    def __next__(self) -> _Batch:
        log = _log
        if log is None or log.is_reading or get_ident() != log.window.thread:
            try:
                return next(self._items)
            except StopIteration:
                self.is_spent = True
                raise
        if log is not self._log:
            self._log, self._round = log, 0
        if self._round == log.rounds:
            log.rounds += 1
            log.begin_step()
        self._round, log.is_reading = log.rounds, True
        start_ns = perf_counter_ns()
        try:
            batch = next(self._items)
        except StopIteration:
            self.is_spent = True
            log.cancel_step()
            raise
        finally:
            log.is_reading = False
        if log.window.is_open:
            log.times_ns.extend((start_ns, perf_counter_ns()))
        return batch
