"""Tracks that the timeline shows but the profile does not record: steps, modules and scopes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...analysis.analyses import Analyses
from ...analysis.ops.scopes import Scopes
from ...execution.steps.bounds import HostSteps
from ...frameworks import NAMES, xla
from ...frameworks.recorders import STEP
from ...hlo.events import HloEvents
from ...trace.arrays import Array, Interner, appended, groups, ints, run_starts
from ...trace.model import PS_PER_US, Trace
from ...trace.nesting import depths

_LONG_PAUSE_PS = 1000 * PS_PER_US
# Beyond these, working out every event's scope would hold up the first screen.
_QUICK_HLO_BYTES, _QUICK_OPS = 5_000_000, 200_000


@dataclass(frozen=True, eq=False)
class SummaryTrack:
    """Slices on lanes. Those of one lane are in time order and do not overlap."""

    host: str
    process: str
    name: str
    start_ps: Array
    duration_ps: Array
    lane: Array
    label: Array
    labels: list[str]
    is_folded: bool = False
    event: Array | None = None
    """On the critical path alone: the event that each slice stands for, or -1."""


def summary_tracks(analyses: Analyses) -> list[SummaryTrack]:
    trace, execution = analyses.trace, analyses.execution
    # Without a device to wait for, the steps that a recording counted are already a track.
    tracks = [
        _step_track(trace, each)
        for each in execution.steps
        if execution.work.has_device(each.host) or not trace.is_in(each.marks.event[0], [STEP])
    ]
    tracks += _module_tracks(trace, execution.modules.events)
    ops = len(execution.work.on_devices) + len(execution.work.host_ops)
    if ops < _QUICK_OPS and not has_much_hlo(trace):
        tracks += _scope_tracks(trace, analyses.scopes)
    return tracks


def has_much_hlo(trace: Trace) -> bool:
    return sum(map(len, trace.programs.values())) >= _QUICK_HLO_BYTES


def _step_track(trace: Trace, steps: HostSteps) -> SummaryTrack:
    track, count = trace.tracks[trace.track[steps.marks.event[0]]], len(steps.start_ps)
    name = "Steps (inferred)" if steps.marks.inferred else "Steps"
    labels = [f"step {number}" for number in steps.marks.number.tolist()]
    lane = np.zeros(count, np.int32)
    return SummaryTrack(
        track.host,
        track.process,
        name,
        steps.start_ps,
        steps.duration_ps,
        lane,
        np.arange(count),
        labels,
    )


def _module_tracks(trace: Trace, hlo: HloEvents) -> list[SummaryTrack]:
    """A TPU records its modules; elsewhere they follow from the ops."""
    modules = Interner[str]()
    module = ints([modules[name] for name in hlo.module])[hlo.op]
    recorded = {
        _process(trace, track)
        for track in np.unique(trace.track[trace.in_category(NAMES.module_runs)])
    }
    # Runs of one module that follow each other are told apart by their id.
    run = trace.arg(hlo.event, xla.RUN_KEY).ints()[0]
    return [
        _stretches(trace, "XLA modules", hlo.event[at], [module[at]], list(modules), run[at])
        for at in _by_process(trace, hlo.event)
        if _process(trace, trace.track[hlo.event[at[0]]]) not in recorded
    ]


def _scope_tracks(trace: Trace, scopes: Scopes) -> list[SummaryTrack]:
    depth = depths(scopes.parent.astype(np.int32))
    found = []
    for at in _by_process(trace, scopes.event):
        node, levels = scopes.node[at], []
        for level in range(int(depth[node].max()), 0, -1):
            levels.append(np.where(depth[node] == level, node, -1))
            node = np.where(depth[node] == level, scopes.parent[node], node)
        if levels:
            found.append(
                _stretches(
                    trace, "Scopes", scopes.event[at], levels[::-1], scopes.label, is_folded=True
                )
            )
    return found


def _process(trace: Trace, track: int) -> tuple[str, str]:
    return trace.tracks[track].host, trace.tracks[track].process


def _by_process(trace: Trace, ids: Array) -> Iterator[Array]:
    """Positions in `ids`, in time order, for each process."""
    for _, at in groups(trace.track_process[trace.track[ids]]):
        yield at[np.argsort(trace.start_ps[ids[at]], kind="stable")]


def _stretches(
    trace: Trace,
    name: str,
    ids: Array,
    levels: list[Array],
    labels: list[str],
    run: Array | None = None,
    is_folded: bool = False,
) -> SummaryTrack:
    """On each lane, a slice over each stretch of events that have one label (-1 for none)."""
    start_ps, end_ps = trace.start_ps[ids], trace.end_ps(ids)
    # A long pause ends a stretch, so that it does not seem to fill the time between steps.
    pause_ps = start_ps[1:] - np.maximum.accumulate(end_ps)[:-1]
    piece = appended(0, np.cumsum(pause_ps > _LONG_PAUSE_PS))
    columns = []
    for lane, label in enumerate(levels):
        first = np.flatnonzero(run_starts(label, piece, piece if run is None else run))
        until_ps = np.maximum.reduceat(end_ps, first)
        # Events on several threads overlap, but slices on one lane must not.
        until_ps[:-1] = np.minimum(until_ps[:-1], start_ps[first[1:]])
        kept = label[first] >= 0
        first = first[kept]
        columns.append(
            (
                start_ps[first],
                until_ps[kept] - start_ps[first],
                np.full(len(first), lane),
                label[first],
            )
        )
    start_ps, duration_ps, lanes, label = (
        np.concatenate(column) for column in zip(*columns, strict=True)
    )
    host, process = _process(trace, trace.track[ids[0]])
    return SummaryTrack(host, process, name, start_ps, duration_ps, lanes, label, labels, is_folded)
