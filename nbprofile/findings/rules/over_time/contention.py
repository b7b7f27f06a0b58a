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
from ....attribution.over_time.block import Block
from ....attribution.over_time.pauses import SLIGHT_SHARE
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


def for_gil(activities: Activities, ledger: Ledger, taken: Change) -> Iterator[Claim[HeldGil]]:
    loop, pauses = activities.loop, activities.pauses
    trace, ids = loop.trace, pauses.events(recorders.GIL_WAIT)
    own = pauses.for_gil - activities.during(*_NOT_THE_STEPS)
    by_holder = Counter[tuple[str, ...]]()
    holders = zip(
        *(trace.arg(ids, key).texts() for key in ("thread", "source", "callee")), strict=True
    )
    for holder, took_ps in zip(holders, trace.duration_ps[ids].tolist(), strict=True):
        by_holder[holder] += took_ps
    thread, line, callee = max(by_holder, key=by_holder.__getitem__, default=("", "", ""))
    source = settings.line(trace, line)
    block = _outlasting(activities)
    outside = Outside.saving(block.share(block.history.gil_wait_ps)) if block else None
    if outside.speedup >= thresholds.WORTH_CURING if outside else len(own):
        cure = Change({loop.host: own})
        yield Claim(HeldGil(thread, callee), _sight(loop, ids), source, cure, outside=outside)


def for_core(
    activities: Activities, ledger: Ledger, taken: Change
) -> Iterator[Claim[NoCore] | Claim[TooManyThreads]]:
    loop, load = activities.loop, activities.pauses.load
    sight = _sight(loop, activities.pauses.events(recorders.CORE_WAIT))
    is_throttled = load.throttled_us > thresholds.THROTTLED_SHARE * load.wall_us
    if load.is_crowded:
        yield _crowding(activities, is_throttled, sight)
        return
    share = ledger.left_out_share(
        (ledger.activity == Activity.waiting_for_core) & ~ledger.is_hidden
    )
    # A block that is over within one turn on a core cannot tell how often it waits for the next.
    share *= (loop.steps - activities.pauses.for_core).total_ps > _TURN_PS
    if block := _outlasting(activities):
        steps, rows = block.history, block.rows
        share = float(steps.core_wait_ps[rows].sum() / max(steps.duration_ps[rows].sum(), 1))
    if share >= SLIGHT_SHARE:
        has_workers = bool(loop.execution.threads.in_workers.any())
        found = NoCore(load.cores, is_throttled, has_workers, _first_waiting(activities))
        yield Claim(found, sight, outside=Outside.saving(share))


def _crowding(activities: Activities, is_throttled: bool, sight: Sight) -> Claim[TooManyThreads]:
    """Threads that take turns do the same work, so only the turning is lost.

    Where they sleep between turns, the kernel's time tells how much: they spin for about as long
    first. Where they never sleep, each op has them spin until all have had a turn or two.
    """
    loop, lines, load = activities.loop, activities.loop.execution.lines, activities.pauses.load
    cpu_us, cores, waits = load.cpu_us, load.cores, activities.during(Activity.waiting_for_core)
    parallel = loop.in_framework if loop.computes else loop.in_model
    parallel = (parallel if len(parallel) else loop.steps) & loop.steps
    parallel -= activities.pauses.for_others
    waiting = waits & parallel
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
        sight,
        source,
        Change({loop.host: own | (waits if is_throttled else waits - parallel)}),
        least_speedup=thresholds.WORTH_MOVING,
        key="threads",
    )


def _sight(loop: Loop, ids: Array) -> Sight:
    return Sight(loop.longest(ids), ids) if len(ids) else Sight(-1, ints())


def _outlasting(activities: Activities) -> Block | None:
    """Such waits come and go, so where most steps were not traced it is they that tell."""
    return activities.block if activities.block and activities.block.outlasts_trace else None


def _first_waiting(activities: Activities) -> int:
    """The step before which lies a quarter of the block or more, and hardly any of the waiting."""
    if not (block := activities.block) or not len(block.rows):
        return -1
    so_far_ps = block.history.core_wait_ps[block.rows].cumsum()
    first = int(so_far_ps.searchsorted(0.05 * so_far_ps[-1]))
    return int(block.history.number[block.rows[first]]) if 4 * first > len(so_far_ps) else -1
