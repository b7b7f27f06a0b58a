"""What a host's loop waits for when it waits for input, whatever loads that input."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from ...attribution.code.library_calls import LibraryCalls
from ...attribution.code.ownership import Culprit, Ownership
from ...attribution.ledger import Ledger
from ...execution.graph.replay import Change
from ...execution.input.batch_timing import BatchTiming
from ...execution.input.fetches import Fetches
from ...execution.model import Execution
from ...frameworks import recorders
from ...trace.arrays import Array, excluding, ints, union
from ...trace.intervals import Intervals
from .workers import Workers

# Steps of which waiting for input takes more than this share are input-bound.
BOUND_SHARE = 0.1
# Less than this share of a wait, or of the workers' time, is not worth naming.
LEAST_BLAME = 0.3
# Below this share of the steps, a replay would change nothing that shows.
NEGLIGIBLE_SHARE = 0.005


class Blame(NamedTuple):
    """The function or the span that does the work of a stage."""

    name: str
    share: float
    call: int = -1
    """A call of the user's code in which to change it, or -1."""
    callee: str = ""
    is_span: bool = False
    library_calls: LibraryCalls = LibraryCalls()


@dataclass(eq=False)
class Cause:
    """A stage, and the waiting that it caused."""

    pipeline: str
    stage: str
    short_name: str
    by_step_ps: Array
    pattern: str
    event: int
    """Its call that caused the most waiting."""
    events: Array
    cure: Change
    share: float
    """Its part of the ledger's rows of input."""
    speedup: float = 1.0
    settings: Mapping[str, Any] = field(default_factory=dict)
    number: int = -1
    """Its position among a tf.data pipeline's stages."""
    blame: Blame | None = None
    workers: Workers | None = None
    python_share: float = 0
    """Of the wait: how much has Python running in the pipeline, where no function is named."""
    is_coming: bool = False
    """The steps lived on batches made before them, and `share` is for when those run out."""

    @property
    def label(self) -> str:
        return f"{self.blame.name} (in {self.short_name})" if self.blame else self.short_name


@dataclass(eq=False)
class HostInput:
    fetches: Fetches
    timing: BatchTiming
    share: float
    """What the waiting costs: its rows of the ledger."""
    waiting_share: float
    """The loop's waiting on the same footing, of which queued work may hide a part."""
    causes: list[Cause] = field(default_factory=list)
    """Most waiting first, except that a lasting cause goes before a start-up cost."""

    @classmethod
    def measured(cls, fetches: Fetches, ledger: Ledger) -> HostInput:
        steps, waiting = ledger.steps, fetches.waiting & ledger.steps.steady_loop
        left_out_ps = ledger.replay.discounts[ledger.host].within(waiting.start_ps, waiting.end_ps)
        waiting_share = min((waiting.total_ps - int(left_out_ps.sum())) / ledger.total_ps, 1)
        timing = fetches.timing.warm_from(
            int(steps.steady_loop.start_ps[0]) if steps.is_warmup[0] else 0
        )
        return cls(fetches, timing, ledger.share_during(fetches.waiting), waiting_share)

    @property
    def host(self) -> int:
        return self.fetches.host

    @property
    def is_bound(self) -> bool:
        return bool(self.causes) and (self.share > BOUND_SHARE or self.causes[0].is_coming)


def forecast(inputs: list[HostInput], ledgers: list[Ledger]) -> None:
    """One change to the code cures a stage on every host, so they are replayed together."""
    alike: dict[str, list[tuple[HostInput, Cause]]] = {}
    for found in inputs:
        for cause in found.causes:
            if not cause.is_coming:
                alike.setdefault(cause.stage, []).append((found, cause))
    for pairs in alike.values():
        cure = reduce(or_, (cause.cure for _, cause in pairs))
        bound = [found.host for found, _ in pairs if found.is_bound]
        for found, cause in pairs:
            cause.cure, cause.speedup = cure, 1 / (1 - min(cause.share, NEGLIGIBLE_SHARE))
            if cause.share > NEGLIGIBLE_SHARE:
                ledger = ledgers[found.host]
                stake = ledger.stake(Change({found.host: found.fetches.waiting}))
                cause.speedup = ledger.forecast(cure, stake, [found.host, *bound]).speedup


def worst(hosts: list[HostInput]) -> HostInput | None:
    """Hosts train in step, so the one that waits most sets the pace."""
    return max(hosts, key=lambda e: (e.is_bound, e.share, e.waiting_share), default=None)


def across_hosts(hosts: list[HostInput]) -> list[tuple[HostInput, Cause]]:
    """Every cause: the verdict's first, then by the waiting caused."""
    pairs = [(found, cause) for found in hosts for cause in found.causes]
    leader = worst(hosts)
    first = leader.causes[:1] if leader and leader.is_bound else []
    return sorted(pairs, key=lambda pair: (pair[1] not in first, -pair[1].by_step_ps.sum()))


def blamed(owners: Ownership, culprit: Culprit, during: Intervals, callee: str = "") -> Blame:
    """A library's transform is changed where the user's code calls it."""
    function = owners.python.function(culprit.longest)
    assert function is not None
    frame = int(owners.user_frame(ints([culprit.longest]))[0])
    calls = owners.library_calls(culprit.calls, during)
    return Blame(function.name, culprit.share, frame, callee, library_calls=calls)


def guilty_line(owners: Ownership, lines: Array, during: Intervals, whole_ps: int) -> Blame | None:
    """Of some lines, the one that takes most of `during`. Their threads have `whole_ps` in it."""
    culprit = owners.culprit(lines, during)
    if culprit is None:
        return None
    trace, python = owners.python.trace, owners.python
    line = python.functions[python.function_of(culprit.calls[:1])[0]]
    # A function's lines are cured together.
    is_beside = np.array([(e.file, e.name) == (line.file, line.name) for e in python.functions])
    own = trace.outermost(lines[is_beside[python.function_of(lines)]])
    share = during.within(trace.start_ps[own], trace.end_ps(own)).sum() / max(whole_ps, 1)
    if share <= LEAST_BLAME:
        return None
    calls = owners.library_calls(own, during)
    return Blame(line.name, min(float(share), 1), culprit.longest, library_calls=calls)


def guilty_function(execution: Execution, owners: Ownership, fetches: Fetches) -> Blame | None:
    """The user's function that runs within the calls or, meanwhile, on another thread."""
    trace, threads, calls = execution.trace, execution.threads, fetches.event
    if execution.lines.are_recorded(fetches.host):
        lines = _within_fetches(execution, fetches)
        return guilty_line(owners, lines, fetches.waiting, fetches.waiting.total_ps)
    users = trace.on_host(owners.users, fetches.host)
    users = users[~threads.in_workers[trace.track[users]]]
    is_inside = trace.at_or_above(users, calls) >= 0
    if trace.is_in(calls[:1], recorders.OF_LOOP).any():
        # These calls are on a track of their own, so only the times tell what they hold.
        during_ps = fetches.waiting.within(trace.start_ps[users], trace.end_ps(users))
        is_inside = during_ps > 0.9 * trace.duration_ps[users]
    elsewhere = trace.track[users] != threads.loop[fetches.host]
    # A thread's main function runs all along, whatever the thread is doing.
    elsewhere &= 2 * trace.duration_ps[users] < trace.span_ps
    found = owners.culprit(users[is_inside | elsewhere], fetches.waiting)
    return blamed(owners, found, fetches.waiting) if found and found.share > LEAST_BLAME else None


def _within_fetches(execution: Execution, fetches: Fetches) -> Array:
    """The lines that the loop's asking leads to, and those of other threads that come and go."""
    trace, lines, python = execution.trace, execution.lines, execution.python
    ids = trace.on_host(lines.event, fetches.host)
    on_loop = lines.on_loop(ids, fetches.host)
    line = python.function_of(on_loop)
    during_ps = fetches.waiting.within(trace.start_ps[on_loop], trace.end_ps(on_loop))
    is_input = 2 * np.bincount(line, during_ps) > np.bincount(line, trace.duration_ps[on_loop])
    inside, beside = on_loop[is_input[line]], on_loop[~is_input[line]]
    # The lines that lead to the whole loop are mostly in its waits too.
    start_ps, end_ps = trace.start_ps[inside], trace.end_ps(inside)
    holds_step = execution.host_steps[fetches.host].marks.fit_within(start_ps, end_ps)
    inside = inside[~holds_step | (Intervals.of(trace, beside).within(start_ps, end_ps) == 0)]
    elsewhere = excluding(ids[~execution.threads.in_workers[trace.track[ids]]], on_loop)
    # A thread that stays on one line for the whole run is waiting for something else.
    elsewhere = elsewhere[2 * trace.duration_ps[elsewhere] < trace.span_ps]
    return union(excluding(inside, trace.outermost(inside)), elsewhere)
