"""Which op, with which inputs, each piece of work ran for, and what one call of that op costs."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...frameworks.hardware.kernel_names import HEAVY, Class
from ...frameworks.ops import op_costs, operands
from ...frameworks.ops.op_costs import Cost
from ...frameworks.ops.op_names import parse_op
from ...frameworks.ops.operands import Tensor
from ...hlo.costs import is_causal
from ...hlo.model import Instruction
from ...trace.arrays import Array, appended, codes, first_rows, max_by, position, sum_by
from ..ops.table import Ops
from . import compiled


class Op(NamedTuple):
    """An op with one set of inputs."""

    name: str
    kind: Class
    inputs: tuple[Tensor, ...] = ()
    cost: Cost = Cost()
    instruction: Instruction | None = None

    @property
    def dtype(self) -> str:
        """That of its largest input."""
        largest = max(self.inputs, key=lambda each: each.elements, default=None)
        return largest.dtype if largest else ""

    @property
    def shapes(self) -> str:
        return ", ".join(str(each) for each in self.inputs if each.dims)


class Costed(NamedTuple):
    """`op` and `share` run parallel to the work that was asked about."""

    ops: list[Op]
    calls: Array
    """Of each of `ops`."""
    op: Array
    share: Array
    """How much of one call's cost each piece of work bears. A call's kernels share it by time."""

    def _each(self, values: list[float]) -> Array:
        return np.array(values, float)[self.op] * self.share

    @property
    def flops(self) -> Array:
        return self._each([op.cost.flops for op in self.ops])

    @property
    def computed_flops(self) -> Array:
        return self._each([op.cost.flops * op.cost.computed_share for op in self.ops])

    @property
    def bytes(self) -> Array:
        return self._each([op.cost.bytes for op in self.ops])


class Calls:
    """Arguments are decoded only for the work that is asked about."""

    def __init__(self, ops: Ops) -> None:
        self._ops, self._trace = ops, ops.trace

    def call_of(self, ids: Array) -> Array:
        """The host's op behind each piece of work, or -1. An op with a model covers all within."""
        host, source = self._ops.host, self._ops.work.on_thread(ids).astype(np.int64)
        found = host.outermost_named(source, lambda name: op_costs.class_of(name) != Class.other)
        found = np.where((found < 0) & (position(host.runs.event, ids) >= 0), ids, found)
        rest = np.flatnonzero(found < 0)
        found[rest] = appended(host.runs.event, -1)[host.around(source[rest])]
        return found

    @cached_property
    def instructions(self) -> list[Op]:
        """By HLO op."""
        ops, trace = self._ops, self._trace
        found = [Op(name, Class.other) for name in ops.hlo.name]
        each_op = ops.hlo.commonest(trace.name)
        for op, row in zip(ops.hlo_frame.index, ops.hlo_frame.to_dict("records"), strict=True):
            flops, size = (row[key] / each_op[op] for key in ("flops", "bytes_accessed"))
            instruction = ops.modules._instruction(row["module"], row["name"])
            if instruction:
                kind, inputs = compiled.class_of(instruction), compiled.operands(instruction)
            else:
                kind = compiled.class_of_category(row["type"] or row["name"], row["op_name"])
                inputs = compiled.result_in_text(trace.names[trace.name[row["event"]]])
            if kind in (*HEAVY, Class.other) and not flops:
                flops = math.nan
            # XLA's count leaves out what a causal mask skips, and PyTorch's does not.
            computed = 0.5 if instruction and is_causal(instruction) else 1
            name = compiled.op_name(row["name"], row["op_name"])
            found[op] = Op(
                name, kind, tuple(inputs), Cost(flops / computed, size, computed), instruction
            )
        return found

    def instruction_of(self, ids: Array) -> Array:
        """Positions in `instructions`, or -1."""
        hlo = self._ops.hlo
        return appended(hlo.op, -1)[position(hlo.event, ids)]

    def of(self, ids: Array, time_ps: Array) -> Costed:
        trace, instruction = self._trace, self.instruction_of(ids)
        call = np.where(instruction < 0, self.call_of(ids), -1)
        op = np.empty(len(ids), np.int64)
        is_compiled = instruction >= 0
        op[is_compiled] = codes(instruction[is_compiled])
        distinct = instruction[is_compiled][first_rows(op[is_compiled])]
        found = [self.instructions[each] for each in distinct.tolist()]
        # TensorFlow's kernels carry their op's name and shapes themselves.
        described, code = self._recorded(np.where(call >= 0, call, ids)[~is_compiled])
        op[~is_compiled] = len(found) + code
        found += described

        called = first_rows(codes(op, call))
        calls = np.bincount(op[called[call[called] >= 0]], minlength=len(found))
        # With no call on the host, an op ran as often as its commonest kernel.
        kernel = codes(op, trace.name[ids])
        calls = np.where(calls > 0, calls, max_by(op, np.bincount(kernel)[kernel], len(found), 0))
        weight = np.maximum(time_ps, 1)
        return Costed(found, calls, op, weight / sum_by(op, weight, len(found))[op] * calls[op])

    def _recorded(self, events: Array) -> tuple[list[Op], Array]:
        """The distinct ops of these calls or kernels, and each one's position among them."""
        trace, device = self._trace, self._ops.device
        distinct, row = np.unique(events, return_inverse=True)
        keys = [key for key in operands.KEYS if trace.args.may_have(key)]
        columns = trace.args.get(distinct, keys) if keys else {}
        named = appended(device.op, -1)[position(device.event, distinct)]
        code = codes(trace.name[distinct], named, *(each.texts() for each in columns.values()))
        first = first_rows(code)
        said = {key: column.objects()[first] for key, column in columns.items()}
        calls: list[tuple[str, list[Any]]] = []
        for at, (event, op) in enumerate(zip(distinct[first], named[first], strict=True)):
            own = trace.names[trace.name[event]]
            inputs = operands.parse(dict.fromkeys(operands.KEYS) | {k: said[k][at] for k in said})
            # TensorFlow names each op after its layer. Its type is what PyTorch calls the name.
            name = device.type[op] if op >= 0 else (parse_op(own) or ("", ""))[1]
            calls.append((name or own, inputs))
        results = op_costs.convolution_results(calls)
        found = [
            Op(
                name,
                op_costs.class_of(name),
                tuple(operands.tensors(inputs)),
                op_costs.cost_of(name, inputs, results),
            )
            for name, inputs in calls
        ]
        return found, code[row]
