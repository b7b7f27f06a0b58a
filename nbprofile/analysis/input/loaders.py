"""The time that a loop waits for a DataLoader, for Grain or for any Python iterator."""

from __future__ import annotations

from functools import reduce
from operator import or_

import numpy as np

from ...advice import Advice
from ...execution.changes import of_loop
from ...execution.fetches import Fetches
from ...execution.model import Execution
from ...frameworks import pytorch
from ...trace.arrays import Array
from ...trace.intervals import Intervals
from ...trace.model import Trace
from ...units import percent
from .. import culprits
from ..culprits import Culprit
from .verdict import Cause, HostInput

_TORCH_GUIDE = "https://docs.pytorch.org/docs/stable/data.html#multi-process-data-loading"
_LABELS = {"DataLoader": "DataLoader", "Grain": "Grain", "Python": "the batch iterator"}


def analyse(execution: Execution) -> list[HostInput]:
    """One change to the code cures every host, so their loaders are replayed together."""
    trace, own = execution.trace, [each for each in execution.fetches if not each.stages]
    if not own:
        return []
    cures = (of_loop(execution.graph, each.host, Intervals.of(trace, each.event)) for each in own)
    cure = reduce(or_, cures)
    recorded, unprofiled = (
        execution.replay.speedups(cure, each).tolist() for each in (False, True)
    )
    return [
        _on_host(execution, each, max(recorded[each.host], 1), max(unprofiled[each.host], 1))
        for each in own
    ]


def _on_host(
    execution: Execution, fetches: Fetches, speedup: float, unprofiled: float
) -> HostInput:
    trace, calls, timing = execution.trace, fetches.event, fetches.timing
    longest = calls[np.lexsort((trace.duration_ps[calls], ~timing.is_startup))[-1]]
    name, pattern = trace.names[trace.name[longest]], timing.pattern(timing.wait_ps)
    culprit = guilty_function(execution, fetches.host, calls)
    function = execution.python.function(culprit.longest) if culprit else None
    label = _LABELS[fetches.loader]
    inside = _inside(trace, calls) if timing.is_bound else ""
    if culprit and function:
        label = f"{function.name} (in {label})"
        inside = f"{percent(culprit.share)} of the wait is in {function.name}."
    advice = _advice(fetches, name, pattern).after(inside)
    cause = Cause(
        pipeline=fetches.loader,
        stage=name,
        label=label,
        by_step_ps=timing.wait_ps,
        speedup=speedup,
        steady_speedup=speedup,
        pattern=pattern,
        advice=advice,
        event=int(longest),
        events=calls,
        unprofiled_speedup=unprofiled,
        call=culprit.longest if culprit else -1,
    )
    return HostInput(fetches.host, timing, [cause], calls, calls)


def guilty_function(execution: Execution, host: int, calls: Array) -> Culprit | None:
    """The user's function that runs within these calls or, meanwhile, on another thread."""
    trace, python = execution.trace, execution.python
    users = trace.on_host(python.users, host)
    is_inside = trace.at_or_above(users, calls) >= 0
    elsewhere = trace.track[users] != execution.threads.loop[host]
    # A thread's main function runs all along, whatever the thread is doing.
    elsewhere &= trace.duration_ps[users] < 0.5 * trace.span_ps
    found = culprits.innermost(
        trace, python, users[is_inside | elsewhere], Intervals.of(trace, calls)
    )
    return found if found and found.share > 0.3 else None


def _inside(trace: Trace, calls: Array) -> str:
    """Where the loading time goes, if it is in a library's code."""
    waits = Intervals.of(trace, calls)
    for ending, what in (("__getitem__", "the dataset's __getitem__"), ("collate", "collating")):
        ids = trace.named(lambda name, ending=ending: name.endswith(ending))  # type: ignore[misc]
        ids = ids[trace.ancestor(ids, calls) >= 0]
        if (share := Intervals.of(trace, ids).total_ps / max(waits.total_ps, 1)) > 0.5:
            return f"{percent(share)} of the wait is in {what}."
    return ""


def _advice(fetches: Fetches, name: str, pattern: str) -> Advice:
    if fetches.loader == "Grain":
        return Advice(
            "Read ahead on more threads or, where the work is Python's own, in processes.",
            "ds.to_iter_dataset(grain.ReadOptions(num_threads=16)).mp_prefetch(options)",
        )
    if fetches.loader == "Python":
        return Advice(
            "Each batch is made while the model waits. Make batches ahead of time, in threads or "
            "processes, or store them ready-made."
        )
    if pattern == "start-up" and not pytorch.IN_PROCESS_LOADER(name):
        return Advice(
            "The wait is for the workers to start. Keep them from one epoch to the next.",
            "DataLoader(dataset, num_workers=..., persistent_workers=True)",
            _TORCH_GUIDE,
        )
    if not fetches.timing.is_bound:
        return Advice("The loader keeps up with the model, so there is nothing to change.")
    if pytorch.IN_PROCESS_LOADER(name):
        return Advice(
            "With num_workers=0, each batch is loaded while the model waits. Load ahead, in "
            "worker processes.",
            "DataLoader(dataset, num_workers=4, pin_memory=True, persistent_workers=True)",
            _TORCH_GUIDE,
        )
    return Advice(
        "The workers cannot keep up. Use more of them, up to the number of cores, or make each "
        "sample cheaper: decode and resize ahead of time, and read from a local disk."
        + " If the waits fall at the start of each epoch, keep the workers alive."
        * (pattern == "recurring")
        + " Workers are not traced: record once with num_workers=0 to name the slow function.",
        "DataLoader(dataset, num_workers=os.cpu_count(), persistent_workers=True)",
        _TORCH_GUIDE,
    )
