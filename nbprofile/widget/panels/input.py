"""The Input tab: the pipeline, the wait in each step, and the calls."""

from __future__ import annotations

from itertools import islice

import numpy as np
import pandas as pd

from ... import units
from ...analysis.input.causes import HostInput
from ...execution.input.stages import Stage, Stages
from ...frameworks import recorders
from ...frameworks.loaders import tf_data as names
from ...profile import Profile
from ...report.input import verdict
from ...report.tables import columns as col
from ...report.tables.bottlenecks import which_call
from ...report.tables.table import Table
from ...trace.frames import us
from ...trace.model import Trace
from ...units import shorten
from .. import blocks
from ..blocks import Block
from ..protocol import Json
from .choosing import chosen, offer
from .shown import Shown

_MAX_NODES = 150


def label(shown: Shown) -> str | None:
    return "Input" if shown.among(shown.profile.execution.fetches) else None


def build(shown: Shown, choice: str) -> list[Block]:
    profile = shown.profile
    inputs = shown.among(profile.analyses.inputs)
    inputs.sort(key=lambda each: (-each.share, -each.waiting_share))
    if not choice and len(inputs) > 1:
        return [offer("input", [profile.trace.hosts[each.host] for each in inputs])]
    found = chosen(inputs, choice)
    stages = found.fetches.stages
    parts = [_figures(profile, found)]
    parts += [blocks.tree("Pipeline", _nodes(found, stages))] if stages else []
    if found.is_bound:
        cause = found.causes[0]
        parts.append(
            blocks.note(f"Cure {cause.label} first", verdict.advice(profile.trace, found, cause))
        )
    return [
        *parts,
        _wait_chart(profile.trace, found),
        *_workers(profile, found),
        _calls(profile, found),
    ]


def _figures(profile: Profile, found: HostInput) -> Block:
    """The charts are of the loop's wait, which costs less where other work goes on meanwhile."""
    whole = "the run" if profile.execution.host_steps[found.host].is_whole_run else "step time"
    lost, waited = units.percent(found.share), units.percent(found.waiting_share)
    figures = {f"of {whole} is lost to input": lost}
    if waited != lost:
        figures["is the loop's wait, partly hidden by other work"] = waited
    if found.causes and found.causes[0].is_coming:
        figures["will be lost once the batches made ahead run out"] = units.percent(
            found.causes[0].share
        )
    return blocks.figures(figures)


def _nodes(found: HostInput, stages: Stages) -> list[Json]:
    iterators, cause_of = stages.iterators, {each.number: each for each in found.causes}
    guilty = found.causes[0] if found.is_bound else None
    labels = stages.labels()
    nodes: list[Json] = []
    pending: list[tuple[Stage, int]] = [(root, -1) for root in stages.consumers]
    seen = set(stages.consumers)
    for place, (stage, _) in enumerate(islice(pending, _MAX_NODES)):
        inner = [each for each in stage.feeders if each.parent is None and each not in seen]
        seen.update(inner)
        pending += [(each, place) for each in [*stage.children, *inner]]
    shown = pending[:_MAX_NODES]
    calls = stages.calls[[stage.calls[-1] for stage, _ in shown]]
    settings = iterators.trace.args.dicts(iterators.event[calls])
    for (stage, parent), call, recorded in zip(shown, calls, settings, strict=True):
        cause = cause_of.get(stage.number)
        details = [f"{key} {recorded[key]}" for key in names.SETTINGS if key in recorded][:2]
        pipeline = iterators.pipeline[iterators.iterator[call]]
        if stage.parent is None and pipeline >= 0:
            details.append(iterators.pipelines[pipeline].name)
        nodes.append(
            {
                "label": shorten(labels[stage.number], 60),
                "detail": shorten(
                    "\n".join([*details, units.counted(len(stage.calls), "call")]), 120
                ),
                "parent": parent,
                "share": cause.share if cause else 0,
                "guilty": cause is not None and cause is guilty,
                "go": {"event": cause.event, "why": which_call(found, cause)}
                if cause
                else {"event": iterators.event[call], "why": "This stage's last call."},
            }
        )
    return nodes


def _wait_chart(trace: Trace, found: HostInput) -> Block:
    wait_ps = found.timing.wait_ps
    named = [c for c in found.causes[:4] if c.by_step_ps.sum() > 0.02 * wait_ps.sum()]
    labels = [cause.label for cause in named]
    series = {
        name if labels.count(name) == 1 else f"{name} ({i + 1})": us(cause.by_step_ps)
        for i, (name, cause) in enumerate(zip(labels, named, strict=True))
    }
    series["Other"] = np.maximum(us(wait_ps) - sum(series.values()), 0)
    calls = found.fetches.event
    longest = calls[found.timing.longest_calls(trace.duration_ps[calls])]
    go: list[Json | None] = [{"event": event} for event in longest.tolist()]
    return blocks.bars("The loop's wait in each call", [str(i) for i in range(len(go))], series, go)


def _workers(profile: Profile, found: HostInput) -> list[Table]:
    trace = profile.trace
    ids = trace.on_host(trace.in_category([recorders.WORKER_FETCH]), found.host)
    if not len(ids):
        return []
    fetches = pd.DataFrame(
        {
            "worker": np.array([track.process for track in trace.tracks], object)[trace.track[ids]],
            "fetch_us": us(trace.duration_ps[ids]),
            "cpu_us": trace.arg(ids, "cpu_us").floats(),
        },
        ids,
    )
    frame = fetches.groupby("worker", sort=False).agg(
        batches=("fetch_us", "size"),
        fetch_us=("fetch_us", "mean"),
        cpu_us=("cpu_us", "mean"),
        slowest_us=("fetch_us", "max"),
        event=("fetch_us", "idxmax"),
    )
    columns = {
        "worker": col.text("Worker"),
        "batches": col.number("Batches"),
        "fetch_us": col.time("Mean fetch"),
        "cpu_us": col.time("On a core"),
        "slowest_us": col.time("Slowest"),
    }
    return [Table("Workers", frame.reset_index(), columns, page_rows=8)]


def _calls(profile: Profile, found: HostInput) -> Table:
    trace, calls = profile.trace, found.fetches.event
    step = np.searchsorted(found.timing.first_call, np.arange(len(calls)), "right") - 1
    blamed = np.array([cause.label for cause in found.causes] or [""], object)
    caused_ps = np.array([cause.by_step_ps for cause in found.causes] or [found.timing.wait_ps])
    frame = pd.DataFrame(
        {
            "stage": blamed[caused_ps.argmax(axis=0)][step],
            "call": step,
            "start_us": us(trace.start_ps[calls]),
            "wait_us": us(trace.duration_ps[calls]),
            "phase": np.where(found.timing.is_startup[step], "start-up", ""),
            "event": calls,
        }
    ).sort_values("wait_us", ascending=False, kind="stable")
    columns = {
        "stage": col.text("Waited mostly for"),
        "phase": col.text("Phase"),
        "call": col.number("Call"),
        "start_us": col.time("Start"),
    }
    if not found.timing.is_startup.any():
        del columns["phase"]
    return Table(
        "Calls, slowest first", frame, columns | {"wait_us": col.time("Loop's wait")}, page_rows=15
    )
