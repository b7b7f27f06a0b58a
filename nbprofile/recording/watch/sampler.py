"""A thread that notes, many times a step, which line each of the job's threads is on."""

from __future__ import annotations

import sys
import threading
from array import array
from collections.abc import Callable
from contextlib import closing
from time import perf_counter_ns, thread_time_ns
from typing import NamedTuple

import numpy as np

from ...frameworks.recorders import COARSE_US, FINE_US
from ...trace.arrays import ints
from ..boundary import Boundary
from . import own_thread
from .cells import Cells
from .lines.exact_lines import Burst
from .lines.frames import Snapshot, has_just_begun, was_interrupted
from .lines.look_back import LATE_NS, LookBack
from .lines.stacks import EMPTY, Stacks, Walk
from .lines.stretches import Stretches
from .lines.user_files import UserFiles
from .own_thread import OwnThread
from .pauses import Collection, Collections, Pauses
from .scheduling import thread_of, wake_on_time
from .turns import (
    HANDOVER_NS,
    LEAST_WAIT_NS,
    SHORT_SWITCH_S,
    Followed,
    Pace,
    Queues,
    Switching,
    Turns,
)

FINE_S, COARSE_S = FINE_US / 1e6, COARSE_US / 1e6
# The sampler is one more thread that wants the GIL, and would change the waits of the others.
_CONTENDED_S = 0.02
# Samples are gone through this many at a time, which costs far less than each with a cold cache.
_BATCH, _READ_EVERY = 32, 8
# On a busy machine, a short block could be over before the thread has begun.
_START_S = 0.5
# Which of the traced steps are followed line by line, and what that may add to each.
_EXACT_STEPS, _EXACT_SHARE, _LEAST_BUDGET_NS, _MOST_BUDGET_NS = (1, 3, 8), 0.25, 10**6, 10**8
# Where nothing tells of steps, the first has to fit in this. A compiled call passes much Python.
_FIRST_BUDGET_NS = 5 * 10**6


class _Timing(NamedTuple):
    due_ns: int
    taken_ns: int
    end_ns: int
    """Of the last cell that the sample stands for."""
    is_hurried: bool
    """Whether the switch interval was short."""
    may_have_waited: bool


# For each thread, how long it has run, or -1, and its frames unless they are as before.
_Sample = tuple[_Timing, list[tuple[Followed, int, Walk | None]], Queues | None, Collection | None]


class Sampler:
    # Kept from one recording to the next, since a short one would be over before it knew.
    _pace = Pace()

    def __init__(
        self,
        boundary: Boundary,
        tick: Callable[[], object] = lambda: None,
        stacks: Stacks | None = None,
    ) -> None:
        """`tick` is called on the sampler's thread, every `tick_s`."""
        self.stacks = stacks or Stacks(UserFiles())
        self.thread_names: dict[int, str] = {}
        self.interval_s = FINE_S
        """Between samples, on average and at least. It may be changed at any time."""
        self.moments_ns = ints()
        """When the loop was sampled, for the stretches that were last taken."""
        self.tick_s = 0.25
        self.may_be_traced = False
        """Set it when a profiler has started. XLA's tracer does not show in `sys.getprofile`."""
        self._boundary, self._tick = boundary, boundary.guarded("watch the job", tick)
        self._threads: dict[int, Followed] = {}
        self._ended, self._collections = array("q"), Collections()
        self._bursts: list[Burst] = []
        self._look_back, self._switching = LookBack(self.stacks), Switching()
        self._lock, self._is_ready = threading.RLock(), threading.Event()
        self._is_on, self._ticking = False, threading.RLock()
        self._thread = OwnThread(boundary, "sample the job's lines", self._run, self.leave_in_child)
        self._own_thread = self._traced_steps = self._stopped_ns = 0
        self._cpu_when_gone_ns: dict[int, int] = {}
        self._samples: list[_Sample] = []
        self._taken_ns = self._read_ns = self._off_core_ns = 0
        """When the latest sample was taken, and the latest that has been gone through."""
        self._covered_ns = 0
        """The end of that one's last cell, which may be yet to come."""
        self._turns: Turns | None = None
        self._cells, self._cells_s, self._moments_ns = 0, 0.0, array("q")

    def start(self, is_exact: bool = True) -> None:
        """On the loop's thread. Stacks begin with the first frame here that is not nbprofile's."""
        self.stacks.begin_here()
        self._loop, self._loop_native_id = threading.get_ident(), threading.get_native_id()
        self._turns = Turns(self._loop_native_id, perf_counter_ns())
        self._taken_ns = self._read_ns = self._covered_ns = self._step_began_ns = perf_counter_ns()
        self._looping = self._follow(self._loop, None)
        self._is_on = True
        self._collections.start()
        self._switching.set(SHORT_SWITCH_S)
        self._thread.start()
        self._is_ready.wait(_START_S)
        self._looping.since_ns = perf_counter_ns()
        if is_exact:
            self._begin_burst(_FIRST_BUDGET_NS)

    def end_step(self, is_traced: bool) -> None:
        """`is_traced` is about the step that begins."""
        if not self._is_on or threading.get_ident() != self._loop:
            return
        took_ns, self._step_began_ns = perf_counter_ns() - self._step_began_ns, perf_counter_ns()
        self._traced_steps = (self._traced_steps + 1) * is_traced
        is_due = self._traced_steps in _EXACT_STEPS
        # A window's first sample was planned outside it, and may stand for several steps.
        goes_on = self._cells < 2 or all(each.is_cheap for each in self._bursts[-1:])
        if is_due or not (is_traced and goes_on):
            self._end_burst()
        if is_due:
            budget_ns = int(_EXACT_SHARE * took_ns)
            self._begin_burst(min(max(budget_ns, _LEAST_BUDGET_NS), _MOST_BUDGET_NS))

    def _begin_burst(self, budget_ns: int) -> None:
        self._bursts.append(burst := Burst(self.stacks, self._boundary, budget_ns))
        self._look_back.learn_from(burst)
        burst.start()

    def _end_burst(self) -> None:
        for burst in self._bursts[-1:]:
            burst.stop()

    def stop(self) -> None:
        if self._is_on:
            self._is_on, now_ns = False, perf_counter_ns()
            self._end_burst()
            self._collections.stop()
            # The thread may be asleep, and is not waited for. It will touch nothing more.
            with self._ticking, self._lock:
                self._thread.stop()
                self._switching.set(None)
                self._stopped_ns = now_ns
                if self._turns:
                    self._turns.close()

    def leave_in_child(self) -> None:
        """After a fork there is no thread, and its locks may be held for ever."""
        self._lock, self._ticking = threading.RLock(), threading.RLock()
        self.stop()

    def take(self) -> Stretches:
        """Those since the last call, up to the latest sample. Any thread may call it."""
        with self._lock:
            self._go_through()
            until_ns = min(self._covered_ns, perf_counter_ns()) if self._is_on else self._stopped_ns
            for thread in self._threads.values():
                self._change(thread, thread.stack, until_ns)
            taken, self._ended, bursts = self._ended, array("q"), list(self._bursts)
            self.moments_ns, self._moments_ns = np.array(self._moments_ns, np.int64), array("q")
            for burst in bursts[:-1]:
                if not burst.changes or burst.changes[-2] <= until_ns:
                    self._bursts.remove(burst)
        found = Stretches.of(taken)
        for burst in bursts:
            changes = np.array(burst.changes[:], np.int64).reshape(-1, 2)
            if len(changes) and (burst.is_on or (found.start_ns < changes[-1, 0]).any()):
                found = found.made_exact(self._loop_native_id, changes, self.stacks)
        return found

    def take_pauses(self) -> Pauses:
        """The loop's, since the last call. Any thread may call it."""
        taken = array("q")
        with self._lock:
            self._go_through()
            if self._turns:
                taken, self._turns.waits = self._turns.waits, taken
                for row in self._collections.take((self._loop, self._own_thread)):
                    taken.extend(row)
        return Pauses.of(taken)

    def take_spacing_s(self) -> float:
        """The mean since the last call. It is wider than `interval_s` where samples cost much."""
        with self._lock:
            cells, cells_s, self._cells, self._cells_s = self._cells, self._cells_s, 0, 0.0
        return cells_s / cells if cells else max(self.interval_s, self._pace.least_s)

    def _change(self, thread: Followed, stack: int, at_ns: int) -> None:
        if at_ns > thread.since_ns:
            if thread.stack in self.stacks.with_lines:
                self._ended.extend((thread.native_id, thread.since_ns, at_ns, thread.stack))
            thread.since_ns = at_ns
        thread.stack = stack

    def _run(self, is_over: threading.Event) -> None:
        try:
            self._keep_sampling(is_over)
        finally:
            with self._lock:
                if self._is_on:
                    self._switching.set(None)

    def _keep_sampling(self, is_over: threading.Event) -> None:
        with self._lock:
            if is_over.is_set() or not (turns := self._turns):
                return
            self._own_thread = threading.get_ident()
            turns.sample_from(threading.get_native_id())
        wake_on_time()
        self._is_ready.set()
        cells, ticked_ns, is_hurried = Cells(self.interval_s), perf_counter_ns(), False
        while True:
            # The loop is about to ask for the GIL back, and waits for as long as is set by then.
            frames = Snapshot(cells.sleep_s, self._switching.to_working())
            with self._lock, closing(frames):
                if is_over.is_set():
                    return
                due_ns, now_ns = cells.due_ns, frames.at_ns
                self._take_in(frames, turns, cells, is_hurried)
                is_hurried = turns.may_hurry
            if now_ns > ticked_ns + self.tick_s * 1e9:
                with self._ticking:
                    if not is_over.is_set():
                        self._tick()
                ticked_ns = perf_counter_ns()
            with self._lock:
                if is_over.is_set():
                    return
                self._switching.set(
                    self._switching.asleep_s(due_ns, now_ns) if is_hurried else None
                )
                # Taken now, a sample would find the loop wherever that has let this thread work.
                if not cells.sleep_s:
                    self._let_last_stand(cells.begin_anew())

    def _take_in(self, frames: Snapshot, turns: Turns, cells: Cells, is_hurried: bool) -> None:
        if self.may_be_traced or sys.getprofile() is not None:
            self.may_be_traced = not own_thread.leave_tracer()
        began_cpu_ns, due_ns = thread_time_ns(), cells.due_ns
        cell_s = max(self.interval_s, self._pace.least_s, _CONTENDED_S * turns.is_contended)
        self._cells, self._cells_s = self._cells + 1, self._cells_s + cell_s
        end_ns = cells.pass_on(frames.at_ns, cell_s)
        timing = _Timing(due_ns, frames.at_ns, end_ns, is_hurried, frames.may_have_waited)
        is_urgent = self._sample(frames, turns, timing)
        frames.close()
        took_ns = thread_time_ns() - began_cpu_ns
        if is_urgent or len(self._samples) >= _BATCH:
            self._go_through()
        self._pace.note(took_ns * (1 + is_urgent), self._off_core_ns, frames.may_have_waited)

    def _let_last_stand(self, until_ns: int) -> None:
        if self._samples:
            timing = self._samples[-1][0]
            self._samples[-1] = (timing._replace(end_ns=until_ns), *self._samples[-1][1:])
        else:
            self._covered_ns = until_ns

    def _sample(self, snapshot: Snapshot, turns: Turns, timing: _Timing) -> bool:
        """The job waits meanwhile. Returns whether any thread but the loop's is at work."""
        frames = snapshot.innermost
        for ident in list(own_thread.idents):
            frames.pop(ident, None)
        found, is_urgent, queues = [], False, None
        elapsed_ns, self._taken_ns = timing.taken_ns - self._taken_ns, timing.taken_ns
        for ident, frame in frames.items():
            if is_new := (thread := self._threads.get(ident)) is None:
                thread = self._follow(ident, snapshot.clocks.get(ident))
            total_ns = snapshot.cpu_ns.get(ident, 0)
            ran_ns, thread.cpu_ns = total_ns - thread.cpu_ns, total_ns
            walk = (
                self.stacks.walk(frame, snapshot.places)
                if ran_ns or is_new or not total_ns
                else None
            )
            found.append((thread, ran_ns if total_ns else -1, walk))
            if ident != self._loop:
                is_urgent |= 10 * ran_ns > elapsed_ns or (not total_ns and thread.ran_ns > 0)
                continue
            self._off_core_ns = max(elapsed_ns - ran_ns, 0)
            if self._off_core_ns > HANDOVER_NS or len(self._samples) % _READ_EVERY == 1:
                queues = turns.read()
        if len(self._threads) > len(frames):
            for thread in map(self._threads.pop, self._threads.keys() - frames):
                found.append((thread, 0, []))
                self._cpu_when_gone_ns[thread.native_id] = thread.cpu_ns
        is_late = timing.taken_ns - timing.due_ns > LEAST_WAIT_NS
        collection = self._collections.last_since(timing.due_ns) if is_late else None
        self._samples.append((timing, found, queues, collection))
        return is_urgent

    def _go_through(self) -> None:
        samples, self._samples = self._samples, []
        for (
            due_ns,
            now_ns,
            end_ns,
            is_hurried,
            may_have_waited,
        ), found, queues, collection in samples:
            start_ns, last_ns, busiest = self._covered_ns, self._read_ns, None
            self._covered_ns, self._read_ns, late_ns = end_ns, now_ns, now_ns - due_ns
            for thread, ran_ns, walk in found:
                is_late = may_have_waited and late_ns > LATE_NS and not 0 <= ran_ns < LEAST_WAIT_NS
                # Then it was not this function that kept the GIL, but whatever led to it.
                if is_entering := bool(walk and is_hurried and is_late and has_just_begun(walk)):
                    walk = walk and walk[3:]
                stack = thread.seen if walk is None else self.stacks.number(walk)
                thread.ran_ns = (
                    (now_ns - last_ns) * (stack != thread.seen) if ran_ns < 0 else ran_ns
                )
                thread.seen, from_ns = stack, start_ns
                thread.was_cut_off = bool(walk and not is_hurried and was_interrupted(walk))
                if walk and is_hurried and not is_entering:
                    self._look_back.note(walk, stack, is_late)
                if collection and 2 * collection.took_ns > late_ns:
                    if (
                        thread is self._threads.get(collection.thread)
                        and not collection.is_explicit
                    ):
                        stack = self.stacks.in_collector(stack)
                elif walk and is_hurried and is_late:
                    for earlier, share in self._look_back.before(walk, stack, is_entering):
                        self._change(thread, earlier, from_ns)
                        from_ns += int((end_ns - start_ns) * share)
                if thread is self._looping:
                    self._moments_ns.append(due_ns if is_hurried and is_late else now_ns)
                if stack != thread.stack:
                    self._change(thread, stack, from_ns)
                if thread is not self._looping and thread.ran_ns > (
                    busiest.ran_ns if busiest else 0
                ):
                    busiest = thread
            if self._turns:
                times_ns, switch_ns = (last_ns, due_ns, now_ns), int(self._switching.jobs_s * 1e9)
                self._turns.note(self._looping, busiest, times_ns, queues, switch_ns)

    def _follow(self, ident: int, clock: int | None) -> Followed:
        # `threading.enumerate` takes a lock, which a thread that waits for ours may hold.
        known = vars(threading).get("_active", {}).get(ident)
        native_id = self._loop_native_id if ident == self._loop else clock and thread_of(clock)
        # Where nothing tells that of a library's thread, it gets a number above any real one.
        native_id = native_id or getattr(known, "native_id", 0) or 2**29 + ident // 4096 % 2**29
        self.thread_names[native_id] = known.name if known else "thread"
        self._threads[ident] = thread = Followed(native_id, self._covered_ns, EMPTY)
        # A library's thread is seen only while it calls Python.
        thread.cpu_ns = self._cpu_when_gone_ns.pop(native_id, thread.cpu_ns)
        return thread
