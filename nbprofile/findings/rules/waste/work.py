"""The model's work on one host, and what it means for some of it to become cheaper."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from ....analysis import settings
from ....analysis.analyses import Analyses
from ....attribution.activities import Activity
from ....attribution.code.source_code import Source
from ....attribution.loop import GLUE_PS
from ....execution import evidence
from ....execution.graph.replay import Change
from ....frameworks import pytorch
from ....hlo.model import Instruction
from ....trace.arrays import Array, appended, ints, is_among, position
from ....trace.intervals import Intervals
from ... import thresholds
from ...claim import Claim, Sight

Evidence = TypeVar("Evidence")
# Steps repeat, so this many ops tell as well as all do.
SAMPLE = 5000


class ModelWork:
    def __init__(self, analyses: Analyses, host: int) -> None:
        self.analyses, self.execution, self.host = analyses, analyses.execution, host
        self.activities = analyses.attribution.activities[host]
        self.trace, self.loop = analyses.trace, self.activities.loop

    @cached_property
    def evidence(self) -> evidence.Evidence:
        return evidence.of_host(self.trace, self.host)

    @cached_property
    def settings(self) -> dict[str, settings.Value]:
        return settings.of_host(self.trace, self.host)

    def set_at(self, name: str) -> Source:
        return settings.source(self.trace, self.host, name)

    @cached_property
    def is_pytorch(self) -> bool:
        return bool(self.trace.is_in(self.loop.ops[:1], pytorch.OPS).any())

    @cached_property
    def ops(self) -> Array:
        """PyTorch's outermost, which stand for their kernels too. Elsewhere, what computes."""
        if not self.is_pytorch:
            return self.execution.work.computing[self.host]
        ops = self.loop.ops
        return ops[self.activities.at(self.trace.start_ps[ops]) != Activity.input]

    @cached_property
    def nodes(self) -> Array:
        """Those of autograd, in the order in which they ran."""
        ops = self.loop.ops
        return self.trace.in_time_order(ops[self.trace.is_named(ops, pytorch.NODE)])

    def steady(self, ids: Array) -> Array:
        steps = self.execution.host_steps[self.host].steady
        return ids[steps.at(self.trace.start_ps[ids]) >= 0]

    def of_one_step(self, ids: Array) -> Array:
        steps = self.execution.host_steps[self.host].steady
        return ids[steps.at(self.trace.start_ps[ids]) == len(steps) // 2]

    def node_numbers(self, ids: Array) -> Array:
        """The number of autograd's next node as each op began, or -1 where it notes none."""
        return self.trace.arg(ids, pytorch.SEQUENCE_KEY).ints(-1)[0]

    def is_updating(self, ids: Array) -> Array:
        if scope := self.evidence.optimizer_scope:
            return self.trace.is_named(ids, lambda name: name.startswith(scope))
        return self.execution.op_calls.updates(self.host)[1].at(self.trace.start_ps[ids]) >= 0

    @cached_property
    def instructions(self) -> list[Instruction | None]:
        """By HLO op, where the profile holds the program."""
        if not self.trace.programs:
            return []
        return [each.instruction for each in self.analyses.costs.calls.instructions]

    def by_instruction(self, value: Callable[[Instruction], float], otherwise: float = 0) -> Array:
        """For each of `ops`."""
        values = [value(each) if each else otherwise for each in self.instructions]
        at = self.analyses.costs.calls.instruction_of(self.ops) if values else [-1] * len(self.ops)
        return np.array([*values, otherwise], float)[ints(at)]

    def cheaper(self, ids: Array, kept: Array | float, are_fewer: bool = False) -> Change:
        """Some ops with only a share of their computing. With none of it, they are not called.

        On a CPU the cost of their calls stays, and the time between them, unless they `are_fewer`.
        """
        trace, work = self.trace, self.execution.work
        kept = np.broadcast_to(kept, len(ids)).astype(float)
        order = np.argsort(ids)
        order = order[kept[order] < 1]
        ids, kept = ids[order], kept[order]
        on_loop = is_among(ids, self.loop.driving(ids))
        change = Change(work=ids[~on_loop], work_scale=kept[~on_loop])
        ids, kept = ids[on_loop], kept[on_loop]
        if work.computes_on_cpu(self.host):
            if are_fewer:
                start_ps, end_ps = trace.start_ps[ids], trace.end_ps(ids)
                gap_ps = appended(start_ps[1:], 0)[: len(ids)] - end_ps
                end_ps = end_ps + np.where((gap_ps > 0) & (gap_ps < GLUE_PS // 10), gap_ps, 0)
                saved = Intervals.union(start_ps, start_ps + ints((end_ps - start_ps) * (1 - kept)))
                return change | Change({self.host: saved})
            inner = trace.at_or_above(trace.on_host(work.host_ops, self.host), ids)
            calls = np.bincount(position(ids, inner) + 1, minlength=len(ids) + 1)[1:]
            computing_ps = np.maximum(trace.duration_ps[ids] - calls * thresholds.CALL_PS, 0)
            saved_ps = np.where(kept > 0, (1 - kept) * computing_ps, trace.duration_ps[ids])
            return change | self.shorter(ids, saved_ps)
        kernels = work.computing[self.host]
        kernels = kernels[work.launch[kernels] >= 0]
        at = position(ids, trace.at_or_above(work.launch[kernels], ids))
        gone = {self.host: Intervals.of(trace, ids[kept == 0])}
        return change | Change(gone, kernels[at >= 0], work_scale=kept[at[at >= 0]])

    def shorter(self, ids: Array, saved_ps: Array) -> Change:
        """The loop spends that much less in each of these calls."""
        end_ps = self.trace.end_ps(ids)
        saved = Intervals.union(end_ps - ints(saved_ps), end_ps)
        return Change({self.host: saved[saved.length_ps > 0]})

    def claim(
        self,
        found: Evidence,
        ids: Array,
        cure: Change,
        source: Source,
        *,
        rows: Change | None = None,
        least_share: float = 0,
    ) -> Claim[Evidence]:
        """With no `source`, the line that has most of `ids`. A `least_share` needs no gain."""
        trace, steady = self.trace, self.steady(ids)
        sample = (steady if len(steady) else ids)[:SAMPLE]
        if not source.file and self.trace.programs:
            source = self.analyses.origins.main_source(sample, trace.duration_ps[sample])
        return Claim(
            found,
            Sight(self.loop.longest(ids), np.sort(ids)),
            source if source.file else self.loop.owners.common_source(np.sort(sample)),
            cure,
            rows,
            1.0 if least_share else thresholds.WORTH_CURING,
            least_share,
        )
