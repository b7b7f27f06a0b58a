"""The costs of both sides, row against row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...frameworks.python import parse_line
from ...trace.arrays import Array, appended, ints
from ...trace.frames import from_rows
from .costs import TEXTS, Costs
from .matching import match
from .sample import StepSample


@dataclass(eq=False)
class Changes:
    frame: pd.DataFrame
    """`base`, `new` and `delta` for each thing, largest change first."""
    _first_runs: tuple[Costs, Costs]

    @classmethod
    def of(
        cls, measure: Callable[[StepSample], Costs], base: list[StepSample], new: list[StepSample]
    ) -> Changes:
        """The first run of each side gives the names and the events."""
        sides = [[measure(sample) for sample in side] for side in (base, new)]
        frame = _beside(*map(_mean, sides))
        frame = frame[(frame["base"] > 0) | (frame["new"] > 0)]
        order = np.argsort(-frame["delta"].abs().to_numpy(), kind="stable")
        return cls(frame.iloc[order].reset_index(drop=True), (sides[0][0], sides[1][0]))

    def events(self, side: int, row: int) -> Array:
        own = int(self.frame[("base_row", "new_row")[side]].iloc[row])
        return self._first_runs[side].events(own) if own >= 0 else ints()

    def public(self, *naming: str, name: str = "name") -> pd.DataFrame:
        columns = [*naming, "name", "base", "new", "delta", "status", "base_name"]
        renamed = {each: f"{each}_us" for each in ("base", "new", "delta")}
        return self.frame[columns].rename(
            columns=renamed | {"name": name, "base_name": f"base_{name}"}
        )

    def public_lines(self) -> pd.DataFrame:
        new, base = ([parse_line(e, {}) for e in self.frame[of]] for of in ("name", "base_name"))
        rows = [
            (each.file, each.line, each.name, text, was.line)
            for each, was, text in zip(new, base, self.frame["origin"], strict=True)
        ]
        columns = {"file": str, "line": np.int64, "function": str, "text": str}
        places = from_rows(rows, columns | {"base_line": np.int64})
        return places.join(self.public(name="source"))


def _taken(frame: pd.DataFrame, column: str, at: Array, missing: Any) -> Array:
    values = frame[column].to_numpy(object if column in TEXTS else type(missing))
    return appended(values, np.array([missing], values.dtype))[at]


def _texts(first: pd.DataFrame, at: Array, second: pd.DataFrame, other: Array) -> dict[str, Any]:
    """Those of `first`, where it has the row."""
    return {
        column: pd.Series(
            np.where(at >= 0, _taken(first, column, at, ""), _taken(second, column, other, "")),
            dtype=str,
        )
        for column in TEXTS
    }


def _mean(reruns: list[Costs]) -> pd.DataFrame:
    total = reruns[0].frame
    for frame in (each.frame for each in reruns[1:]):
        at, other = match(total, frame)
        sums = {
            column: _taken(total, column, at, 0.0) + _taken(frame, column, other, 0.0)
            for column in ("amount", "calls")
        }
        row = {"row": _taken(total, "row", at, -1)}
        total = pd.DataFrame(_texts(total, at, frame, other) | sums | row)
    return total.assign(amount=total["amount"] / len(reruns), calls=total["calls"] / len(reruns))


def _beside(base: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    before, after = match(base, new)
    columns = _texts(new, after, base, before)
    for side, frame, at in (("base", base, before), ("new", new, after)):
        columns |= {
            side: _taken(frame, "amount", at, 0.0),
            f"{side}_calls": _taken(frame, "calls", at, 0.0),
            f"{side}_row": _taken(frame, "row", at, -1),
        }
    sizes = _taken(base, "size", before, ""), _taken(new, "size", after, "")
    is_sized = (sizes[0] != "") & (sizes[1] != "")
    status = np.select([before < 0, after < 0], ["new", "vanished"], "matched")
    return pd.DataFrame(columns).assign(
        delta=columns["new"] - columns["base"],
        status=pd.Series(status, dtype=str),
        base_name=pd.Series(_taken(base, "name", before, ""), dtype=str),
        is_resized=(sizes[0] != sizes[1]) & is_sized,
        is_sized=is_sized,
    )
