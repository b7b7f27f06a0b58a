"""The answer to "is the job waiting for its input?", whatever loads that input."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...analysis.input.causes import BOUND_SHARE, Blame, Cause, HostInput, across_hosts, worst
from ...findings.claim import Finding
from ...frameworks import pytorch
from ...profile import Profile
from ...trace.frames import from_rows, us
from ...trace.model import Trace
from ...units import duration, percent, times
from .. import cures
from ..advice import Advice
from ..findings.phrases import Phrases, Told, calling
from . import tf_data_advice, worker_advice
from .worker_advice import TORCH_GUIDE

# Few machines give one job's loader more cores than this.
_MOST_WORKERS = 8
_SAME_EACH_EPOCH = "What comes out the same in every epoch can be made once, and cached."


@dataclass(frozen=True)
class InputVerdict:
    """Whether the steps wait for input. With no input recorded, all but `summary` are None."""

    input_bound: bool | None
    wait_share: float | None
    """The share of the loop's time spent waiting, start-up included."""
    stage: str | None
    """The stage that causes most of the lasting wait; None unless input-bound."""
    speedup: float | None
    """How much faster the steps after warm-up would run if that stage cost nothing."""
    summary: str


def judge(profile: Profile) -> InputVerdict:
    found, words = worst(profile.analyses.inputs), Phrases(profile.execution)
    if found is None:
        return InputVerdict(
            None, None, None, None, "No input pipeline was recorded in this profile."
        )
    if not found.is_bound:
        return InputVerdict(False, found.timing.wait_share, None, 1.0, _not_bound(words, found))
    cause = found.causes[0]
    summary = _bound(words, found, found.share, cause.speedup)
    return InputVerdict(True, found.timing.wait_share, cause.stage, cause.speedup, summary)


def tell(words: Phrases, finding: Finding[HostInput]) -> Told:
    found = finding.claim.evidence
    place = finding.claim.source.place if words.execution.lines.are_recorded(found.host) else ""
    title = _bound(words, found, finding.share, finding.speedup, place)
    return Told(title, advice(words.trace, found, found.causes[0]), "")


def _not_bound(words: Phrases, found: HostInput) -> str:
    timing = found.timing
    steps = f"steps{words.on_host(found.host)}"
    opening = f"Not input-bound: {steps} wait {percent(found.share)} of their time"
    startup_ps = timing.wait_ps[timing.is_startup].sum()
    if found.waiting_share > BOUND_SHARE:
        return f"{opening} for input.{_hidden(words, found)}"
    if startup_ps > 0.02 * timing.total_ps and found.causes:
        cause = max(found.causes, key=lambda each: each.by_step_ps[timing.is_startup].sum())
        took = duration(us(startup_ps))
        return f"{opening}, after a one-off start-up wait of {took} for {cause.label}."
    return f"{opening} for input."


def _hidden(words: Phrases, found: HostInput) -> str:
    """Where the loop's own wait differs from what that wait costs."""
    if found.waiting_share < found.share + 0.05:
        return ""
    return (
        f" The loop is in the loader for {percent(found.waiting_share)} of the time, but the "
        "model's queued work hides the rest."
    )


def _bound(words: Phrases, found: HostInput, share: float, speedup: float, place: str = "") -> str:
    cause, steps = found.causes[0], f"steps{words.on_host(found.host)}"
    remark = f" {worker_advice.for_workers(cause.workers)[0]}" if cause.workers else ""
    gain = f"up to {times(speedup)} faster without it"
    target = f"{cause.label} at {place}" if place else cause.label
    if cause.is_coming:
        return (
            f"Input-bound: once the batches that were made ahead run out, {steps} wait "
            f"{percent(cause.share)} of their time for {target}; {gain}.{remark}"
        )
    if percent(cause.share) != percent(found.share):
        target = f"input, {percent(cause.share * share / found.share)} for {target}"
    if cause.pattern == "recurring":
        target += ", in bursts"
    if speedup < 1.05:
        gain = "something else is nearly as slow, so curing it alone gains little"
    said = f"Input-bound: {steps} wait {percent(share)} of their time for {target}; {gain}."
    return f"{said}{remark}{_hidden(words, found)}"


def advice(trace: Trace, found: HostInput, cause: Cause) -> Advice:
    blame = cause.blame
    if found.fetches.stages:
        others = (each.stage for each in found.causes)
        given = tf_data_advice.for_stage(cause.stage, cause.settings, cause.pattern, others)
        if blame:
            runs = f"{blame.name} runs during {percent(blame.share)} of the wait"
            given = _with_cure(trace, blame, given) or given
            return given.after(f"{runs}{calling(trace, blame.library_calls)}.")
        if cause.python_share < 0.5:
            return given
        return given.after(
            f"Python (a py_function or a generator) runs during {percent(cause.python_share)} of "
            "the wait; nbprofile.record() names it."
        )
    workers = cause.workers
    given = worker_advice.for_workers(workers)[1] if workers else _for_loader(found, cause)
    if blame:
        name = f"the span {blame.name}" if blame.is_span else blame.name
        callee = f", mostly in {blame.callee}" if blame.callee else ""
        callee = callee or calling(trace, blame.library_calls)
        given = _with_cure(trace, blame, given) or given.after("" if workers else _SAME_EACH_EPOCH)
        whole = "the workers' time" if workers else "the wait"
        return given.after(f"{percent(blame.share)} of {whole} is in {name}{callee}.")
    if workers and not (workers.is_starting or workers.is_handing_over or workers.tracer_share):
        return given.before("Record with stacks=True to name a library's slow transform.")
    return given


def _with_cure(trace: Trace, blame: Blame, of_loader: Advice) -> Advice | None:
    """A cure that has a snippet leaves the loader nothing to do."""
    if (cure := cures.fitting(trace, blame.library_calls)) is None:
        return None
    own = cure.advice(trace)
    return own if own.code else of_loader.after(own.text)


def _for_loader(found: HostInput, cause: Cause) -> Advice:
    if found.fetches.loader == "Grain":
        return Advice(
            "Read ahead on more threads or, where the work is Python's own, in processes.",
            "ds.to_iter_dataset(grain.ReadOptions(num_threads=16)).mp_prefetch(options)",
        )
    if found.fetches.loader == "Python":
        return Advice(
            "Each batch is made while the model waits. Make batches ahead of time, in threads or "
            "processes, or store them ready-made."
        )
    is_in_process = pytorch.IN_PROCESS_LOADER(cause.stage)
    if cause.pattern == "start-up" and not is_in_process:
        return Advice(
            "The wait is for the workers to start. Keep them from one epoch to the next.",
            "DataLoader(dataset, num_workers=..., persistent_workers=True)",
            TORCH_GUIDE,
        )
    if not found.is_bound:
        return Advice("The loader keeps up with the model, so there is nothing to change.")
    if is_in_process:
        # One more than would just keep up, since batches vary.
        needed = 1 + math.ceil(found.waiting_share / max(1 - found.share, 1 / _MOST_WORKERS))
        return Advice(
            "With num_workers=0, each batch is loaded while the model waits. Load ahead, in "
            "worker processes.",
            f"DataLoader(dataset, num_workers={needed}, pin_memory=True, persistent_workers=True)",
            TORCH_GUIDE,
        )
    text = (
        "The workers cannot keep up. Use more of them, up to the number of cores, or make each "
        "sample cheaper: decode and resize ahead of time, and read from a local disk."
    )
    if cause.pattern == "recurring":
        text += " If the waits fall at the start of each epoch, keep the workers alive."
    return Advice(
        f"{text} nbprofile.record() follows the workers, and names the slow line.",
        "DataLoader(dataset, num_workers=os.cpu_count(), persistent_workers=True)",
        TORCH_GUIDE,
    )


def table(trace: Trace, hosts: list[HostInput]) -> pd.DataFrame:
    rows = [
        (
            trace.hosts[found.host],
            cause.pipeline,
            cause.stage,
            us(cause.by_step_ps.sum()),
            cause.by_step_ps.sum() / found.timing.total_ps,
            cause.speedup,
            advice(trace, found, cause).as_text(),
            cause.pattern,
            cause.event,
        )
        for found, cause in across_hosts(hosts)
    ]
    columns = {"host": str, "pipeline": str, "stage": str, "wait_us": float, "wait_share": float}
    return from_rows(
        rows, columns | {"speedup": float, "advice": str, "pattern": str, "event": np.int64}
    )
