"""A thread that notes, many times a step, which line each of the job's threads is on."""

from __future__ import annotations

import _thread
import sys
import threading
from array import array
from collections.abc import Callable
from random import Random
from time import perf_counter_ns, sleep
from typing import NamedTuple

import numpy as np

from ...trace.arrays import Array
from ..boundary import Boundary
from .stacks import EMPTY, Stacks
from .user_files import UserFiles

FINE_S, COARSE_S = 0.001, 0.004
_TICK_NS = 250_000_000
_SHORT_SWITCH_S = 20e-6
_STOP_S = 5


class Stretches(NamedTuple):
    """Times for which a thread had one stack. Those of a thread are in order, and never overlap."""

    thread: Array
    """Its native id."""
    start_ns: Array
    end_ns: Array
    stack: Array

    @classmethod
    def of(cls, flat: array[int]) -> Stretches:
        return cls(*np.array(flat, np.int64).reshape(-1, 4).T)

    @classmethod
    def joined(cls, parts: list[Stretches]) -> Stretches:
        return cls(*map(np.concatenate, zip(cls.of(array("q")), *parts, strict=True)))

    def within(self, start_ns: int, end_ns: int) -> Stretches:
        first, last = np.maximum(self.start_ns, start_ns), np.minimum(self.end_ns, end_ns)
        kept = first < last
        return Stretches(self.thread[kept], first[kept], last[kept], self.stack[kept])


class _Followed:
    __slots__ = ("native_id", "since_ns", "stack")

    def __init__(self, native_id: int, since_ns: int) -> None:
        self.native_id, self.since_ns, self.stack = native_id, since_ns, EMPTY


class Sampler:
    def __init__(self, boundary: Boundary, tick: Callable[[], object] = lambda: None) -> None:
        """`tick` is called on the sampler's thread, a few times a second."""
        self.stacks = Stacks(UserFiles())
        self.thread_names: dict[int, str] = {}
        self.interval_s = FINE_S
        """Between samples, on average. It may be changed at any time."""
        self._boundary, self._tick = boundary, boundary.guarded("watch the job", tick)
        self._threads: dict[int, _Followed] = {}
        self._ended = array("q")
        self._lock, self._running = threading.RLock(), threading.Lock()
        self._is_on, self._own_thread, self._sampled_ns = False, 0, 0

    def start(self) -> None:
        """On the loop's thread, from within the `__enter__` of the block that is to be watched."""
        self.stacks.begin_here()
        self._loop, self._sampled_ns = threading.get_ident(), perf_counter_ns()
        self._running.acquire()
        self._is_on = True
        # A job that counts or joins its threads does not see one that is started this way.
        _thread.start_new_thread(self._run, ())

    def stop(self) -> None:
        if self._is_on:
            self._is_on, now_ns = False, perf_counter_ns()
            if self._own_thread != threading.get_ident() and self._running.acquire(timeout=_STOP_S):
                self._running.release()
            self._sampled_ns = max(self._sampled_ns, now_ns)

    def leave_in_child(self) -> None:
        """After a fork there is no thread, and its lock may be held for ever."""
        self._is_on, self._lock = False, threading.RLock()

    def take(self) -> Stretches:
        """Those since the last call, up to the latest sample. Any thread may call it."""
        with self._lock:
            for thread in self._threads.values():
                self._change(thread, thread.stack, self._sampled_ns)
            taken, self._ended = self._ended, array("q")
        return Stretches.of(taken)

    def _change(self, thread: _Followed, stack: int, at_ns: int) -> None:
        if at_ns > thread.since_ns:
            if self.stacks.has_line[thread.stack]:
                self._ended.extend((thread.native_id, thread.since_ns, at_ns, thread.stack))
            thread.since_ns = at_ns
        thread.stack = stack

    def _run(self) -> None:
        self._own_thread = threading.get_ident()
        random, ticked_ns, usual_s = Random(0).random, perf_counter_ns(), sys.getswitchinterval()
        try:
            with self._boundary.guard("sample the job's lines"):
                while self._is_on:
                    # At a fixed rate, samples could keep time with the steps.
                    pause_s = self.interval_s * (0.5 + random())
                    due_ns = perf_counter_ns() + int(pause_s * 1e9)
                    if len(self._threads) == 1:
                        sys.setswitchinterval(_SHORT_SWITCH_S)
                    sleep(pause_s)
                    sys.setswitchinterval(usual_s)
                    if self._is_on:
                        self._sample(due_ns)
                    if self._is_on and due_ns > ticked_ns + _TICK_NS:
                        self._tick()
                        ticked_ns = perf_counter_ns()
        finally:
            self._running.release()

    def _sample(self, due_ns: int) -> None:
        frames, now_ns = sys._current_frames(), perf_counter_ns()
        del frames[self._own_thread]
        # Whatever kept the GIL past the time that was due is what this sample sees.
        change_ns = (self._sampled_ns + min(due_ns, now_ns)) // 2
        with self._lock:
            for ident, frame in frames.items():
                stack = self.stacks.number(frame, frame.f_lasti)
                thread = self._threads.get(ident) or self._follow(ident)
                if stack != thread.stack:
                    self._change(thread, stack, change_ns)
            for ident in self._threads.keys() - frames.keys():
                self._change(self._threads.pop(ident), EMPTY, change_ns)
            self._sampled_ns = now_ns

    def _follow(self, ident: int) -> _Followed:
        known = next((each for each in threading.enumerate() if each.ident == ident), None)
        native_id = known.native_id if known and known.native_id else ident % 2**31
        self.thread_names[native_id] = known.name if known else "thread"
        self._threads[ident] = _Followed(native_id, self._sampled_ns)
        return self._threads[ident]
