"""A loop that could run, but has to wait: for the GIL, or for a core."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....analysis import settings
from ....attribution.activities import Activities, Activity
from ....attribution.ledger import Ledger
from ....attribution.loop import Loop
from ....execution.graph.replay import Change
from ....frameworks import recorders
from ....frameworks import settings as names
from ....trace.arrays import Array, ints
from ....trace.intervals import Intervals
from ....trace.model import PS_PER_US
from ... import thresholds
from ...claim import Claim, Outside, Sight

# A loop that waits for its batch meanwhile has that to cure first.
_NOT_THE_STEPS = (Activity.first_use, Activity.compilation, Activity.profiler, Activity.input)
# About how long a thread keeps a core that others want.
_TURN_PS = 4000 * PS_PER_US
# Threads that are ready to run for this share of the time do not sleep while they wait.
_AWAKE_SHARE = 0.7


class HeldGil(NamedTuple):
    thread: str
    callee: str


class NoCore(NamedTuple):
    cores: float
    is_throttled: bool
    has_workers: bool
    since_step: int
    """Where only the later steps wait, the first of them. Otherwise -1."""


class TooManyThreads(NamedTuple):
    threads: int
    cores: float


class _Load(NamedTuple):
    """What the whole process had of the cores while it was traced."""

    wall_us: float
    user_us: float
    system_us: float
    core_wait_us: float
    throttled_us: float
    threads: float

    @classmethod
    def of(cls, loop: Loop) -> _Load:
        noted = settings.recorded(loop.trace, loop.host, "load")
        values = map(noted.get, cls._fields)
        return cls(*(each if isinstance(each, int | float) else 0 for each in values))


def for_gil(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[HeldGil]]:
    loop, pauses = activities.loop, activities.pauses
    trace, ids = loop.trace, pauses.events(recorders.GIL_WAIT)
    own = pauses.for_gil - activities.during(*_NOT_THE_STEPS)
    # It is for the other thread too that the loop then waits on its way back to a core.
    if own.total_ps > 2 * pauses.for_core.total_ps:
        own |= activities.during(Activity.waiting_for_core)
    by_holder = Counter[tuple[str, ...]]()
    holders = zip(
        *(trace.arg(ids, key).texts() for key in ("thread", "source", "callee")), strict=True
    )
    for holder, took_ps in zip(holders, trace.duration_ps[ids].tolist(), strict=True):
        by_holder[holder] += took_ps
    thread, line, callee = max(by_holder, key=by_holder.__getitem__, default=("", "", ""))
    source = settings.line(trace, line)
    outside = _of_block(activities, "gil_wait_ps", thresholds.WORTH_CURING)
    if outside or (len(own) and not _outlasts(activities)):
        cure = Change({loop.host: own})
        yield Claim(HeldGil(thread, callee), _sight(loop, ids), source, cure, outside=outside)


def for_core(
    activities: Activities, ledger: Ledger, taken: Change
) -> Iterator[Claim[NoCore] | Claim[TooManyThreads]]:
    loop, load = activities.loop, _Load.of(activities.loop)
    ids, own = (
        activities.pauses.events(recorders.CORE_WAIT),
        activities.during(Activity.waiting_for_core),
    )
    stated = settings.of_host(loop.trace, loop.host).get(names.CORES)
    cores = float(stated) if isinstance(stated, int | float) else 0.0
    is_throttled = load.throttled_us > thresholds.THROTTLED_SHARE * load.wall_us
    if _is_crowded(load, cores):
        yield _crowding(activities, load, cores, own if is_throttled else Intervals(), ids)
    outside = _of_block(activities, "core_wait_ps", thresholds.WORTH_MOVING)
    if not _is_crowded(load, cores) and (outside or (len(own) and not _outlasts(activities))):
        has_workers = bool(loop.execution.threads.in_workers.any())
        yield Claim(
            NoCore(cores, is_throttled, has_workers, _first_waiting(activities)),
            _sight(loop, ids),
            cure=Change({loop.host: own}),
            outside=outside,
        )


def _is_crowded(load: _Load, cores: float) -> bool:
    """Whether the threads that queue for the cores are the job's own."""
    cpu_us, offered_us = load.user_us + load.system_us, cores * load.wall_us
    are_many = load.threads > thresholds.CROWDED * cores > 0
    is_queued = cpu_us + load.core_wait_us > thresholds.CROWDED * offered_us
    return (
        are_many
        and is_queued
        and (2 * cpu_us > offered_us or load.threads >= 2 * thresholds.CROWDED * cores)
    )


def _crowding(
    activities: Activities, load: _Load, cores: float, throttled: Intervals, ids: Array
) -> Claim[TooManyThreads]:
    """Threads that take turns do the same work, so only the turning is lost.

    Where they sleep between turns, the kernel's time tells how much: they spin for about as long
    first. Where they never sleep, each op has them spin until all have had a turn or two.
    """
    loop, lines = activities.loop, activities.loop.execution.lines
    cpu_us = load.user_us + load.system_us
    parallel = loop.in_framework if loop.computes else loop.in_model
    parallel = (parallel if len(parallel) else loop.steps) & loop.steps
    parallel -= activities.pauses.slight_waits
    waiting = activities.during(Activity.waiting_for_core) & parallel
    lost_ps = 2 * load.system_us / max(cpu_us, 1) * parallel.total_ps
    do_spin = cpu_us + load.core_wait_us > _AWAKE_SHARE * load.threads * load.wall_us
    if do_spin and loop.computes:
        ops = Intervals.of(loop.trace, loop.ops) & loop.steps
        lost_ps = max(lost_ps, np.minimum(ops.length_ps, 2 * _TURN_PS * load.threads / cores).sum())
    lost_ps = min(
        max(lost_ps, waiting.total_ps * (do_spin and not loop.computes)), 0.9 * parallel.total_ps
    )
    own = waiting.trimmed(lost_ps / max(waiting.total_ps, 1))
    own |= (parallel - waiting).trimmed(
        (lost_ps - own.total_ps) / max((parallel - waiting).total_ps, 1)
    )
    culprit = loop.owners.culprit(lines.on_loop(lines.event, loop.host), parallel)
    source = settings.source(loop.trace, loop.host, names.TORCH_THREADS)
    if not (source.file and loop.computes) and culprit:
        source = loop.owners.source(culprit.longest)
    return Claim(
        TooManyThreads(int(load.threads), cores),
        _sight(loop, ids),
        source,
        Change(
            {loop.host: own | throttled | (activities.during(Activity.waiting_for_core) - parallel)}
        ),
        least_speedup=thresholds.WORTH_MOVING,
        key="threads",
    )


def _sight(loop: Loop, ids: Array) -> Sight:
    return Sight(loop.longest(ids), ids) if len(ids) else Sight(-1, ints())


def _outlasts(activities: Activities) -> bool:
    return activities.block is not None and activities.block.outlasts_trace


def _of_block(activities: Activities, column: str, least_speedup: float) -> Outside | None:
    """Such waits come and go, so where most steps were not traced it is they that tell."""
    if not (activities.block and _outlasts(activities)):
        return None
    found = Outside.saving(activities.block.share(getattr(activities.block.history, column)))
    return found if found.speedup >= least_speedup else None


def _first_waiting(activities: Activities) -> int:
    """The step before which lies a quarter of the block or more, and hardly any of the waiting."""
    if not (block := activities.block) or not len(block.rows):
        return -1
    so_far_ps = block.history.core_wait_ps[block.rows].cumsum()
    first = int(so_far_ps.searchsorted(0.05 * so_far_ps[-1]))
    return int(block.history.number[block.rows[first]]) if 4 * first > len(so_far_ps) else -1
