"""GPU kernels by name and launch shape."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from ...frameworks import NAMES
from ...frameworks.hardware.devices import launch_shape
from ...trace.arrays import Array, appended, best_by, codes, first_rows, position, sum_by
from ...trace.frames import us
from .table import Ops


class Kernels:
    def __init__(self, ops: Ops, class_of: Callable[[Array], Array]) -> None:
        trace = self._trace = ops.trace
        self._event = event = trace.in_category(NAMES.kernels)
        columns = trace.args.get(event, NAMES.launch_shape_keys)
        said = {key: column.texts() for key, column in columns.items()}
        recorded = codes(*said.values())
        shapes = [
            launch_shape({key: texts[row] for key, texts in said.items()})
            for row in first_rows(recorded).tolist()
        ]
        shape = codes(np.array([repr(each) for each in shapes], object))[recorded]
        self._kernel = kernel = codes(trace.name[event], shape)
        first, duration_ps = first_rows(kernel), trace.duration_ps[event]
        own_shapes = [shapes[code] for code in recorded[first].tolist()]

        op = appended(ops.device.op, -1)[position(ops.device.event, event)] if len(event) else event
        pair = codes(kernel, op)
        main_op = op[
            best_by(kernel, sum_by(pair, duration_ps, len(pair))[pair] * (op >= 0), len(first))
        ]
        op_names = [*ops.device.name, ""] if len(event) else []
        launch = ops.work.launch[event]
        delay_us = np.where(launch >= 0, us(trace.start_ps[event] - trace.start_ps[launch]), np.nan)
        frame = pd.DataFrame(
            {
                "name": pd.Series(
                    [trace.names[name] for name in trace.name[event[first]]], dtype=str
                ),
                "calls": np.bincount(kernel),
                "total_us": us(sum_by(kernel, duration_ps, len(first))),
                "grid": pd.Series([each[0] for each in own_shapes], dtype=str),
                "block": pd.Series([each[1] for each in own_shapes], dtype=str),
                "registers": pd.array([each[2] for each in own_shapes], "Int64"),
                "op": pd.Series([op_names[each] for each in main_op], dtype=str),
                "launch_delay_us": pd.Series(delay_us).groupby(kernel).median().to_numpy(),
                "event": event[best_by(kernel, duration_ps, len(first))],
            }
        ).sort_values("total_us", ascending=False, kind="stable")
        frame["kind"] = pd.Series(class_of(frame["event"].to_numpy()), frame.index, str)
        self._order = frame.index.to_numpy()
        self.frame = frame.reset_index(drop=True)

    def events(self, row: int) -> Array:
        return self._event[self._kernel == self._order[row]]

    @cached_property
    def by_name(self) -> pd.DataFrame:
        """With `shapes`, a count. `op` and `event` are those of the costliest shape."""
        sums = {
            "calls": ("calls", "sum"),
            "total_us": ("total_us", "sum"),
            "shapes": ("op", "size"),
        }
        frame = self.frame.groupby("name", sort=False).agg(
            **sums, op=("op", "first"), kind=("kind", "first"), event=("event", "first")
        )
        return frame.reset_index().sort_values("total_us", ascending=False, kind="stable")

    def events_named(self, row: int) -> Array:
        name = self._trace.name
        return self._event[name[self._event] == name[self.by_name["event"].iloc[row]]]
