"""One allocator's blocks with their stacks and roles, and what is live at any moment."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...attribution.code import source_code
from ...attribution.code.source_code import Source
from ...execution.model import Execution
from ...frameworks import NAMES
from ...frameworks.memory import allocators as keys
from ...frameworks.memory import training
from ...trace.arrays import Array, Interner, appended, ints, joined, sum_by
from ...trace.frames import categorical, us
from ...trace.model import Trace
from . import lifetimes, phases, roles, stacks
from .phases import Phase, Phases
from .readings import Allocator
from .roles import Role
from .stacks import Frame, Stack

_BACKWARD, _NO_STACK = "(backward pass)", "(no stack was recorded)"
_ROLE_BY_STACK = {
    Phase.SET_UP: Role.parameter,
    Phase.OPTIMIZER: Role.optimizer,
    Phase.FORWARD: Role.activation,
}


class Usage:
    """A moment is a position among the allocator's readings."""

    def __init__(self, execution: Execution, allocator: Allocator) -> None:
        self.execution, self.trace, self.allocator = execution, execution.trace, allocator

    @cached_property
    def time_ps(self) -> Array:
        return self.trace.start_ps[self.allocator.event]

    @cached_property
    def _traced(self) -> tuple[pd.DataFrame, stacks.Stacks]:
        """The blocks, and the stacks of those followed by the stacks of the failures."""
        each = self.allocator
        blocks = lifetimes.blocks(self.trace, each)
        # In a trace, a block from before has only the event of its release.
        has_stack = (blocks["note"] == "") | (each.origin == "snapshot")
        event = appended(np.where(has_stack, blocks["event"], -1), each.failures)
        found = stacks.of_events(self.execution, each, event)
        own = slice(len(blocks))
        event = np.where(has_stack, found.event[own], blocks["event"])
        return blocks.assign(stack=found.code[own], event=event), found

    @property
    def stacks(self) -> list[Stack]:
        return self._traced[1].distinct

    @property
    def failed(self) -> tuple[Array, Array, Array]:
        """Each failure's moment, stack and event."""
        blocks, found = self._traced
        moments = np.flatnonzero(np.isin(self.allocator.event, self.allocator.failures))
        return moments, found.code[len(blocks) :], found.event[len(blocks) :]

    @cached_property
    def stack_phase(self) -> Array:
        return phases.of_stacks(self.stacks, self.allocator.origin)

    @cached_property
    def phases(self) -> Phases:
        blocks = self._traced[0]
        phase = np.where(blocks["note"] == "", self.stack_phase[blocks["stack"]], Phase.ASIDE)
        return Phases(self.execution, self.allocator, blocks["born"].to_numpy(), phase)

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """In order of birth: born, died, bytes, address, event, note, stack, phase and role."""
        blocks, trace = self._traced[0].assign(phase=self.phases.phase), self.trace
        moments, stack, _ = self.failed
        in_backward = moments[self.stack_phase[stack] == Phase.BACKWARD]
        role = roles.assign(blocks, self.phases, moments, in_backward)
        if self.allocator.origin == "xla":
            role[self._is_scratch(blocks)] = Role.temporary
        # What was held before a cut history still has the stack that made it.
        old = np.flatnonzero((blocks["born"] < 0) & (blocks["stack"] > 0))
        for phase, meant in _ROLE_BY_STACK.items():
            role[old[self.stack_phase[blocks["stack"].to_numpy()[old]] == phase]] = meant
        is_adam = trace.is_named(self.phases.optimizer_events, training.TWO_MOMENTS).any()
        # PyTorch counts a CPU's memory only while some profiler runs.
        counts_all = self.allocator.name != "cpu" and not self.allocator.is_relative
        return roles.with_model(blocks.assign(role=role), self.phases, bool(is_adam), counts_all)

    def _is_scratch(self, blocks: pd.DataFrame) -> Array:
        """What XLA says is temporary, or frees within the call that allocated it."""
        trace, event = self.trace, self.allocator.event
        said = trace.arg(event, keys.XLA_REGION_KEY).texts()[blocks["born"]]
        calls = trace.outermost(trace.named(NAMES.compiled_call + NAMES.dispatch))
        caller = appended(trace.ancestor(event, calls), -1)
        within = (caller[blocks["born"]] == caller[blocks["died"]]) & (caller[blocks["died"]] >= 0)
        is_own = (blocks["note"] == "") & (within | (said == keys.XLA_SCRATCH_REGION))
        return (is_own | (blocks["note"] == lifetimes.RESERVATION)).to_numpy()

    @cached_property
    def sources(self) -> list[str]:
        """For each stack, the innermost line of the user's code, or ""."""
        return [frame.source if (frame := stacks.users_frame(s)) else "" for s in self.stacks]

    @cached_property
    def places(self) -> tuple[Array, list[str]]:
        """For each block, a code for its source or else the best that is known; and the texts."""
        texts, blocks = Interner[str](), self.blocks
        named = zip(self.sources, self.stacks, self.stack_phase, strict=True)
        code = ints([texts[text or _without_source(stack, p)] for text, stack, p in named])
        code, is_bare = code[blocks["stack"]], (blocks["stack"] == 0).to_numpy()
        for note in blocks["note"][is_bare].unique():
            if note:
                code[is_bare & (blocks["note"] == note)] = texts[note]
        return code, list(texts)

    def live(self, moment: int) -> pd.DataFrame:
        return lifetimes.live(self.blocks, moment)

    def by_role(self, moment: int) -> dict[Role, int]:
        """The bytes of each role that has any, largest first."""
        live = self.live(moment)
        totals = sum_by(live["role"].to_numpy(), live["bytes"].to_numpy(), len(Role)).tolist()
        return {r: totals[r] for r in sorted(Role, key=lambda r: -totals[r]) if totals[r]}

    def by_place(self, rows: pd.DataFrame) -> pd.Series[int]:
        """The bytes of some blocks for each code of `places`, largest first."""
        totals = rows["bytes"].groupby(self.places[0][rows.index]).sum()
        return totals.sort_values(ascending=False, kind="stable")

    def locate(self, frame: Frame | None) -> Source:
        """With the line's text where the file is at hand."""
        if frame is None:
            return Source()
        line = frame.function.line
        # Only a snapshot has the line that ran. A trace has that of the `def`.
        if self.allocator.origin != "snapshot":
            return source_code.locate(frame.function)._replace(file=frame.shown_file)
        found = source_code.locate(frame.function, lambda node: getattr(node, "lineno", 0) == line)
        shown = frame.shown_line
        return Source(
            frame.shown_file, shown, frame.function.name, found.text * (found.line == shown)
        )


def _without_source(stack: Stack, phase: int) -> str:
    shown = [frame for frame in stack if not training.PLUMBING(frame.name)]
    if phase == Phase.BACKWARD:
        return _BACKWARD
    return shown[-1].label if shown else _NO_STACK


def allocations(trace: Trace, usages: list[Usage]) -> pd.DataFrame:
    which = np.repeat(np.arange(len(usages)), [len(each.blocks) for each in usages])

    def column(of: Callable[[Usage, pd.DataFrame], Any], dtype: Any = np.int64) -> Array:
        return joined([np.asarray(of(each, each.blocks), dtype) for each in usages], dtype)

    def time_us(end: str) -> Array:
        return us(column(lambda u, b: u.time_ps[b[end].clip(0, len(u.time_ps) - 1)]))

    sources = Interner[str]()
    source = column(lambda u, b: ints([sources[text] for text in u.sources])[b["stack"]])
    return pd.DataFrame(
        {
            "host": categorical([trace.hosts[each.allocator.host] for each in usages], which),
            "allocator": categorical([each.allocator.name for each in usages], which),
            "start_us": time_us("born"),
            "end_us": time_us("died"),
            "bytes": column(lambda _, b: b["bytes"]),
            "role": pd.Series(
                np.array([r.name for r in Role], object)[column(lambda _, b: b["role"])], dtype=str
            ),
            "at_peak": column(lambda u, b: b.index.isin(u.live(u.allocator.peak).index), bool),
            "source": pd.Series(np.array(list(sources), object)[source], dtype=str),
            "event": column(lambda _, b: b["event"]),
            "from_before": column(lambda _, b: b["born"] < 0, bool),
            "is_freed": column(lambda u, b: b["died"] < len(u.time_ps), bool),
        }
    )
