"""Each op with one set of inputs: its time, flops and bytes, and how near its roof it runs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from ...attribution.code.source_code import Source
from ...execution.model import Execution
from ...execution.work import Kind
from ...frameworks import NAMES
from ...frameworks.hardware import gpu_runtime
from ...frameworks.hardware.kernel_names import HEAVY, MEMORY_BOUND, Class
from ...frameworks.hardware.peaks import FLOAT32
from ...frameworks.ops import op_costs
from ...trace.arrays import (
    Array,
    appended,
    best_by,
    codes,
    excluding,
    first_rows,
    groups,
    joined,
    position,
)
from ...trace.frames import us
from .kernels import KernelCosts

_KEY = ("name", "shapes", "dtype")
_COLUMNS = {"name": str, "shapes": str, "dtype": str, "calls": np.int64, "device_us": float}
_COLUMNS |= {"flops": float, "bytes_accessed": float, "roof_share": float, "bound": str}
_COLUMNS |= {"source": str, "event": np.int64, "kind": str, "share": float}
_COLUMNS |= {"flops_per_s": float, "bytes_per_s": float}


class Efficiency:
    """Of the accelerators' work if there is any, and otherwise of the CPU's ops."""

    def __init__(
        self, execution: Execution, costs: KernelCosts, sources: Callable[[Array], list[Source]]
    ) -> None:
        self._execution, self._costs = execution, costs
        timed, time_ps = self._timed()
        untimed = self._untimed(timed)
        ids, time_ps = appended(timed, untimed), appended(time_ps, np.zeros_like(untimed))
        # Apart, so that calls without kernels bear their own cost and add to no rate.
        parts = [costs.calls.of(timed, time_ps[: len(timed)]), costs.calls.of(untimed, 0 * untimed)]
        ops = [op for part in parts for op in part.ops]
        texts = {key: np.array([getattr(op, key) for op in ops], object) for key in _KEY}
        row_of_op = codes(*texts.values())
        row = row_of_op[appended(parts[0].op, len(parts[0].ops) + parts[1].op)]
        first = first_rows(row_of_op)
        flops, computed, size = (
            appended(*(getattr(part, key) for part in parts))
            for key in ("flops", "computed_flops", "bytes")
        )

        def total(values: Array) -> Array:
            return np.bincount(row, values, len(first))

        is_timed = np.arange(len(ids)) < len(timed)
        with np.errstate(invalid="ignore", divide="ignore"):
            compute_s, memory_s = (
                total(np.where(is_timed, work / rate, 0))
                for work, rate in zip((computed, size), self._roofs(ids, row), strict=True)
            )
            time_s = total(time_ps) / 1e12
            kind = np.array([op.kind for op in ops], int)[first]
            # These do so little with each byte that only memory can bound them.
            compute_s[np.isin(kind, MEMORY_BOUND)] = 0
            roof_share = np.maximum(compute_s, memory_s) / time_s
            rates = [total(each * is_timed) / time_s for each in (flops, size)]
        bound = np.where(compute_s > memory_s, "compute", "memory")
        event = ids[best_by(row, time_ps, len(first))]
        frame = pd.DataFrame(
            {key: values[first] for key, values in texts.items()}
            | {
                "calls": np.bincount(row_of_op, appended(*(part.calls for part in parts))),
                "device_us": us(total(time_ps)),
                "flops": total(flops).round(),
                "bytes_accessed": total(size).round(),
                # Data that is still in the cache can beat the roof of memory.
                "roof_share": np.minimum(roof_share, 1),
                "bound": np.where(np.isnan(roof_share), "", bound),
                "source": [str(each) for each in sources(event)],
                "event": event,
                "kind": self._kinds(kind, event),
                "share": time_s / max(time_s.sum(), 1e-12),
                "flops_per_s": rates[0],
                "bytes_per_s": rates[1],
            }
        ).astype(_COLUMNS)
        frame = frame.sort_values("device_us", ascending=False, kind="stable")
        self._ids, self._row, self._order = ids, row, frame.index.to_numpy()
        self.frame = frame.reset_index(drop=True)

    def _timed(self) -> tuple[Array, Array]:
        work, trace = self._execution.work, self._execution.trace
        if len(work.on_devices):
            ids = work.on_devices[work.kind[work.on_devices] != Kind.collective]
            return ids, trace.duration_ps[ids]
        ids = joined([work.computing[host] for host in range(len(trace.hosts))])
        # Python's frames and the runtime's calls within an op are the op's time too.
        runs = self._execution.op_calls.runs
        at = position(runs.event, ids)
        return ids, np.where(at >= 0, appended(runs.self_ps, 0)[at], trace.self_ps[ids])

    def _untimed(self, timed: Array) -> Array:
        """Matmuls and the like whose kernels the recording lacks, as at its end."""
        work, trace, calls = self._execution.work, self._execution.trace, self._costs.calls
        ops = self._execution.op_calls.runs.event
        ops = ops[trace.is_named(ops, lambda name: op_costs.class_of(name) in HEAVY)]
        if not len(work.on_devices) or not len(ops):
            return ops[:0]
        return excluding(np.unique(calls.call_of(ops)), calls.call_of(timed))

    def _roofs(self, ids: Array, row: Array) -> tuple[Array, Array]:
        """The peak flops and bytes a second that hold for each piece of work."""
        trace, costs = self._execution.trace, self._costs
        flops_per_s, bytes_per_s = np.full((2, len(ids)), np.nan)
        rows = np.flatnonzero(position(self._execution.work.on_devices, ids) >= 0)
        # An op's helpers, such as transposes, are held to the roof of its longest heavy kernel.
        weight = trace.duration_ps[ids[rows]] * costs.is_heavy(ids[rows])
        leading = ids[rows][best_by(row[rows], weight, len(row))[row[rows]]]
        dtype = costs.dtype(leading)
        for _, at in groups(codes(trace.process_of(ids[rows]), dtype)):
            if peaks := costs.peaks(ids[rows[at[0]]]):
                flops_per_s[rows[at]] = peaks.rate(dtype[at[0]] or FLOAT32)
                bytes_per_s[rows[at]] = peaks.bytes_per_s
        # The bus may bound these, and its rate is not recorded.
        transfers = gpu_runtime.TO_DEVICE + gpu_runtime.TO_HOST + NAMES.device_copy
        bytes_per_s[trace.is_named(ids, transfers)] = np.nan
        return flops_per_s, bytes_per_s

    def _kinds(self, of_ops: Array, event: Array) -> Array:
        """The op's class or, for one with no model, that of its longest kernel."""
        kind = np.where(of_ops == Class.other, self._costs.kind(event), of_ops)
        return np.array([each.name for each in Class], object)[kind]

    @property
    def unmodelled_share(self) -> float:
        """Of the time: ops for which neither flops nor bytes are known."""
        frame = self.frame
        return float(frame["share"][frame["flops"].isna() & frame["bytes_accessed"].isna()].sum())

    def events(self, row: int) -> Array:
        return np.sort(self._ids[self._row == self._order[row]])
