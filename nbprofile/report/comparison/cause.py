"""What accounts for a change: an activity, and within it a finding, a line, a scope or an op."""

from __future__ import annotations

from typing import Any, NamedTuple

import pandas as pd

from ... import units
from ...analysis.compare.ledgers import LAUNCHING
from ...analysis.compare.outcome import Outcome
from ...attribution.activities import MODEL, Activity
from ...frameworks import python
from .compared import TELLING_SHARE, Compared

ACTIVITIES = {
    "forward": "the forward pass",
    "backward": "the backward pass",
    "optimizer": "the optimizer",
    LAUNCHING: "launching ops",
    "evaluation": "work beside the training",
    "input": "waiting for input",
    "collective": "collectives",
    "copy": "copies",
    "compilation": "compiling",
    "first_use": "first use",
    "garbage_collection": "garbage collection",
    "waiting_for_core": "waiting for a core",
    "python": "Python",
    "profiler": "the profiler's own cost",
    "unknown": "unexplained time",
}
_PASSES = [each.name for each in MODEL]
MAX_NAME = 80


class Cause(NamedTuple):
    text: str = ""
    """To follow the verdict."""
    kind: str = "parts"
    """Of the table that backs it."""


def leader(rows: pd.DataFrame, delta: float, share: float) -> Any:
    """The row that moved furthest the way of `delta`, if by that share of it; else None."""
    found = rows[rows["delta"] * delta > share * delta**2]
    return found.iloc[0] if len(found) else None


def _signed(delta_us: float) -> str:
    return ("+" if delta_us > 0 else "−") + units.duration(abs(delta_us))


def _named(what: str, row: Any) -> str:
    status = "" if row["status"] == "matched" else f"{row['status']} "
    return f"the {status}{what} {units.shorten(row['name'], MAX_NAME)} ({_signed(row['delta'])})"


def _line(outcome: Outcome, delta_us: float) -> tuple[str, float]:
    rows = outcome.table("lines")
    # An edited line vanishes and is new, so only what such lines add up to is a change.
    is_edited = rows["status"] != "matched"
    if rows["delta"][is_edited].sum() / delta_us < TELLING_SHARE:
        rows = rows[~is_edited]
    if (row := leader(rows, delta_us, TELLING_SHARE)) is None:
        return "", 0
    line = python.parse_line(row["name"], {})
    place = units.fitted(f"{line.file}:{line.line}", MAX_NAME)
    return f"{units.shorten(line.name, MAX_NAME)} ({place}, {_signed(row['delta'])})", row["delta"]


def _activity(outcome: Outcome, delta_us: float) -> tuple[str, float]:
    """The model's passes are one, unless one of them has nearly all of their change."""
    rows = outcome.table("parts")
    if not outcome.settings.options:
        rows = rows[rows["name"] != Activity.profiler.name]
    if (row := leader(rows, delta_us, 0.1)) is None:
        return "", delta_us
    model_us = float(rows["delta"][rows["name"].isin(_PASSES)].sum())
    if model_us / row["delta"] > (1.2 if row["name"] in _PASSES else 1):
        return "compute", model_us
    return row["name"], row["delta"]


def find(compared: Compared) -> Cause:
    outcome = compared.outcome
    delta_us = outcome.speeds.delta_us
    if not outcome.has_times or not delta_us:
        return Cause()
    if outcome.is_past_the_trace:
        line, _ = _line(outcome, delta_us)
        return Cause(f"; the largest change is in {line}", "lines") if line else Cause()
    activity, delta_us = _activity(outcome, delta_us)
    moved = compared.moved
    has_place = moved and (moved.finding.claim.source.file or moved.finding.kind == "straggler")
    ops = _in_ops(outcome, delta_us)
    stage = leader(outcome.table("stages"), delta_us, TELLING_SHARE)
    owner = leader(outcome.table("owners"), delta_us, TELLING_SHARE)
    (line, line_us), detail, kind = _line(outcome, delta_us), "", "parts"
    if activity in ("compute", *_PASSES) and ops.text:
        detail, kind = f"in {ops.text}", ops.kind
        if line and not has_place:
            detail += f", from {line}"
    elif activity == Activity.profiler.name:
        pass
    elif line:
        # The finding will say where, as it does in that run's own view.
        detail, kind = "" if has_place else f"in {line}", "lines"
        # A line's time may be spread over several activities.
        activity = "" if detail and line_us / delta_us > 1.2 else activity
    elif activity == Activity.input.name and stage is not None:
        detail, kind = f"from {stage['name']}", "stages"
    elif owner is not None:
        detail, kind = "" if moved else f"in {_named('event', owner)}", "owners"
    elif activity == Activity.unknown.name and not moved and ops.text:
        detail, kind = f"in {ops.text}", ops.kind
    if activity in ("", Activity.unknown.name) and detail:
        return Cause(f"; the largest change is {detail}", kind)
    if not activity:
        return Cause("", kind)
    text = f"; the largest change is in {ACTIVITIES.get(activity, activity)} ({_signed(delta_us)})"
    return Cause(text + f", above all {detail}" * bool(detail), kind)


def _in_ops(outcome: Outcome, delta_us: float) -> Cause:
    ops = outcome.table("ops")
    if (ops["side"] == "device").any():
        ops = ops[ops["side"] == "device"]
    scopes = outcome.table("scopes")
    scope = leader(scopes, delta_us, 0.4)
    if scope is not None:
        # An outer scope changes with its inner ones, and says less.
        inner = scopes[scopes["name"].str.startswith(f"{scope['name']}/")]
        inner = inner[inner["delta"] / scope["delta"] > 0.6]
        scope = inner.loc[inner["name"].str.count("/").idxmax()] if len(inner) else scope
    op = leader(ops, delta_us, 0.05 if scope is None else 0.5)
    if op is None and scope is None:
        kernel = leader(outcome.table("kernels"), delta_us, 0.05)
        return Cause("" if kernel is None else _named("kernel", kernel), "kernels")
    found = (("scope", scope), ("op", op))
    text = " and ".join(_named(what, row) for what, row in found if row is not None)
    return Cause(text, "ops" if scope is None else "scopes")
