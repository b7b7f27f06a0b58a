"""The Steps tab: the whole job's history, and each traced step as a stack of its parts."""

from __future__ import annotations

from ... import units
from ...attribution.parts import PARTS
from ...execution.steps.bounds import HostSteps
from ...profile import Profile
from ...report import breakdown, latency
from ...report.tables import columns as col
from ...report.tables.critical_path import path_table
from ...report.tables.table import Table
from ...trace.frames import us
from .. import blocks
from ..blocks import Block
from ..protocol import Json
from . import history
from .choosing import chosen, offer
from .shown import Shown


def _hosts(shown: Shown) -> list[HostSteps]:
    profile = shown.profile
    every = shown.among(profile.execution.host_steps)
    return [e for e in every if not e.is_whole_run or history.watched(profile, e.host)]


def label(shown: Shown) -> str | None:
    def has_steps(steps: HostSteps) -> bool:
        watched = history.watched(shown.profile, steps.host)
        return not steps.is_whole_run or bool(watched and not watched.is_by_time)

    hosts = _hosts(shown)
    return ("Steps" if any(map(has_steps, hosts)) else "Over time") if hosts else None


def build(shown: Shown, choice: str) -> list[Block]:
    profile, hosts = shown.profile, _hosts(shown)
    if not choice and len(hosts) > 1:
        return [offer("steps", [profile.trace.hosts[each.host] for each in hosts])]
    steps = chosen(hosts, choice)
    watched = history.watched(profile, steps.host)
    top: list[Block] = [history.chart(profile, steps.host)] if watched else []
    is_part = bool(watched and not watched.is_traced.all())
    return top if steps.is_whole_run else [*top, *_traced(profile, steps, is_part)]


def _traced(profile: Profile, steps: HostSteps, is_part: bool) -> list[Block]:
    frame = profile.attribution.steps_frame([steps.host]).drop(columns="event")
    frame = frame.assign(
        step=frame["step"].astype(int),
        apart=frame["warmup"].map({True: "warm-up", False: ""})
        + frame["outlier"].map({True: "outlier", False: ""}),
    )
    noun = "traced step" if is_part else "inferred step" if steps.marks.inferred else "step"
    count = units.agreeing(len(frame), noun)
    figures = {count: f"{len(frame):,}"}
    figures |= latency.figures(steps) or {"typical step": units.duration(us(steps.typical_ps))}
    if (overhead := profile.attribution.ledgers[steps.host].profiler_share) >= 0.005:
        figures["the profiler's own cost, which shares leave out"] = units.percent(overhead)
    apart = (frame["apart"] != "").to_numpy()
    windows = zip(frame["start_us"], frame["start_us"] + frame["duration_us"], strict=True)
    go: list[Json | None] = [{"window": list(window)} for window in windows]
    chart = blocks.bars(
        "Each step as recorded, by what this host was doing"
        + ("; warm-up and outliers are pale" if apart.any() else ""),
        (frame["step"].astype(str) + " " + frame["phase"].replace("decode", ""))
        .str.strip()
        .tolist(),
        {part.capitalize(): frame[f"{part}_us"].to_numpy() for part in PARTS},
        go,
        apart,
    )
    columns = {"apart": col.text("Set apart as")} if apart.any() else {}
    columns |= {"step": col.number("Step")}
    columns |= {"phase": col.text("Phase")} if steps.phase.any() else {}
    columns |= {"tokens": col.number("Tokens")} if frame["tokens"].notna().any() else {}
    columns |= {"start_us": col.time("Start"), "duration_us": col.time("Duration")}
    if frame["first_token_us"].notna().any():
        columns["first_token_us"] = col.time("To first token")
    columns |= {
        f"{part}_us": col.time(part.capitalize()) for part in PARTS if frame[f"{part}_us"].any()
    }
    table = Table("Steps", frame, columns, page_rows=15)
    return [blocks.figures(figures), chart, *_critical_path(profile, steps), table]


def _critical_path(profile: Profile, steps: HostSteps) -> list[Block]:
    path = profile.attribution.entries(steps.host)
    if not (shares := breakdown.shares(path.ledger)):
        return []
    ledger, title = path.ledger, "Critical path: what set the length of the steps"
    if (away := ledger.share(ledger.on_host != ledger.host)) >= 0.005:
        title += f" ({units.percent(away)} of it lies on hosts that this one waits for)"
    return [
        blocks.shares(title, shares),
        path_table(profile.execution, path, "On the critical path, each without what it calls"),
    ]
