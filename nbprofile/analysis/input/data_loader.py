"""The time that a PyTorch loop spends waiting for its DataLoader."""

from __future__ import annotations

import numpy as np

from ...execution.work import is_thread
from ...findings.advice import Advice
from ...frameworks import vocabulary as words
from ...trace.arrays import Array, codes
from ...trace.model import Trace
from ...units import percent
from . import timing as rhythm
from .verdict import Cause, HostInput

_GUIDE = "https://docs.pytorch.org/docs/stable/data.html#multi-process-data-loading"


def analyse(trace: Trace, device_work: Array) -> list[HostInput]:
    calls = trace.named(words.DATA_LOADER.match)
    calls = calls[trace.is_on(calls, is_thread)]
    calls = calls[trace.ancestor(calls, calls) < 0]
    hosts = np.unique(trace.host_of(calls)).tolist()
    return [_on_host(trace, trace.on_host(calls, host), device_work) for host in hosts]


def _on_host(trace: Trace, calls: Array, device_work: Array) -> HostInput:
    calls = trace.in_time_order(calls)
    # The events do not tell one loader from another, except by kind.
    kind = codes(trace.name[calls])
    beat = rhythm.find(trace, calls, np.zeros_like(kind), kind, kind, device_work)
    took_ps = trace.duration_ps[calls]
    longest = calls[np.lexsort((took_ps, ~beat.is_startup))[-1]]
    name = trace.names[trace.name[longest]]
    pattern = beat.pattern(beat.wait_ps)

    def speedup(steps: Array) -> float:
        total_ps = beat.time_ps(steps)
        return beat.limited(
            total_ps / max(total_ps - beat.wait_ps[steps].sum(), total_ps / 1000, 1), steps
        )

    cause = Cause(
        pipeline="DataLoader",
        stage=name,
        label="DataLoader",
        by_step_ps=beat.wait_ps,
        speedup=speedup(np.ones(len(calls), bool)),
        steady_speedup=speedup(~beat.is_startup),
        pattern=pattern,
        advice=_advice("SingleProcess" in name, pattern, _inside(trace, calls)),
        event=int(longest),
        events=calls,
    )
    return HostInput(trace.hosts[int(trace.host_of(calls[:1])[0])], beat, [cause], calls, calls)


def _inside(trace: Trace, calls: Array) -> str:
    """Where the loading time goes, if Python's calls were recorded."""
    waited_ps = max(int(trace.duration_ps[calls].sum()), 1)
    for ending, what in (("__getitem__", "the dataset's __getitem__"), ("collate", "collating")):
        ids = trace.named(lambda name, ending=ending: name.endswith(ending))  # type: ignore[misc]
        ids = ids[(trace.ancestor(ids, calls) >= 0) & (trace.ancestor(ids, ids) < 0)]
        share = trace.duration_ps[ids].sum() / waited_ps
        if share > 0.5:
            return f" {percent(share)} of that time is in {what}."
    return ""


def _advice(in_process: bool, pattern: str, inside: str) -> Advice:
    if in_process:
        return Advice(
            f"With num_workers=0, each batch is loaded while the model waits.{inside} Load ahead, "
            "in worker processes.",
            "DataLoader(dataset, num_workers=4, pin_memory=True, persistent_workers=True)",
            _GUIDE,
        )
    if pattern == "start-up":
        return Advice(
            "The wait is for the workers to start. Keep them from one epoch to the next.",
            "DataLoader(dataset, num_workers=..., persistent_workers=True)",
            _GUIDE,
        )
    return Advice(
        "The workers cannot keep up. Use more of them, up to the number of cores, or make each "
        "sample cheaper: decode and resize ahead of time, and read from a local disk."
        + " If the waits fall at the start of each epoch, keep the workers alive."
        * (pattern == "recurring"),
        "DataLoader(dataset, num_workers=os.cpu_count(), persistent_workers=True)",
        _GUIDE,
    )
