"""The profiler's own cost to a host's loop."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..execution.model import Execution
from ..execution.steps import aside, true_speed
from ..execution.steps.true_speed import TrueSpeed
from ..frameworks import NAMES, python, recorders
from ..frameworks.hardware import gpu_runtime
from ..trace.arrays import Array, excluding, ints, union
from ..trace.intervals import Intervals
from ..trace.model import PS_PER_US, Trace
from .code.ownership import Ownership

# What tracing adds to each event, from H200 jobs that were timed with and without the profiler.
_EVENT_PS = (
    (NAMES.host_ops, 3_500_000),
    (NAMES.runtime_calls, 5_000_000),
    (NAMES.python_calls, 1_500_000),
)
_TIMES_SMALL_OP = 2
# A traced interpreter takes about 1.8 times as long over plain bytecode, but no longer over an
# operator that numpy computes. A function that calls nothing may be either, so this lies between.
_BYTECODE_SHARE = 0.3
# An estimate never takes more than this share of any stretch.
_ESTIMATED_SHARE = 0.5
# A measured cost is given this much more room than it needs, and at most this share of a stretch.
_ROOM, _MOST_SHARE = 1.15, 0.95
# A measured cost is believed up to this many times the estimate, and fitted to within this share
# of a step. A large gain leaves little of the step, so any error counts several times.
_MOST_SCALE, _FIT, _MOST_FITS = 12, 0.003, 8
# The fit may miss a cost by this share of it, or by this share of a step.
_MOST_MISS, _SLIGHT_MISS = 0.25, 0.02
# A busy wait has more than so many rounds, each at most this long and of at most so many events.
_POLLS, _POLL_PS, _POLL_EVENTS = 20, 100 * PS_PER_US, 2


class Tracing(NamedTuple):
    """Stretches of which a share is the tracer's."""

    stretches: Intervals
    share: float
    measured: TrueSpeed | None = None
    """The steps that told its cost, or that bear out the estimate."""


class _Tracer:
    """Lays what each event costs after its start, and after what is still owed for those before."""

    def __init__(self, execution: Execution, owners: Ownership, host: int) -> None:
        trace = execution.trace
        ids = trace.in_time_order(trace.events_of(execution.threads.driving(host)))
        by_category = sum(trace.category_mask(categories) * ps for categories, ps in _EVENT_PS)
        self._start_ps, self._cost_ps = trace.start_ps[ids], ints(by_category)[trace.category[ids]]
        # On a quicker host, tracing an op is as much quicker as the commonest small ops are.
        is_op = trace.is_in(ids, NAMES.host_ops)
        if is_op.any():
            most_ps = int(_TIMES_SMALL_OP * np.median(trace.self_ps[ids[is_op]]))
            self._cost_ps[is_op] = np.minimum(self._cost_ps[is_op], most_ps)
        # An event's cost is paid beside it, and never in the course of a long call.
        polling = _polling(trace, ids)
        self._cost_ps[polling.at(self._start_ps) >= 0] = 0
        self.quiet = execution.waits.quiet(host) | polling
        self._bytecode = _slowed_bytecode(execution, owners, host) - polling

    def at(self, scale: float, share: float, elsewhere: Intervals) -> Tracing:
        """With `scale` times the estimate for each event."""
        length_ps = ints(self._cost_ps * (scale / share))
        total_ps = np.cumsum(length_ps)
        end_ps = total_ps + np.maximum.accumulate(self._start_ps - total_ps + length_ps)
        of_events = Intervals.union(end_ps - length_ps, end_ps) - self.quiet
        of_bytecode = self._bytecode.trimmed(min(scale, 1) * _BYTECODE_SHARE / share)
        return Tracing((of_events | of_bytecode) - elsewhere, share)


def tracing(execution: Execution, owners: Ownership, host: int, own: Intervals) -> Tracing:
    """By the steps that ran outside the trace, or else by an estimate. `own` is left out anyway."""
    steps, blocked = execution.host_steps[host], execution.graph.hosts[host].blocked
    tracer, elsewhere = _Tracer(execution, owners, host), own | blocked
    estimate = tracer.at(1, _ESTIMATED_SHARE, elsewhere)
    if (speed := true_speed.measure(execution.history(host), steps)) is None:
        return estimate

    usual = steps.steady_loop[true_speed.are_usual(steps.steady_loop.length_ps)]

    def per_step_ps(stretches: Intervals) -> float:
        """Over the same steps as the speed, so that no cost is taken off twice."""
        return float(stretches.within(usual.start_ps, usual.end_ps).mean())

    wanted_ps = max(speed.cost_ps - per_step_ps(own - blocked), 0)
    got_ps = estimate.share * per_step_ps(estimate.stretches)
    # A loop that waits for its device has time to spare, in which a cost does not show.
    spare_ps = per_step_ps(blocked)
    is_hidden = spare_ps > speed.doubt_ps and 0 <= got_ps - wanted_ps <= spare_ps
    if not got_ps or is_hidden or max(got_ps, wanted_ps) < speed.doubt_ps:
        return estimate._replace(measured=speed)
    scale, found = 1.0, estimate
    busy_ps = max(per_step_ps(steps.steady_loop - (tracer.quiet | elsewhere)), 1)
    share = float(np.clip(_ROOM * wanted_ps / busy_ps, _ESTIMATED_SHARE, _MOST_SHARE))
    for _ in range(_MOST_FITS):
        scale = min(scale * wanted_ps / max(got_ps, 1), _MOST_SCALE)
        found = tracer.at(scale, share, elsewhere)
        got_ps = found.share * per_step_ps(found.stretches)
        if abs(got_ps - wanted_ps) <= _FIT * speed.untraced_ps:
            break
    # Then the steps outside differ in some other way, as where the loop runs ahead of its work.
    if wanted_ps - got_ps > max(_MOST_MISS * wanted_ps, _SLIGHT_MISS * speed.untraced_ps):
        return estimate
    return found._replace(measured=speed)


def _polling(trace: Trace, ids: Array) -> Intervals:
    """When the loop reads the clock again and again. A tracer only lessens the number of rounds."""
    reads = ids[trace.is_named(ids, python.READS_CLOCK)]
    found = Intervals.union(trace.start_ps[reads], trace.end_ps(reads), _POLL_PS)
    count = found.count(trace.start_ps[reads])
    # A loop that times each of its items does other things too.
    return found[(count > _POLLS) & (_POLL_EVENTS * count >= found.count(trace.start_ps[ids]))]


def _slowed_bytecode(execution: Execution, owners: Ownership, host: int) -> Intervals:
    trace, loop = execution.trace, execution.threads.loop[host]
    if loop < 0 or not len(execution.python.event):
        return Intervals()
    quiet = execution.waits.quiet(host)
    running = trace.innermost_at(loop, quiet.start_ps)
    is_bytecode = (running >= 0) & owners.is_user_code(running)
    is_bytecode &= trace.self_ps[running] == trace.duration_ps[running]
    is_bytecode &= execution.work.kind[trace.parent[running]] < 0
    return quiet[is_bytecode]


def own_calls(execution: Execution, owners: Ownership, host: int, job: Array) -> Intervals:
    """When the loop is in the profiler's code, but for the calls that wrap some of the `job`."""
    trace, threads = execution.trace, execution.threads
    calls = threads.on_loop(execution.python.event, host)
    own = calls[owners.is_profilers(calls)]
    if len(own):
        held = union(job, calls[owners.is_user_code(calls)])
        while len(held := np.intersect1d(trace.ancestor(held, own), own)):
            own = excluding(own, held)
        own = own[~trace.is_named(own, python.PROFILER_WRAPPER)]
    pauses = trace.named(gpu_runtime.TRACER_PAUSE + gpu_runtime.PROFILER_CALL)
    pauses = union(pauses, trace.in_category([recorders.EVIDENCE]))
    return Intervals.of(trace, union(own, trace.on_host(pauses, host))) | aside.pauses(trace, host)
