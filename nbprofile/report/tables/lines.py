"""The lines of the user's code, and what one of them runs."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...attribution.code import source_code
from ...attribution.code.source_code import Source
from ...execution.python_calls import stored_source
from ...frameworks import recorders
from ...profile import Profile
from ...trace.arrays import Array, Interner, groups
from ...trace.frames import us
from ...units import counted, duration, fine_percent
from ..findings.phrases import Phrases
from . import columns as col
from .critical_path import labelled
from .table import Table

_MAX_CHARS = 300
_RUNS_ROWS = 8
# Of the whole block. Any line that sets a loop up takes some microseconds.
_LEAST_OUTSIDE = 0.002
# A line's share of the whole block is told where it is this much more than twice that of the steps.
_MORE_OF_JOB = 0.05


class Places:
    """Lines as a page names them. A notebook saves these, so their text is blanked."""

    def __init__(self, profile: Profile) -> None:
        self._stored = stored_source(profile.trace)

    def of(self, host: int, source: Source) -> dict[str, Any]:
        text = self._stored.get(source.file, {}).get(str(source.line))
        text = source_code.blanked_text(source) if text is None else text
        place = {"host": host, "file": source.file, "number": source.line}
        return place | {"function": source.function, "text": text[:_MAX_CHARS]}


def are_all(profile: Profile) -> bool:
    """Whether the lines are all that a run has, besides the marks of its loop."""
    trace = profile.trace
    is_own = trace.category_mask(recorders.OF_WATCH + recorders.OF_LOOP)
    return bool(len(profile.execution.lines.event) and is_own.take(trace.category).all())


def per_step(profile: Profile, host: int) -> col.Column:
    return col.time("In all" if profile.execution.host_steps[host].is_whole_run else "Per step")


def _device(profile: Profile, host: int) -> tuple[str, str]:
    """What to call a host's work away from the loop, and a piece of it."""
    if profile.execution.work.computes_on_cpu(host):
        return "Compiled", "op"
    trace = profile.trace
    is_gpu = any(each.kind == "stream" and each.host == trace.hosts[host] for each in trace.tracks)
    return ("GPU", "kernel") if is_gpu else ("Device", "op")


def _weighed(profile: Profile, host: int) -> pd.DataFrame:
    """Each line's time and weight, and `where` that time is."""
    lines, steps = profile.analyses.lines[host], profile.execution.host_steps[host]
    whole, frame = lines.frame, lines.per_step
    figures = frame.select_dtypes("number").columns.drop(["line", "event"])
    is_outside = (frame["total_us"] + frame["device_us"]).reindex(whole.index, fill_value=0) == 0
    frame = whole.assign(
        **frame[figures].reindex(whole.index, fill_value=0),
        **{
            name: frame[name].reindex(whole.index).where(~is_outside, whole[name])
            for name in ("callee", "event")
        },
    ).astype({"event": np.int64})
    of_job = whole["self_us"] / max(whole["self_us"].sum(), 1e-6)
    of_steps = frame["self_us"] / max(frame["self_us"].sum(), 1e-6)
    step_us = max(float(us(steps.steady.total_ps)) / len(steps.steady), 1e-6)
    is_compiled = (frame["compiled_share"] > frame["share"]) | (frame["total_us"] == 0)
    is_elsewhere = ~lines.are_loops(frame["event"].to_numpy())

    def by_kind(outside: Any, compiled: Any, elsewhere: Any, on_loop: Any) -> Array:
        kinds = np.array([is_outside, is_compiled, is_elsewhere])
        return np.select(list(kinds), [outside, compiled, elsewhere], on_loop)

    share = by_kind(np.nan, frame["compiled_share"], np.nan, frame["share"])
    frame = frame.assign(
        where=by_kind("outside", "compiled", "elsewhere", "loop"),
        time_us=by_kind(
            whole["self_us"], frame["device_us"], frame["self_us"], frame["critical_us"]
        ),
        share=share,
        weight=by_kind(of_job, share, np.minimum(frame["self_us"] / step_us, 1), share),
        job_share=of_job.where(of_job > 2 * of_steps + _MORE_OF_JOB),
    )
    is_kept = (whole["total_us"] > 0) | (frame["device_us"] > 0)
    if profile.execution.lines.are_recorded(host):
        # A module's code begins on a line that may hold nothing.
        is_kept &= (
            (frame["text"] != "") | (frame["device_us"] > 0) | (whole["total_us"] > step_us / 100)
        )
    return frame[
        is_kept & (~is_outside | (whole["total_us"] > _LEAST_OUTSIDE * whole["self_us"].sum()))
    ]


def line_table(profile: Profile, host: int, most: int) -> Table:
    """The leading lines."""
    lines, frame, places = profile.analyses.lines[host], _weighed(profile, host), Places(profile)
    frame = frame.sort_values(["share", "time_us"], ascending=False, kind="stable")
    frame = frame.drop_duplicates(["file", "line"])
    weight = frame[["weight", "job_share"]].max(axis=1)
    frame = frame[weight.rank(method="first", ascending=False) <= most]
    sources = [Source(*each) for each in frame[list(Source._fields)].itertuples(index=False)]
    found = [places.of(host, each) for each in sources]
    device, piece = _device(profile, host)
    frame = frame.rename(columns={"event": "longest"}).assign(
        place=[each.place for each in sources],
        code=[each["text"].strip() or each["function"] for each in found],
        go=pd.Series([{"line": each} for each in found], frame.index, object),
        work=[
            f"{device} {duration(time_us)}, {counted(max(round(count), 1), piece)}" * bool(count)
            for time_us, count in zip(frame["device_us"], frame["kernels"], strict=True)
        ],
        step_us=frame["time_us"].where(frame["where"] != "outside"),
    )
    columns = {"code": col.text("Code"), "place": col.text("Line"), "share": col.share("Share")}
    columns |= {"step_us": per_step(profile, host)}
    columns |= {"callee": col.text("Calls")} if frame["callee"].any() else {}
    columns |= {"device_us": col.time(device)} if frame["device_us"].any() else {}
    columns |= (
        {"job_share": col.share("Of the whole job")} if frame["job_share"].notna().any() else {}
    )
    title = f"Lines{Phrases(profile.execution).on_host(host)}"
    return Table(title, frame, columns, lambda row: lines.events(frame.index[row]))


def figures(profile: Profile, host: int, row: pd.Series[Any]) -> dict[str, str]:
    """Of a row of `line_table`, by their labels."""
    is_whole = profile.execution.host_steps[host].is_whole_run
    each, time = "in all" if is_whole else "a step", duration(row["time_us"])
    if row["where"] == "outside":
        return {"in all, outside the steady steps that were traced": time}
    if row["where"] == "elsewhere":
        return {f"{each}, beside the loop": time}
    found = {f"of {'the run' if is_whole else 'the step'}": fine_percent(row["share"])}
    found[each] = time
    if row["total_share"] > row["share"] + 0.005:
        found["with the lines that it calls"] = fine_percent(row["total_share"])
    if row["device_us"] and row["where"] == "loop":
        found[f"on the host, {each}"] = duration(row["self_us"])
        found[f"{_device(profile, host)[0]} time"] = duration(row["device_us"])
    if row["backward_us"]:
        found["more in its backward pass"] = duration(row["backward_us"])
    return found


def runs_table(profile: Profile, host: int, line: int, is_outside: bool) -> Table:
    """By name, the library calls, ops and kernels of a line."""
    trace, steps = profile.trace, profile.execution.host_steps[host]
    labels, rows, piece = Interner[str](), [], _device(profile, host)[1]
    for kind, ids in profile.analyses.lines[host].runs(line).items():
        ids = ids if "work" in kind else trace.outermost(ids)
        took_ps: Array = trace.duration_ps[ids]
        if not is_outside:
            took_ps = steps.steady.within(trace.start_ps[ids], trace.end_ps(ids)) / len(
                steps.steady
            )
        for label, at in groups(labelled(profile.execution, ids, labels)):
            longest = ids[at[took_ps[at].argmax()]]
            rows.append(
                (label, kind.replace("work", piece), us(took_ps[at].sum()), longest, ids[at])
            )
    frame = pd.DataFrame(rows, columns=["name", "kind", "time_us", "event", "ids"])
    frame = frame[frame["time_us"] > 0].sort_values("time_us", ascending=False, kind="stable")
    frame = frame.assign(name=frame["name"].map(list(labels).__getitem__))
    columns = {"name": col.text("It runs"), "kind": col.text("Kind")}
    columns |= {"time_us": col.time("In all") if is_outside else per_step(profile, host)}
    return Table("", frame, columns, lambda row: frame["ids"].iloc[row], _RUNS_ROWS)
