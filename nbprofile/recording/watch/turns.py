"""How the job's threads take turns, on the cores and with the GIL, from one sample to the next."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable
from functools import partial
from operator import methodcaller

from .pauses import FOR_CORE, FOR_GIL
from .scheduling import RunQueue, cpu_ns

# While the sampler sleeps, the same after a long wait, and while it works, which it should not be
# cut off in. They are odd values, which a job is unlikely to choose for itself. Python keeps whole
# microseconds, gives them back as these products, and rounds down.
SHORT_SWITCH_S, _PATIENT_SWITCH_S, WORKING_SWITCH_S = 1e-6 * 7, 1e-6 * 63, 1e-6 * 997
_ASLEEP_S, _ROUNDING_S = (SHORT_SWITCH_S, _PATIENT_SWITCH_S), 1e-7
# A wait of this length makes the sampler patient for so many times as long.
_LONG_WAIT_NS, _PATIENT_TIMES = 500_000, 20
# Any thread takes some time to wake. A wait counts from this length on.
LEAST_WAIT_NS = 300_000
# The loop mostly gives up its core for less than this while a sample is taken.
HANDOVER_NS = 400_000
# While other threads are busy, so many samples of each round tell whether they keep the GIL.
_ROUND, _TRIALS = 50, 8
# For how long a thread counts as wanting the GIL, as keeping others from it, and as busy.
_CONTENDED_NS, _RECENT_NS, _BUSY_NS = 1_000_000_000, 200_000_000, 50_000_000
# How long the loop has waited for a core, how many turns it has had, and the sampler's own wait.
Queues = tuple[int, int, int]


class Followed:
    """One of the job's threads."""

    __slots__ = ("cpu_ns", "native_id", "ran_ns", "seen", "since_ns", "stack", "was_cut_off")

    def __init__(self, native_id: int, since_ns: int, stack: int) -> None:
        self.native_id, self.since_ns, self.stack = native_id, since_ns, stack
        self.seen, self.cpu_ns = stack, cpu_ns(native_id)
        self.was_cut_off = False
        """Whether it had kept the GIL for the whole of the job's own switch interval."""
        self.ran_ns = 0
        """Since the sample before. Where the system does not tell, all of that time or none."""


class Switching:
    """A short switch interval while only the loop and the sampler want the GIL.

    At the usual 5 ms, the time of plain Python would go to the next call that releases the GIL.
    """

    def __init__(self) -> None:
        self.jobs_s = sys.getswitchinterval()
        self._patient_until_ns, self._is_patient = 0, False

    def asleep_s(self, due_ns: int, taken_ns: int) -> float:
        """For the next sample. Each release of the GIL starts a wait for it anew, so beside many
        small ops only a very short one ever ends. But beside one long call, it takes a core.
        """
        if not self._is_patient and taken_ns - due_ns > _LONG_WAIT_NS:
            self._patient_until_ns = taken_ns + _PATIENT_TIMES * (taken_ns - due_ns)
        self._is_patient = taken_ns < self._patient_until_ns
        return _PATIENT_SWITCH_S if self._is_patient else SHORT_SWITCH_S

    def set(self, interval_s: float | None) -> None:
        """None for the job's own. It may set that at any time, even to one of ours that it read."""
        if (now_s := sys.getswitchinterval()) not in (*_ASLEEP_S, WORKING_SWITCH_S):
            self.jobs_s = now_s
        wanted_s = min(interval_s or self.jobs_s, self.jobs_s)
        if abs(wanted_s - now_s) > 5e-7:
            sys.setswitchinterval(wanted_s + _ROUNDING_S)

    def to_working(self) -> Callable[[], object]:
        """A compiled call that lengthens the interval, if that is a short one by then."""
        longer = dict.fromkeys(_ASLEEP_S, min(WORKING_SWITCH_S, self.jobs_s) + _ROUNDING_S)
        now_s = map(methodcaller("__call__"), [sys.getswitchinterval])
        return partial(any, map(sys.setswitchinterval, filter(None, map(longer.get, now_s))))


class Pace:
    """How far apart samples have to be, to take no more than a few percent of the loop's time."""

    _TIMES, _ENOUGH_S, _LONGEST_S = 40, 0.02, 0.05
    # Where a virtual machine's idle cores are slow to wake, a handover takes up to this long.
    _LONGEST_HANDOVER_NS = 1_500_000

    def __init__(self) -> None:
        self._lost_ns = self._work_ns = 80_000.0
        self.least_s = self._TIMES * self._lost_ns / 1e9

    def note(self, work_ns: int, off_core_ns: int, may_have_waited: bool) -> None:
        """The loop loses its time off its core, unless that is long enough to have other causes.

        If it had let go of the GIL by then, it was most likely asleep, and lost nothing.
        """
        if (is_handover := off_core_ns < self._LONGEST_HANDOVER_NS) or not may_have_waited:
            self._lost_ns += (off_core_ns * is_handover - self._lost_ns) / 16
        # Towards the median, since a sample may itself be interrupted.
        self._work_ns *= 1.05 if work_ns > self._work_ns else 0.95
        # Only many threads or deep stacks call for more than what is enough for a handover.
        handover_s = min(self._TIMES * self._lost_ns / 1e9, self._ENOUGH_S)
        self.least_s = min(max(handover_s, self._TIMES * self._work_ns / 1e9), self._LONGEST_S)


class Turns:
    def __init__(self, loop: int, since_ns: int) -> None:
        """`loop` is a native id."""
        self.waits = array("q")
        """The loop's, as the rows of `Pauses`."""
        self.may_hurry = True
        """Whether a short switch interval would leave the turns of the job's threads alone."""
        self.is_contended = False
        self._loop_queue, self._own_queue = RunQueue(loop), RunQueue(0)
        self._before = self.read()
        self._unread_ns = 0
        self._free_ns = {FOR_CORE: since_ns, FOR_GIL: since_ns}
        self._busy_until_ns = self._contended_until_ns = self._busy_samples = 0

    def sample_from(self, native_id: int) -> None:
        self._own_queue.close()
        self._own_queue = RunQueue(native_id)

    def close(self) -> None:
        self._loop_queue.close()
        self._own_queue.close()

    def read(self) -> Queues:
        return *self._loop_queue.read(), self._own_queue.read()[0]

    def note(
        self,
        loop: Followed,
        busiest: Followed | None,
        times_ns: tuple[int, int, int],
        queues: Queues | None,
        switch_ns: int,
    ) -> None:
        """The times are those of the last sample, at which this one was due, and at which it is.

        The queues need not be read while the loop runs nearly all the time.
        """
        last_ns, due_ns, now_ns = times_ns
        waited_ns = turns = own_ns = 0
        if queues:
            waited_ns, turns, own_ns = (
                max(a - b, 0) for a, b in zip(queues, self._before, strict=True)
            )
            waited_ns = max(waited_ns - self._unread_ns, 0)
            self._before, self._unread_ns = queues, 0
        else:
            self._unread_ns += max(now_ns - last_ns - loop.ran_ns, 0)
        asleep_ns = max(now_ns - last_ns - loop.ran_ns - waited_ns, 0)
        # A loop that has handed the GIL to the sampler also waits until that has a core.
        handing_ns = min(asleep_ns, own_ns) if 2 * loop.ran_ns > due_ns - last_ns else 0
        for_core_ns = waited_ns + handing_ns
        if busiest and 10 * busiest.ran_ns > now_ns - last_ns:
            self._busy_until_ns = now_ns + _BUSY_NS
            # A loop that has mostly slept is not what kept the sampler waiting.
            by_loop_ns = loop.ran_ns * (2 * asleep_ns < now_ns - last_ns)
            held_ns = min(now_ns - due_ns - own_ns - by_loop_ns, busiest.ran_ns)
            if held_ns > LEAST_WAIT_NS or busiest.was_cut_off:
                self._contended_until_ns = now_ns + _CONTENDED_NS
            # A thread that wants the GIL wakes at each switch interval, and one that sleeps not.
            if now_ns < self._contended_until_ns - _CONTENDED_NS + _RECENT_NS and turns > 1:
                took_ns = min(asleep_ns - handing_ns, 2 * busiest.ran_ns, (turns + 1) * switch_ns)
                # Each of those wakings has its own short wait for a core.
                if 2 * for_core_ns < took_ns:
                    took_ns, for_core_ns = took_ns + for_core_ns, 0
                self._wait(FOR_GIL, took_ns, now_ns, busiest.native_id, busiest.seen)
        self._wait(FOR_CORE, for_core_ns, now_ns - loop.ran_ns // 2)
        self.is_contended = now_ns < min(self._contended_until_ns, self._busy_until_ns)
        self._busy_samples = (self._busy_samples + 1) * (now_ns < self._busy_until_ns)
        is_trial = 0 < self._busy_samples % _ROUND <= _TRIALS
        self.may_hurry = not (self.is_contended or is_trial)

    def _wait(self, kind: int, took_ns: int, by_ns: int, whose: int = 0, why: int = 0) -> None:
        """Its length is measured. Where it lies is known only to within a sample or two."""
        if took_ns >= LEAST_WAIT_NS:
            start_ns = max(by_ns - took_ns, self._free_ns[kind])
            self._free_ns[kind] = start_ns + took_ns
            self.waits.extend((kind, start_ns, start_ns + took_ns, whose, why))
