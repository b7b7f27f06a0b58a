"""A run's ledger as costs in a mean step: by activity, by line of the user's code, and by owner."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import numpy as np

from ...attribution.activities import MODEL, SET_APART, Activity
from ...attribution.code import source_code
from ...attribution.entries import Entries
from ...frameworks import NAMES, python, recorders
from ...trace.arrays import Array, Interner, appended, ints, joined, union
from ...trace.frames import us
from ...trace.intervals import Intervals
from .costs import Costs, cost_frame, nothing
from .sample import StepSample, watched

# The time of the model in which nothing computes is set apart from its passes.
LAUNCHING = "launching"
_ACTIVITIES = [*(each.name for each in Activity), LAUNCHING]
# What differs between two runs in the name of one event: addresses, ids and line numbers.
_INCIDENTAL = re.compile(r" at 0x[0-9a-f]+|(?<=\.py)(?:\(\d+\)|:\d+)|(?<=#)\d+$")


def _path(sample: StepSample) -> Entries:
    return sample.analyses.attribution.entries(sample.host)


def _jobs_ps(path: Entries) -> Array:
    """Of each piece, what is not the profiler's. What happens once is the job's, if it counts."""
    own_ps = path.own_ps * (path.activity != Activity.profiler)
    return np.where(np.isin(path.activity, SET_APART), path.end_ps - path.start_ps, own_ps)


def _summed(code: Array, mean_ps: Array, event: Array, **texts: Any) -> Costs:
    """`code` indexes each list of `texts`, or is -1."""
    totals_ps = np.bincount(code + 1, mean_ps, len(texts["name"]) + 1)[1:]
    frame = cost_frame(us(totals_ps), **texts)
    return Costs(frame[totals_ps > 0], lambda row: union(event[(code == row) & (event >= 0)]))


def _sight(path: Entries) -> Array:
    """The event that shows each piece. A step's marker would light up the whole step."""
    event = np.where(path.op >= 0, path.op, path.event)
    event[np.isin(event, path.execution.threads.markers)] = -1
    return np.where(event >= 0, event, path.caller)


def activities(sample: StepSample) -> Costs:
    """They add up to the step."""
    path = _path(sample)
    ledger, weight, jobs_ps = path.ledger, sample.weight_at(path.start_ps), _jobs_ps(path)
    work = path.execution.work
    is_idle = ~ledger.is_running & work.computes_on_cpu(sample.host) | ledger.device_idle
    code = path.activity.astype(np.int64)
    code[np.isin(code, MODEL) & is_idle[path.row]] = _ACTIVITIES.index(LAUNCHING)
    profilers_ps = (path.end_ps - path.start_ps - jobs_ps) @ weight
    return _summed(
        appended(code, Activity.profiler),
        appended(jobs_ps * weight, profilers_ps),
        appended(_sight(path), -1),
        name=_ACTIVITIES,
    )


def owners(sample: StepSample) -> Costs:
    """The kernel, op, call or span that runs on the critical path."""
    path, trace = _path(sample), sample.analyses.trace
    event, names = _sight(path), Interner[str]()
    mean_ps = _jobs_ps(path) * sample.weight_at(path.start_ps)
    # A trace of something other than a model's loop has no path to follow.
    if path.execution.threads.loop[sample.host] < 0 and (event < 0).all():
        event = np.arange(len(trace))
        mean_ps = trace.self_ps * sample.weight(event)
    event[(event >= 0) & trace.is_in(event, recorders.LINES + NAMES.bookkeeping)] = -1
    of_name = np.full(len(trace.names), -1)
    used = np.unique(trace.name[event[event >= 0]])
    of_name[used] = [names[_INCIDENTAL.sub("", trace.names[name])] for name in used]
    code = np.where(event >= 0, of_name[trace.name[event]], -1)
    return _summed(code, mean_ps, event, name=list(names))


def lines(sample: StepSample) -> Costs:
    """By line, or by function from a tracer's calls. Input is the workers' while they work."""
    path, execution = _path(sample), sample.analyses.execution
    trace, calls = execution.trace, execution.python
    frames = sample.analyses.attribution.owners.frames(sample.host)
    if not len(frames):
        return nothing(sample)
    mean_ps = _jobs_ps(path) * sample.weight_at(path.start_ps)
    fetching = frames[execution.threads.in_workers[trace.track[frames]]]
    is_wait = (path.activity == Activity.input) & (mean_ps > 0)
    start_ps, end_ps = path.start_ps[is_wait], path.end_ps[is_wait]
    covered = Intervals.of(trace, fetching).within(start_ps, end_ps) / np.maximum(
        end_ps - start_ps, 1
    )
    fetching_ps = execution.lines.self_ps(fetching, Intervals.union(start_ps, end_ps))
    fetching_ps = fetching_ps * (mean_ps[is_wait] @ covered / max(fetching_ps.sum(), 1))
    mean_ps[is_wait] *= 1 - covered

    frame = joined([path.frame, fetching])
    used, code = np.unique(np.where(frame >= 0, calls.function_of(frame), -1), return_inverse=True)
    sources = [source_code.locate(calls.functions[each]) for each in used[used >= 0]]
    return _summed(
        code - (used < 0).sum(),
        appended(mean_ps, fetching_ps),
        frame,
        name=[str(each) for each in sources],
        origin=[each.text for each in sources],
        level="line" if execution.lines.are_recorded(sample.host) else "call",
    )


def untraced_lines(sample: StepSample) -> Costs:
    """The loop's innermost line, in steps that have no ledger."""
    history, rows = watched(sample.analyses, sample.host), sample.untraced
    assert history is not None and rows is not None
    totals_ps = Counter[str]()
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
        for stack, time_ps in history.lines(run[0], run[-1] + 1).items():
            own = [name for category, name in stack if category in recorders.LINES]
            totals_ps.update(dict.fromkeys(own[-1:], time_ps))
    texts = [source_code.locate(python.parse_line(e, history.source)).text for e in totals_ps]
    mean_us = us(ints(list(totals_ps.values()))) / len(rows)
    return Costs(cost_frame(mean_us, name=list(totals_ps), origin=texts, level="line"))
