"""The time that a loop waits for a DataLoader, for Grain or for any Python iterator."""

from __future__ import annotations

import numpy as np

from ...attribution.code.ownership import Ownership
from ...attribution.ledger import Ledger
from ...execution.graph.changes import of_loop
from ...execution.input.fetches import Fetches
from ...execution.model import Execution
from ...frameworks import python
from ...trace.intervals import Intervals
from . import transforms, workers
from .causes import (
    BOUND_SHARE,
    LEAST_BLAME,
    Blame,
    Cause,
    HostInput,
    blamed,
    guilty_function,
    guilty_line,
)
from .workers import Workers


def analyse(execution: Execution, owners: Ownership, ledger: Ledger, fetches: Fetches) -> HostInput:
    trace, calls, found = execution.trace, fetches.event, HostInput.measured(fetches, ledger)
    timing = found.timing
    longest = calls[np.lexsort((timing.wait_ps, ~timing.is_startup))[-1]]
    cause = Cause(
        pipeline=fetches.loader,
        stage=trace.names[trace.name[longest]],
        short_name="the batch iterator" if fetches.loader == "Python" else fetches.loader,
        by_step_ps=timing.wait_ps,
        pattern=timing.pattern(timing.wait_ps),
        event=int(longest),
        events=calls,
        cure=of_loop(execution.graph, fetches.host, fetches.waiting),
        share=found.share,
    )
    found.causes = [cause]
    is_bound = found.share > BOUND_SHARE
    loader = workers.find(ledger.replay, fetches, cause.cure, is_bound)
    if loader and (is_bound or loader.were_ahead):
        cause.workers = loader
        if not (loader.is_starting or loader.is_handing_over):
            _in_workers(execution, owners, found, loader)
    else:
        cause.blame = guilty_function(execution, owners, fetches)
        cause.blame = cause.blame or _in_library(execution, owners, fetches)
    return found


def _in_workers(execution: Execution, owners: Ownership, found: HostInput, loader: Workers) -> None:
    cause, untraced_share = found.causes[0], 1 - loader.step_ps / loader.untraced_ps
    if loader.were_ahead:
        cause.is_coming, cause.share = True, untraced_share
        cause.speedup = loader.untraced_ps / loader.step_ps
    elif loader.is_slowed_by_tracer:
        waiting = found.fetches.waiting.trimmed(untraced_share / found.share)
        cause.cure = of_loop(execution.graph, found.host, waiting)
    trace, fetches = execution.trace, loader.fetches
    lines, during = execution.lines.event, Intervals.of(trace, fetches)
    lines = lines[np.isin(trace.process_of(lines), trace.process_of(fetches))]
    cause.blame = guilty_line(owners, lines, during, int(trace.duration_ps[fetches].sum()))
    if culprit := transforms.guilty_function(trace, owners, fetches):
        traced = blamed(owners, culprit, during, owners.main_callee(culprit.calls))
        cause.blame = traced._replace(call=cause.blame.call) if cause.blame else traced
    cause.blame = cause.blame or transforms.longest_span(trace, fetches)


def _in_library(execution: Execution, owners: Ownership, fetches: Fetches) -> Blame | None:
    """Whether a library's dataset or its collating takes the time."""
    trace = execution.trace
    ids = trace.on_host(execution.python.event, fetches.host)
    ids = ids[trace.is_named(ids, python.LOADING)]
    found = owners.culprit(ids[trace.ancestor(ids, fetches.event) >= 0], fetches.waiting)
    return (
        blamed(owners, found, fetches.waiting)._replace(call=-1)
        if found and found.share > LEAST_BLAME
        else None
    )
