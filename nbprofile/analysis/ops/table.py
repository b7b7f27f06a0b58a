"""Every op of a trace: framework and HLO, host and device."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from ...execution.op_calls import OpCalls
from ...execution.op_runs import OpRuns
from ...execution.work import Work
from ...frameworks import xla
from ...frameworks.ops.op_names import named_op
from ...trace.arrays import Array, appended, codes, excluding, first_rows, position
from .on_device import device_ops


class Ops:
    def __init__(self, work: Work, host: OpCalls) -> None:
        self.trace, self.work, self.modules, self.host = work.trace, work, work.modules, host

    @cached_property
    def hlo(self) -> OpRuns:
        """With no types, which would take parsing the modules."""
        found = self.modules.events
        total_ps = np.maximum(self.trace.duration_ps[found.event], found.self_ps)
        # A device's own clock can give a slightly different length than the event has.
        has_children = self.trace.self_ps[found.event] < self.trace.duration_ps[found.event]
        total_ps = np.where(has_children, total_ps, found.self_ps)
        types = [""] * len(found.instruction)
        return OpRuns(found.event, found.op, found.self_ps, total_ps, found.instruction, types)

    @cached_property
    def hlo_frame(self) -> pd.DataFrame:
        """What the events say of each HLO op, and where they are silent, its module."""
        trace, runs = self.trace, self.hlo
        frame = runs.frame()
        event, module = frame["event"].to_numpy(), self.modules.events.module
        category, framework_op, flops_, bytes_ = trace.args.get(event, xla.HLO_KEYS).values()
        known = [self.modules.describe(module[op], runs.name[op]) for op in frame.index]

        def filled(values: Array, missing: Array, field: str) -> Array:
            for row in np.flatnonzero(missing).tolist():
                values[row] = getattr(known[row], field, values[row])
            return values

        kind, op_name = category.texts(), framework_op.texts()
        op_name[[not named_op(each)[0] for each in op_name]] = ""
        flops, size = flops_.floats(), bytes_.floats()
        # A library call that launches several kernels does its work once for all of them.
        times = runs.commonest(trace.name)[frame.index]
        return frame.assign(
            side=np.where(trace.is_thread[trace.track[event]], "host", "device"),
            type=filled(kind, kind == "", "opcode"),
            module=[module[op] for op in frame.index],
            op_name=filled(op_name, op_name == "", "op_name"),
            flops=filled(flops, np.isnan(flops), "flops") * times,
            bytes_accessed=filled(size, np.isnan(size), "bytes_accessed") * times,
        )

    def _op_names(self, events: Array) -> Array:
        """The framework op behind each event that ran an HLO op, or ""."""
        names = np.full(len(self.hlo.name) + 1, "", object)
        names[self.hlo_frame.index] = self.hlo_frame["op_name"]
        return names[appended(self.hlo.op, -1)[position(self.hlo.event, events)]]

    def _device_self_ps(self, work: Array) -> Array:
        at = position(self.hlo.event, work)
        return np.where(at >= 0, appended(self.hlo.self_ps, 0)[at], self.trace.duration_ps[work])

    @cached_property
    def device(self) -> OpRuns:
        """Framework ops, by the time of their work on a device."""
        work, launch = self.work.on_devices, self.work.launch
        return device_ops(
            self.trace, work, self._device_self_ps(work), self._op_names(work), self.host, launch
        )

    @cached_property
    def unattributed(self) -> tuple[Array, Array]:
        """The device's work that belongs to no framework op, and the time of each."""
        rest = excluding(self.work.on_devices, self.device.event)
        return rest, self._device_self_ps(rest)

    @cached_property
    def compiled(self) -> OpRuns:
        """Framework ops, by the time of the HLO ops that XLA's CPU back end made of them."""
        rows = np.flatnonzero(self.trace.is_thread[self.trace.track[self.hlo.event]])
        event = self.hlo.event[rows]
        text = self._op_names(event)
        code = codes(text)
        keys = [named_op(each) for each in text[first_rows(code)]]
        runs = OpRuns.by_key(event, code, keys, self.hlo.self_ps[rows])
        runs.calls = runs.commonest(self.trace.name)
        return runs

    @cached_property
    def _sources(self) -> list[tuple[OpRuns, pd.DataFrame]]:
        framework = ((self.host.runs, "host"), (self.compiled, "host"), (self.device, "device"))
        return [
            *(
                (runs, runs.frame().assign(side=side, level="framework", module=""))
                for runs, side in framework
            ),
            (self.hlo, self.hlo_frame.assign(level="hlo")),
        ]

    @cached_property
    def _ranked(self) -> pd.DataFrame:
        parts = [part.assign(source=i, op=part.index) for i, (_, part) in enumerate(self._sources)]
        texts = ["side", "level", "name", "type"]
        columns = [
            *texts,
            "calls",
            "total_us",
            "self_us",
            "module",
            "flops",
            "bytes_accessed",
            "event",
        ]
        whole = pd.concat([part for part in parts if len(part)] or parts[-1:]).reindex(
            columns=[*columns, "source", "op"]
        )
        whole = whole.astype(
            dict.fromkeys([*texts, "module"], str) | {"calls": np.int64, "event": np.int64}
        )
        return whole.sort_values("self_us", ascending=False, kind="stable", ignore_index=True)

    def frame(self) -> pd.DataFrame:
        return self._ranked.drop(columns=["source", "op"])

    def events(self, row: int) -> Array:
        """The events behind a row of `frame()`."""
        source, op = self._ranked[["source", "op"]].to_numpy()[row]
        runs = self._sources[source][0]
        return runs.event[runs.op == op]

    def by_shape(self) -> OpRuns:
        """PyTorch's ops with `type` holding their inputs' shapes."""
        runs = self.host.runs
        shapes = self.host.shapes(np.arange(len(runs.event)))
        code = codes(runs.op, shapes)
        first = first_rows(code)
        names = [runs.name[op] for op in runs.op[first].tolist()]
        return OpRuns(runs.event, code, runs.self_ps, runs.total_ps, names, shapes[first].tolist())
