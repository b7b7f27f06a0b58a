"""What is worth fixing, ranked by the share of the steps' time at stake."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ..analysis import idle as gaps
from ..analysis.input import verdict
from ..frameworks import vocabulary as words
from ..trace.arrays import Array, ints
from ..trace.frames import from_rows, us
from ..trace.intervals import Intervals
from ..trace.model import PS_PER_US
from ..units import counted, duration, percent, size
from .advice import Advice
from .remedies import remedy

if TYPE_CHECKING:
    from ..analysis.analyses import Analyses

# The shares of time below which a rule stays quiet.
_WORTH_FIXING, _LAUNCH_BOUND, _HOST_BOUND, _DOMINANT = 0.05, 0.15, 0.2, 0.3
_NEARLY_FULL = 0.9
_TINY_KERNEL_PS = 20 * PS_PER_US


class Finding(NamedTuple):
    kind: str
    title: str
    advice: Advice
    saving_share: float
    event: int
    events: Array


class _Loop:
    """The time that a host's shares are taken of: its steps after warm-up, or else the run."""

    def __init__(self, analyses: Analyses, host: int) -> None:
        trace = self.trace = analyses.trace
        self.host = host
        self.steps = next((each for each in analyses.steps if each.host == host), None)
        self.start_ps, self.end_ps = ints([0]), ints([trace.span_ps])
        if self.steps:
            steady = ~self.steps.is_warmup
            self.start_ps, self.end_ps = self.steps.start_ps[steady], self.steps.end_ps[steady]
        elif len(work := trace.on_host(analyses.activity.device_work, host)):
            self.start_ps, self.end_ps = (
                trace.start_ps[work].min(keepdims=True),
                trace.end_ps(work).max(keepdims=True),
            )
        self.total_ps = max(int((self.end_ps - self.start_ps).sum()), 1)
        self.noun = "step time" if self.steps else "the run"
        self.where = f" on {trace.hosts[host]}" if len(trace.hosts) > 1 else ""

    def holds(self, time_ps: Array) -> Array:
        step = np.searchsorted(self.start_ps, time_ps, "right") - 1
        return (step >= 0) & (time_ps < self.end_ps[step])

    def share(self, moments: Intervals) -> float:
        return float(moments.within(self.start_ps, self.end_ps).sum() / self.total_ps)

    def said(self, share: float) -> str:
        return f"{percent(share)} of {self.noun}{self.where}"

    def longest(self, ids: Array) -> int:
        held = self.holds(self.trace.start_ps[ids])
        return int(ids[np.lexsort((self.trace.duration_ps[ids], held))[-1]])


def find(analyses: Analyses) -> list[Finding]:
    """Of each kind, the worst among the hosts."""
    found = [*_input(analyses), *_memory(analyses)]
    for host in range(len(analyses.trace.hosts)):
        loop = _Loop(analyses, host)
        for rule in (_idle_device, _exposed, _compilation, _dominant_op):
            found += rule(analyses, loop)
    worst: dict[str, Finding] = {}
    for finding in sorted(found, key=lambda each: -each.saving_share):
        worst.setdefault(finding.kind, finding)
    return list(worst.values())


def frame(found: list[Finding]) -> pd.DataFrame:
    rows = [(f.title, f.advice.as_text(), f.saving_share, f.event, f.kind) for f in found]
    return from_rows(
        rows, {"title": str, "advice": str, "saving_share": float, "event": np.int64, "kind": str}
    )


def _input(analyses: Analyses) -> Iterator[Finding]:
    found = verdict.worst(analyses.inputs)
    if found and analyses.input.input_bound:
        cause, share = found.causes[0], found.rhythm.steady_share * (1 - found.rhythm.hidden_share)
        yield Finding(
            "input", analyses.input.summary, cause.advice, share, cause.event, cause.events
        )


def _idle_device(analyses: Analyses, loop: _Loop) -> Iterator[Finding]:
    trace = analyses.trace
    for device in (each for each in analyses.gaps if each.host == loop.host):
        held = loop.holds(device.start_ps)
        sync_ps, late_ps, host_ps = (
            device.by_cause_ps[c] * held for c in (gaps.SYNC, gaps.LAUNCHING, gaps.HOST)
        )
        if (share := sync_ps.sum() / loop.total_ps) > _WORTH_FIXING:
            calls = device.sync[sync_ps > 0]
            syncs = counted(len(calls), "synchronisation")
            title = f"The device sits idle after {syncs}: {loop.said(share)}."
            advice = remedy("synchronisation", analyses.trace)
            yield Finding(
                "synchronisation", title, advice, share, int(device.sync[sync_ps.argmax()]), calls
            )
        is_tiny = trace.duration_ps[device.event] < _TINY_KERNEL_PS
        tiny = device.event[(late_ps > 0) & is_tiny]
        if (share := late_ps[is_tiny].sum() / loop.total_ps) > _LAUNCH_BOUND and len(tiny) >= 20:
            usual = duration(us(np.median(trace.duration_ps[tiny])))
            title = (
                f"Launch-bound: the device waits {loop.said(share)} for {len(tiny):,} tiny "
                f"kernels of about {usual}."
            )
            advice = remedy("launch", analyses.trace)
            yield Finding("launch", title, advice, share, int(tiny[len(tiny) // 2]), tiny)
        if (share := host_ps.sum() / loop.total_ps) > _HOST_BOUND:
            title = (
                f"The device waits {loop.said(share)} for the host, in "
                f"{counted(int((host_ps > 0).sum()), 'gap')} of up to "
                f"{duration(us(host_ps.max()))}."
            )
            advice = remedy("host", analyses.trace)
            event = int(device.event[host_ps.argmax()])
            yield Finding("host", title, advice, share, event, device.event[host_ps > 0])


def _exposed(analyses: Analyses, loop: _Loop) -> Iterator[Finding]:
    trace, activity = analyses.trace, analyses.activity
    work = (
        activity.on_device
        if len(trace.on_host(activity.device_work, loop.host))
        else activity.on_cpu
    )
    covered = None
    for part, what in (("collective", "Collectives"), ("copy", "Copies")):
        if not len(ids := trace.on_host(work[part], loop.host)):
            continue
        covered = covered or Intervals.of(trace, trace.on_host(work["compute"], loop.host))
        before, covered = loop.share(covered), covered | Intervals.of(trace, ids)
        if (share := loop.share(covered) - before) > _WORTH_FIXING:
            calls = counted(len(ids), "call")
            title = f"{what} run with no compute beside them for {loop.said(share)} ({calls})."
            yield Finding(part, title, remedy(part, trace), share, loop.longest(ids), ids)


def _compilation(analyses: Analyses, loop: _Loop) -> Iterator[Finding]:
    trace = analyses.trace
    ids = trace.on_host(analyses.activity.compilations, loop.host)
    if not len(ids):
        return
    compiling = Intervals.of(trace, ids)
    took = duration(us(compiling.total_ps))
    # Warm-up counts here: a step that compiles may have been set apart for just that.
    every = loop.steps
    steps = np.count_nonzero(compiling.within(every.start_ps, every.end_ps)) if every else 0
    share = compiling.total_ps / max(trace.span_ps, 1)
    if steps > 1:
        share = max(share, loop.share(compiling))
        cost = f"{took}, {percent(share)} of the time"
        title = f"{steps} steps compile or trace again{loop.where}, for {cost}."
        advice = remedy("recompilation", analyses.trace)
    else:
        title = f"Compiling takes {took}{loop.where}: {percent(share)} of the profile."
        advice = remedy("compilation", analyses.trace)
    if share > _WORTH_FIXING:
        yield Finding("compilation", title, advice, share, loop.longest(ids), ids)


def _dominant_op(analyses: Analyses, loop: _Loop) -> Iterator[Finding]:
    trace, activity = analyses.trace, analyses.activity
    on_device = len(trace.on_host(activity.device_work, loop.host)) > 0
    ids = trace.on_host(
        (activity.on_device if on_device else activity.on_cpu)["compute"], loop.host
    )
    compiled = trace.on_host(analyses.modules.events.event, loop.host)
    if not on_device:
        # The op that calls a compiled program, or waits for input, is not where the work is.
        ids = np.intersect1d(ids, compiled) if len(compiled) else ids
        ids = ids[~trace.is_named(ids, words.INPUT_OP_TYPE.search)]
    totals = np.bincount(trace.name[ids], trace.self_ps[ids], len(trace.names))
    # In a model of a few ops one of them has to lead.
    if np.count_nonzero(totals) < 5 or totals.max() < 0.4 * totals.sum():
        return
    own = ids[trace.name[ids] == totals.argmax()]
    share = (
        loop.share(Intervals.of(trace, own)) * totals.max() / max(trace.duration_ps[own].sum(), 1)
    )
    if share > _DOMINANT:
        name = trace.names[totals.argmax()].partition(" = ")[0].lstrip("%")[:80]
        title = f"One op, {name}, takes {loop.said(share)}, in {counted(len(own), 'call')}."
        advice = remedy("op", analyses.trace)
        yield Finding("op", title, advice, share, loop.longest(own), own)


def _memory(analyses: Analyses) -> Iterator[Finding]:
    for each in analyses.allocators:
        if each.capacity_bytes and each.peak_bytes > _NEARLY_FULL * each.capacity_bytes:
            title = (
                f"Memory is nearly full: {each.name} peaks at {size(each.peak_bytes)} of "
                f"{size(each.capacity_bytes)}."
            )
            advice = remedy("memory", analyses.trace)
            peak = each.event[each.peak : each.peak + 1]
            yield Finding("memory", title, advice, 0.0, int(peak[0]), peak)
