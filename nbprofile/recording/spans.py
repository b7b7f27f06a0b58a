"""`span`: marks around the user's own code, cheap enough to leave in."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from typing import Any, TypeVar, cast

from ..errors import ProfileError

_Function = TypeVar("_Function", bound=Callable[..., Any])

START, STEP, END = range(3)
# A mark is this many entries of the log: the span's serial number, one of the kinds above, the
# time, the thread, a name and the arguments. Flat, so that the garbage collector gains no objects
# to visit, and added with one `extend`, so that threads need no lock.
_MARK_SIZE = 6
# In place of a serial number: not open, and open since before the recording.
_CLOSED, _UNRECORDED = 0, -1

_log: list[Any] | None = None
_next_serial = itertools.count(1).__next__


class _Here(threading.local):
    """Several times quicker to read than `current_thread` is to call."""

    def __init__(self) -> None:
        self.thread = threading.current_thread()


_here = _Here()


def log_to(log: list[Any] | None) -> None:
    """Send the marks of the spans that start from now on to `log`, or nowhere."""
    global _log
    _log = log


def count(log: list[Any]) -> int:
    """About how many events its marks make, of which most have two."""
    return len(log) // (2 * _MARK_SIZE)


def each_mark(log: list[Any]) -> Iterator[tuple[Any, ...]]:
    return zip(*[iter(log)] * _MARK_SIZE, strict=True)


# Nobody would ever read a forked worker's copy of the log.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: log_to(None))


def span(name: str, **args: Any) -> Span:
    """Mark a stretch of code on the timeline of the recording that is running, if one is.

    Use it as a context manager, as a decorator, or with `start()` and `end()`. Any thread or task
    may step and end it. `args` become the event's arguments.
    """
    # Passing keywords through a constructor would add a third to the cost.
    new = Span()
    new._name, new._args, new._serial = name, args, _CLOSED
    return new


class Span:
    __slots__ = ("_args", "_name", "_serial")
    _name: str
    _args: dict[str, Any]
    _serial: int

    def start(self) -> Span:
        """Begin, and return the span. One that has ended may be started again."""
        log = _log
        if log is None:
            self._serial = _UNRECORDED
            return self
        serial = self._serial
        if serial <= _CLOSED:
            self._serial = serial = _next_serial()
        log.extend((serial, START, perf_counter_ns(), _here.thread, self._name, self._args))
        return self

    def step(self, name: str) -> None:
        """End the current step, if there is one, and begin the next."""
        log = _log
        if log is not None:
            log.extend((self._serial, STEP, perf_counter_ns(), _here.thread, name, None))

    def end(self) -> None:
        """End the span and its last step. Only the first call counts."""
        self.__exit__(None, None, None)

    __enter__ = start

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        serial = self._serial
        if serial:
            self._serial = _CLOSED
            log = _log
            if log is not None:
                log.extend((serial, END, perf_counter_ns(), _here.thread, None, None))

    def __call__(self, function: _Function) -> _Function:
        """Give each call of the function a span of its own."""
        if callable(self._name):
            raise ProfileError('A span needs a name: write @nbprofile.span("name").')
        wrapper = _wrap(function, functools.partial(span, self._name, **self._args))
        return cast(_Function, functools.wraps(function)(wrapper))

    def __repr__(self) -> str:
        return f"<span {self._name!r}>"


def _wrap(function: Callable[..., Any], new_span: Callable[[], Span]) -> Callable[..., Any]:
    """Coroutines and generators work after the call has returned, so their spans last as long."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        if _log is None:
            return function(*args, **kwargs)
        with new_span():
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            return (yield from function(*args, **kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            inner = function(*args, **kwargs)
            resume, given = inner.asend, None
            while True:
                try:
                    value = await resume(given)
                except StopAsyncIteration:
                    return
                try:
                    resume, given = inner.asend, (yield value)
                except BaseException as error:
                    resume, given = inner.athrow, error

    if inspect.iscoroutinefunction(function):
        return coroutine
    if inspect.isasyncgenfunction(function):
        return async_generator
    return generator if inspect.isgeneratorfunction(function) else plain
