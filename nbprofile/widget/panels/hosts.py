"""The Hosts tab: each host's step and what it waits for, with the stragglers first."""

from __future__ import annotations

from collections.abc import Collection

import pandas as pd

from ... import units
from ...analysis import hosts
from ...execution.steps import PARTS
from ...profile import Profile
from ...report import columns as col
from ...report.tables import Table
from ...units import shorten
from .. import blocks
from ..blocks import Block
from ..protocol import Json

_MAX_BARS = 400


def label(profile: Profile) -> str | None:
    return "Hosts" if len(profile.trace.hosts) > 1 else None


def build(profile: Profile, _choice: str) -> list[Block]:
    return compare(hosts.frame(hosts.rows(profile.analyses)))


def _worst_first(frame: pd.DataFrame) -> pd.DataFrame:
    """The stragglers, then the hosts that failed, then the rest in their own order."""
    own_us = frame["step_us"] - frame["collective_us"] + frame["input_us"]
    rank = own_us.where(frame["straggler"], frame["error"].notna() - 1.0)
    return frame.loc[rank.sort_values(ascending=False, kind="stable").index]


def headline(frame: pd.DataFrame) -> Json:
    timed = frame[frame["steps"] > 0]
    late = _worst_first(frame[frame["straggler"]])
    failed = int(frame["error"].notna().sum())
    more = f"{units.counted(failed, 'host')} could not be read." if failed else ""
    if len(late):
        worst = late.iloc[0]
        text = f"{worst['host']} holds the others back: it {worst['reason']}."
        if len(late) > 1:
            text = f"{len(late):,} hosts hold the others back; {worst['host']} {worst['reason']}."
        return {"text": shorten(text, 500), "more": more, "tone": "bad"}
    if len(timed) < 2:
        return {"text": "Too few hosts have steps to compare them.", "more": more, "tone": "plain"}
    text = f"None of the {len(timed):,} hosts with steps holds the others back."
    if len(timed) == len(frame):
        text = "No host holds the others back."
    return {"text": text, "more": more, "tone": "plain" if failed else "good"}


def compare(
    frame: pd.DataFrame, loaded: Collection[str] | None = None, note: str = ""
) -> list[Block]:
    """Given the hosts that are `loaded`, a bar or a row leads to loading its host."""
    go: list[Json | None] = [
        None if loaded is None or pd.notna(error) else {"hosts": [number]}
        for number, error in enumerate(frame["error"])
    ]
    remark = ("Straggler: " + frame["reason"] + ".").where(frame["straggler"], frame["error"])
    frame = frame.assign(
        advice=remark.fillna(""),
        loaded=frame["host"].isin(list(loaded or ())),
        steps=frame["steps"].astype("Int64").where(frame["events"] > 0),
    )
    if loaded is not None:
        frame["go"] = pd.Series(go, dtype=object)
    shown: list[Block] = [blocks.note(note)] if note else []
    if len(timed := frame[frame["step_us"].notna()]):
        shown.append(_chart(timed, go))
    columns = {"host": col.text("Host"), "steps": col.number("Steps"), "step_us": col.time("Step")}
    optional = {
        "wait_share": col.share("Input wait"),
        "collective_us": col.time("Collectives"),
        "peak_bytes": col.size("Memory"),
    }
    optional |= {} if frame["loaded"].all() else {"loaded": col.text("Loaded")}
    for key, heading in (optional | {"advice": col.advice("Remark")}).items():
        if frame[key].dropna().astype(bool).any():
            columns[key] = heading
    title = "Hosts" if loaded is None else "Hosts: click one to show it alone"
    return [*shown, Table(title, _worst_first(frame), columns, page_rows=8)]


def _chart(timed: pd.DataFrame, go: list[Json | None]) -> Block:
    title = f"A typical step on each host, usually {units.duration(timed['step_us'].median())}"
    if len(timed) > _MAX_BARS:
        # Left to itself the chart keeps the tallest bars, and a straggler's need not be taller.
        title += f" ({_MAX_BARS} of {len(timed):,} are drawn)"
        timed = _worst_first(timed.sample(frac=1, random_state=0)).head(_MAX_BARS).sort_index()
    late = timed["straggler"].to_numpy()
    return blocks.bars(
        title + "; all but the stragglers are pale" * bool(late.any()),
        list(timed["host"]),
        {part.capitalize(): timed[f"{part}_us"].to_numpy() for part in PARTS},
        [go[number] for number in timed.index],
        ~late if late.any() else None,
    )
