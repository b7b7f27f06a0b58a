"""What a DataLoader's workers spend on a batch, and how many of them would keep up."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...execution.graph.replay import Change, Replay
from ...execution.input import workers
from ...execution.input.fetches import Fetches
from ...frameworks import recorders
from ...trace.arrays import Array, appended, union
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US

# From this share of their time on, it is the workers' own work that the loop waits for.
_BUSY_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Workers:
    """Those of the loader that a loop waits for most. Times are means for one batch."""

    fetches: Array
    count: int
    cores: float
    batch_ps: float
    """With a core to itself, and no tracer."""
    cpu_ps: float
    tracer_share: float
    """Of the time that the fetches were recorded to take."""
    step_ps: float
    """How long the loop would take over a batch if it never waited."""
    recorded_ps: float
    """How long it did take."""
    loop_cpu_ps: float
    busy_share: float
    """Of the workers' time, with any in which they wait for a core."""
    starting_share: float
    """Of the waiting: the part before the batch's fetch had begun."""
    handing_share: float
    """The part after it had ended."""
    are_kept: bool
    """Whether the same processes serve one epoch after another."""

    @property
    def were_ahead(self) -> bool:
        """Whether the steps took batches faster than they are made, which cannot go on.

        A loader's queue fills while a profiler starts, and may hold enough for a whole window.
        """
        return self.batch_ps / self.count > 1.25 * self.recorded_ps

    @property
    def is_slowed_by_tracer(self) -> bool:
        return self.tracer_share > 0.1

    @property
    def is_starting(self) -> bool:
        return self.starting_share > 0.5 and self.busy_share < _BUSY_SHARE

    @property
    def is_handing_over(self) -> bool:
        """A worker that is busy with its next batch is slow to hand over too, as a symptom."""
        return self.handing_share > 0.5 and self.busy_share < _BUSY_SHARE

    @property
    def needed(self) -> int:
        return max(math.ceil(self.batch_ps / self.step_ps), 1)

    @property
    def cores_needed(self) -> float:
        return (self.cpu_ps + self.loop_cpu_ps) / self.step_ps

    @property
    def least_ps(self) -> float:
        """The time from batch to batch with any number of workers."""
        return max(self.step_ps, (self.cpu_ps + self.loop_cpu_ps) / self.cores)

    @property
    def untraced_ps(self) -> float:
        """The time from batch to batch with these workers, were they not traced."""
        return max(self.least_ps, self.batch_ps / self.count)


def find(replay: Replay, asks: Fetches, cure: Change, is_bound: bool) -> Workers | None:
    """None unless recorded workers are what the loop waits for. `cure` takes that waiting away."""
    trace, host = replay.graph.trace, asks.host
    waits = trace.on_host(trace.in_category([recorders.WORKER_WAIT]), host)
    if not len(waits):
        return None
    loader = trace.arg(waits, "loader").ints()[0]
    waits = waits[loader == np.bincount(loader, trace.duration_ps[waits]).argmax()]
    fetch, wait = workers.awaited(trace)
    count = max(int(trace.arg(waits[:1], "num_workers").ints()[0][0]), 1)
    # The workers' first start is a one-off. Those of later epochs are not.
    is_opening = np.isin(wait, waits[:count]) & (trace.arg(fetch, "is_first").ints()[0] > 0)
    lasting = np.isin(wait, waits)
    # With many workers, a short window may hold no other batches.
    if (lasting & ~is_opening).any() or not is_bound:
        lasting &= ~is_opening
    fetch, wait, asking = fetch[lasting], wait[lasting], Intervals.of(trace, asks.event)
    # Between two epochs, the loop also waits while it ends the old workers and starts the new.
    firsts = wait[trace.arg(fetch, "is_first").ints()[0] > 0]
    since_ps = appended(0, trace.end_ps(waits))[np.searchsorted(waits, firsts)]
    restarting = Intervals.union(since_ps, trace.start_ps[firsts]) & asks.waiting
    own = Intervals.of(trace, waits) | restarting
    is_for_others = (own & asking).total_ps < 0.5 * asking.total_ps
    if not len(fetch) or (is_bound and is_for_others):
        return None

    # A worker's first batch opens files, imports modules and sets up the way for the rest.
    is_first = trace.arg(fetch, "is_first").ints()[0] > 0
    usual = fetch if is_first.all() else fetch[~is_first]
    cpu_ps, queued_ps, tracer_ps = (
        trace.arg(usual, key).floats() * PS_PER_US for key in ("cpu_us", "queued_us", "tracer_us")
    )
    running_ps = np.maximum(trace.duration_ps[usual] - queued_ps, 1)
    tracer_ps = np.minimum(tracer_ps, 0.9 * np.minimum(cpu_ps, running_ps))
    # A step may take several batches, as it does where gradients are accumulated.
    steps = replay.graph.hosts[host].steps
    batches = max(int(steps.steady_loop.count(trace.middle_ps(waits)).sum()), 1)
    step_ps = max(float(replay.steady_ps(cure)[host]) / batches, 1)
    recorded_ps = max(steps.steady.total_ps / batches, 1)
    loop_cpu_ps = np.diff(trace.arg(waits, "loop_cpu_us").floats()) * PS_PER_US
    start_ps, end_ps = trace.start_ps[wait], trace.end_ps(wait)
    before_ps = np.clip(trace.start_ps[fetch], start_ps, end_ps) - start_ps
    after_ps = end_ps - np.clip(trace.end_ps(fetch), start_ps, end_ps)
    waited_ps = max(float((end_ps - start_ps).sum() + restarting.total_ps), 1)
    return Workers(
        fetches=union(usual),
        count=count,
        cores=float(trace.arg(waits[:1], "cores").floats()[0]),
        batch_ps=float((running_ps - tracer_ps).mean()),
        cpu_ps=float((cpu_ps - tracer_ps).mean()),
        tracer_share=float(tracer_ps.sum() / running_ps.sum()),
        step_ps=step_ps,
        loop_cpu_ps=min(float(loop_cpu_ps.mean()), step_ps) if len(loop_cpu_ps) else step_ps,
        recorded_ps=recorded_ps,
        busy_share=trace.duration_ps[usual].mean() / (count * recorded_ps),
        starting_share=(before_ps.sum() + after_ps[is_first].sum() + restarting.total_ps)
        / waited_ps,
        are_kept=len(np.unique(trace.process_of(fetch[is_first]))) < is_first.sum(),
        handing_share=after_ps[~is_first].sum() / waited_ps,
    )
