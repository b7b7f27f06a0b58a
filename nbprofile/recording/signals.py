"""Putting off signals until a recording is safe, without the job seeing a difference."""

from __future__ import annotations

import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .boundary import Around, Boundary, let_through


@dataclass
class Hold:
    may_insist: bool = False
    """Whether a repeated Ctrl-C comes through at once."""
    arrived: dict[int, Callable[[], object]] = field(default_factory=dict)
    """By signal: what it would have done."""


_hold: Hold | None = None


@contextmanager
def held() -> Iterator[Hold]:
    """A signal that arrives within the block takes effect at its end."""
    global _hold
    if threading.get_ident() != threading.main_thread().ident:
        yield Hold()
        return
    if _hold is not None:
        yield _hold
        return
    hold, handlers = Hold(), {int(each): signal.getsignal(each) for each in signal.valid_signals()}

    def note(number: int, frame: Any) -> None:
        effect = partial(_deliver, handlers[number], number, frame)
        if number == signal.SIGINT and hold.may_insist and number in hold.arrived:
            del hold.arrived[number]
            effect()
        else:
            hold.arrived[number] = effect

    try:
        with ExitStack() as restoring:
            _hold = hold
            for number, handler in handlers.items():
                if callable(handler) or (number == signal.SIGTERM and _is_fatal(number)):
                    restoring.callback(signal.signal, number, handler)
                    signal.signal(number, note)
            yield hold
    finally:
        _hold = None
        with ExitStack() as effects:
            for effect in reversed(hold.arrived.values()):
                effects.callback(effect)


def _is_fatal(number: int) -> bool:
    """Python does not know of a handler that a library sets in C, as JAX does for preemption."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)
    return not signature(("PyOS_getsig", ctypes.pythonapi))(number)


def _deliver(handler: Any, number: int, frame: Any) -> None:
    try:
        handler(number, frame) if callable(handler) else signal.raise_signal(number)
    except BaseException as error:
        let_through(error)
        raise


@contextmanager
def before_termination(boundary: Boundary, last_words: Callable[[], object]) -> Iterator[None]:
    """Where SIGTERM would kill the process, call `last_words` and then exit as abruptly.

    The job sees the default action. Its own handler might call ours as the one before it, and so
    die before it has saved, or might stay away because there seems to be one already.
    """
    term, set_handler, get_handler = signal.SIGTERM, signal.signal, signal.getsignal

    def terminate(number: int, frame: object) -> None:
        if _hold is not None:
            _hold.arrived[term] = die
        else:
            die()

    def die() -> None:
        with held():
            try:
                last_words()
            finally:
                os._exit(128 + term)

    def getting(*_: object, **__: object) -> Around:
        return signal.SIG_DFL if (yield) is terminate else None

    def setting(signalnum: int, handler: object) -> Around:
        before = yield
        if signalnum == term and handler == signal.SIG_DFL:
            set_handler(term, terminate)
        return signal.SIG_DFL if before is terminate else None

    def restore() -> None:
        if get_handler(term) is terminate:
            set_handler(term, signal.SIG_DFL)

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread() and _is_fatal(term):
            undo.callback(restore)
            set_handler(term, terminate)
            undo.callback(boundary.patch("watch for SIGTERM", "signal:signal", setting))
            undo.callback(boundary.patch("watch for SIGTERM", "signal:getsignal", getting))
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=undo.close)
        yield


def _forget_in_child() -> None:
    global _hold
    _hold = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
