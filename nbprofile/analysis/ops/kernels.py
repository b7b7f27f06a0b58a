"""GPU kernels by name and launch shape."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ...frameworks import vocabulary as words
from ...trace.arrays import Array, best_by, codes, first_rows, position, sum_by
from ...trace.frames import us
from ...trace.model import Trace
from .table import Ops

_SHAPE_KEYS = ("kernel_details", "grid", "block", "registers per thread")


def _shape(details: str, grid: str, block: str, registers: str) -> tuple[str, str, Any]:
    said = dict(re.findall(r"(\w+):(\S+)", details))
    grid, block = (
        ",".join(re.findall(r"\d+", said.get(k, v))) for k, v in (("grid", grid), ("block", block))
    )
    count = re.fullmatch(r"\d{1,9}", said.get("regs", registers))
    return grid, block, int(count[0]) if count else None


class Kernels:
    def __init__(self, ops: Ops) -> None:
        trace: Trace = ops.trace
        self._event = event = trace.in_category(words.KERNELS)
        said = [column.texts() for column in trace.args.get(event, _SHAPE_KEYS).values()]
        recorded = codes(*said)
        shapes = [_shape(*(each[row] for each in said)) for row in first_rows(recorded).tolist()]
        shape = codes(np.array([repr(each) for each in shapes], object))[recorded]
        self._kernel = kernel = codes(trace.name[event], shape)
        first, duration_ps = first_rows(kernel), trace.duration_ps[event]
        own_shapes = [shapes[code] for code in recorded[first].tolist()]

        op = (
            np.append(ops.device.op, -1)[position(ops.device.event, event)] if len(event) else event
        )
        pair = codes(kernel, op)
        main_op = op[
            best_by(kernel, sum_by(pair, duration_ps, len(pair))[pair] * (op >= 0), len(first))
        ]
        op_names = [*ops.device.name, ""] if len(event) else []
        delay_us = np.full(len(event), np.nan)
        at = position(event, ops.launches.target)
        source, target = ops.launches.source[at >= 0], ops.launches.target[at >= 0]
        delay_us[at[at >= 0]] = us(trace.start_ps[target] - trace.start_ps[source])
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
        self._order = frame.index.to_numpy()
        self.frame = frame.reset_index(drop=True)

    def events(self, row: int) -> Array:
        return self._event[self._kernel == self._order[row]]
