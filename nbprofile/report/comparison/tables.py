"""The tables of changes, as the widget, its snapshot and the text all show them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...analysis.compare.changes import Changes
from ...analysis.compare.outcome import MEMORY_KINDS, Outcome
from ...trace.arrays import Array
from ..findings.phrases import capitalised
from ..tables import columns as col
from ..tables.table import Table
from . import cause
from .compared import Compared
from .wording import changed_peak

_PAGE_ROWS = 25
# The kind, the rows of it, the tab's label and the heading of the names.
_VIEWS = (
    ("parts", None, "Step parts", "Part"),
    ("lines", None, "Lines", "Line"),
    ("owners", None, "Critical path", "Event"),
    ("stages", None, "Input stages", "Waiting for"),
    ("scopes", None, "Scopes", "Scope"),
    ("ops", ("device", "framework"), "Device ops", "Op"),
    ("ops", ("device", "hlo"), "HLO ops", "Op"),
    ("kernels", None, "Kernels", "Kernel"),
    ("ops", ("host", "framework"), "Host ops", "Op"),
    ("ops", ("host", "hlo"), "HLO ops on the CPU", "Op"),
    ("memory", None, "Peak memory", "Allocator"),
    ("peak_lines", None, "Peak by line", "Allocated by"),
)


@dataclass(eq=False)
class View:
    kind: str
    title: str
    heading: str
    changes: Changes
    rows: pd.DataFrame

    def table(self, side: int = 0) -> Table:
        """Its rows lead to the events of one side."""
        rows, unit = self.rows, "bytes" if self.kind in MEMORY_KINDS else "us"
        is_renamed = (rows["status"] == "matched") & (rows["name"] != rows["base_name"])
        # Any edit moves lines, and their code shows that they are the same.
        is_renamed &= self.kind != "lines"
        note = np.select(
            [rows["status"] != "matched", is_renamed, rows["is_resized"]],
            [rows["status"], "was " + rows["base_name"], "other shapes"],
            "",
        )
        delta = f"delta_{unit}"
        amounts = {f"base_{unit}": "base", f"new_{unit}": "new", delta: "delta"}
        frame = pd.DataFrame(
            {"name": rows["name"], "note": note} | {key: rows[of] for key, of in amounts.items()}
        )
        columns = {"name": col.text(self.heading)}
        if self.kind == "parts":
            frame["name"], note = frame["name"].map(_part), note[:0]
        elif self.kind == "lines" and (rows["origin"] != "").any():
            frame["text"], columns["text"] = rows["origin"], col.text("Code")
        columns |= {"note": col.text("Note")} if (note != "").any() else {}
        amount, change = (col.time, col.change) if unit == "us" else (col.size, col.size)
        columns |= dict(
            zip(amounts, (amount("Base"), amount("New"), change("Change")), strict=True)
        )

        def events(row: int) -> Array:
            return self.changes.events(side, rows.index[row])

        leads = self.kind != "memory"
        return Table(self.title, frame, columns, events if leads else None, _PAGE_ROWS)


def _part(activity: str) -> str:
    return capitalised(cause.ACTIVITIES.get(activity, activity).removeprefix("the "))


def settings(outcome: Outcome) -> list[Table]:
    """One, if any differ."""
    columns = {"name": col.text("Setting"), "base": col.text("Base"), "new": col.text("New")}
    frame = outcome.settings.frame
    return [Table("Settings", frame, columns, None, _PAGE_ROWS)] * bool(len(frame))


def views(outcome: Outcome) -> list[View]:
    """Those that have rows."""
    found = []
    for kind, only, title, heading in _VIEWS:
        rows = outcome.table(kind)
        if only:
            rows = rows[(rows["side"] == only[0]) & (rows["level"] == only[1])]
        if len(rows):
            found.append(View(kind, title, heading, outcome.changes(kind), rows))
    return found


def leading(compared: Compared, offered: list[View]) -> View | None:
    """The view that backs the summary."""
    outcome = compared.outcome
    kind = "parts" if outcome.looks_like_machine else cause.find(compared).kind
    is_same_speed = not (outcome.regressed or outcome.improved)
    if is_same_speed and (changed_peak(outcome) is not None or not outcome.has_times):
        kind = "peak_lines"
    return next((view for view in offered if view.kind == kind), offered[0] if offered else None)
