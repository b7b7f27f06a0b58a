"""Everything known about two sides, each part computed on first use."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...attribution.activities import MODEL, Activity
from ...frameworks.inference.serving import Phase
from ..memory import snapshots_alone
from . import costs, ledgers, machine, noise
from .changes import Changes
from .sample import StepSample, Timing, watched
from .settings import Settings

_MEASURES: dict[str, Callable[[StepSample], costs.Costs]] = {
    "parts": ledgers.activities,
    "lines": ledgers.lines,
    "owners": ledgers.owners,
    "scopes": costs.scopes,
    "ops": costs.ops,
    "kernels": costs.kernels,
    "stages": costs.stages,
    "memory": costs.memory,
    "peak_lines": costs.peak_lines,
}
# A shared machine was seen to make one program take 1.8 times as long, and some ops far more.
_MOST_BY_MACHINE = 2
MEMORY_KINDS = ("memory", "peak_lines")
_WITHOUT_HLO: dict[str, Callable[[StepSample], costs.Costs]] = {
    "scopes": costs.nothing,
    "ops": partial(costs.ops, with_origins=False),
}


class Speeds(NamedTuple):
    """Of both sides: in all steps, or in those of one phase."""

    base_us: float
    new_us: float
    low: float
    high: float

    @classmethod
    def of(cls, base: list[Timing], new: list[Timing], are_alike: bool) -> Speeds:
        base_us, new_us = (float(np.mean([each.step_us for each in side])) for side in (base, new))
        down, up = noise.margin(base, new, are_alike)
        return cls(base_us, new_us, new_us / base_us * down, new_us / base_us * up)

    @property
    def ratio(self) -> float:
        return self.new_us / self.base_us

    @property
    def delta_us(self) -> float:
        return self.new_us - self.base_us

    def allowing(self, *factors: float) -> Speeds:
        """With an interval that also holds the ratio times each of these."""
        ends = [self.low, self.high, *(self.ratio * each for each in factors)]
        return self._replace(low=min(ends), high=max(ends))

    def without(self, base_us: float, new_us: float) -> list[float]:
        """The factors to the ends of the interval, if this time is no part of the steps."""
        left = max(1 - new_us / self.new_us, 0.01) / max(1 - base_us / self.base_us, 0.01)
        return [left * each / self.ratio for each in (self.low, self.high)]


class Outcome:
    def __init__(self, base: list[StepSample], new: list[StepSample], threshold: float) -> None:
        """The first run of each side is the one to show."""
        self.sides, self.threshold = (base, new), threshold
        self._timings = [[each.timing for each in side] for side in self.sides]
        # A snapshot's history may begin anywhere, so its length says nothing of speed.
        self.has_times = not any(snapshots_alone(each.analyses.trace) for each in base + new)
        self.has_steps = base[0].steps is not None
        self.is_untraced = base[0].untraced is not None
        self._changes: dict[str, Changes] = {}

    @cached_property
    def measured(self) -> Speeds:
        """With only the noise that the steps themselves show."""
        base, new = self._timings
        return Speeds.of(base, new, self.has_same_ops) if self.has_times else Speeds(1, 1, 1, 1)

    @cached_property
    def has_same_ops(self) -> bool:
        return machine.is_same_program(self.table("ops"))

    def changes(self, kind: str) -> Changes:
        if kind not in self._changes:
            self._changes[kind] = Changes.of(self._measure(kind), *self.sides)
        return self._changes[kind]

    def table(self, kind: str) -> pd.DataFrame:
        return self.changes(kind).frame

    def _measure(self, kind: str) -> Callable[[StepSample], costs.Costs]:
        if kind in MEMORY_KINDS:
            return _MEASURES[kind]
        if not self.has_times or (kind == "lines" and not self._have_lines):
            return costs.nothing
        if kind == "lines" and self.is_past_the_trace:
            return ledgers.untraced_lines
        return (_WITHOUT_HLO if self.one_side_lacks_hlo else {}).get(kind, _MEASURES[kind])

    @property
    def _have_lines(self) -> bool:
        """All in one way: by line, or by function."""
        ways = {
            (
                each.analyses.execution.lines.are_recorded(each.host),
                bool(len(each.analyses.attribution.owners.frames(each.host))),
            )
            for side in self.sides
            for each in side
        }
        return len(ways) == 1

    @cached_property
    def is_past_the_trace(self) -> bool:
        """Whether the steps that were traced show under half of a clear change."""
        speeds = self.measured
        if not self.is_untraced or speeds.low <= 1 <= speeds.high:
            return False
        return bool(self.table("parts")["delta"].sum() / speeds.delta_us < 0.5)

    @cached_property
    def one_side_lacks_hlo(self) -> bool:
        """XLA's JSON export has no modules, and on a CPU only they name an op's origin."""
        ops = [side[0].analyses.ops for side in self.sides]
        are_named = [len(each.compiled.event) + len(each.device.event) > 0 for each in ops]
        return all(len(each.hlo.event) for each in ops) and any(are_named) and not all(are_named)

    @cached_property
    def settings(self) -> Settings:
        return Settings(*(side[0] for side in self.sides))

    @property
    def has_reruns(self) -> bool:
        return min(map(len, self.sides)) > 1

    @property
    def is_changed(self) -> bool:
        ratio = self.measured.ratio
        return max(ratio, 1 / ratio) > 1 + min(self.threshold, 0.05)

    @cached_property
    def core_wait_us(self) -> tuple[float, float] | None:
        """What each side waits beyond the other's share, if that is much of the change.

        A new setting may have brought it. So may new work, where it is a pool's threads that wait.
        """
        if not self.is_changed or not self.settings.of_job.empty:
            return None
        shares = np.array([np.mean([e.core_wait_share for e in side]) for side in self._timings])
        pools = np.array([np.mean(list(map(machine.crowding, side))) for side in self.sides])
        if pools.any() and self.has_same_work:
            shares = np.maximum(shares, pools)
        base_us, new_us = (shares - shares.min()) * self.measured[:2]
        return (base_us, new_us) if (new_us - base_us) / self.measured.delta_us > 0.25 else None

    @cached_property
    def has_same_work(self) -> bool:
        """Whether the shapes, the settings and the ops are known to be the same."""
        ops = self.table("ops")
        return (
            (machine.has_shapes(ops) or self.settings.has_shapes)
            and self.has_same_ops
            and machine.is_same_program(self.table("kernels"))
            and self.settings.of_job.empty
        )

    @cached_property
    def moved_alike(self) -> bool:
        ops, parts = self.table("ops"), self.table("parts")
        return (
            self.is_changed
            and not self.is_past_the_trace
            and self.has_same_ops
            and machine.moved_alike(ops, parts, *self.measured[:2])
        )

    @property
    def _runs_same_code(self) -> bool:
        """Whether the watch saw the same lines, and what changed is the speed of their ops."""
        are_watched = all(watched(side[0].analyses, side[0].host) for side in self.sides)
        if not are_watched or not 1 / _MOST_BY_MACHINE < self.measured.ratio < _MOST_BY_MACHINE:
            return False
        lines, parts = self.table("lines"), self.table("parts")
        of_model = parts["name"].isin([*(each.name for each in MODEL), ledgers.LAUNCHING])
        return bool(
            machine.is_nearly_all(lines, lines["status"] == "matched")
            and parts["delta"][of_model].sum() / self.measured.delta_us > 0.5
        )

    @cached_property
    def looks_like_machine(self) -> bool:
        is_even = self.is_changed and (self.moved_alike or self._runs_same_code)
        return is_even and self.has_same_work

    def _with_doubts(self, speeds: Speeds) -> Speeds:
        factors: list[float] = []
        if self.core_wait_us:
            factors += self.measured.without(*self.core_wait_us)
        if self.is_changed and self.settings.options and not self.is_untraced:
            tracing = self.table("parts").query(f"name == {Activity.profiler.name!r}")
            factors += self.measured.without(tracing["base"].sum(), tracing["new"].sum())
        speeds = speeds.allowing(*factors)
        # The steps of one run share their machine's state, so their agreement proves little.
        factor = noise.MACHINE_FACTOR if self.looks_like_machine and not self.has_reruns else 1
        return speeds._replace(low=speeds.low / factor, high=speeds.high * factor)

    @cached_property
    def speeds(self) -> Speeds:
        return self._with_doubts(self.measured)

    @cached_property
    def phases(self) -> dict[Phase, Speeds]:
        """Each against itself, in runs that generate text."""
        have, found = [set(each.phase.tolist()) for side in self._timings for each in side], {}
        for phase in Phase.decode, Phase.prefill:
            if max(map(len, have)) > 1 and all(phase in each for each in have):
                base, new = ([each.of_phase(phase) for each in side] for side in self._timings)
                if all(each.step_us for each in base + new):
                    found[phase] = self._with_doubts(Speeds.of(base, new, self.has_same_ops))
        return found

    @property
    def regressed(self) -> bool:
        return any(each.low > 1 + self.threshold for each in (self.speeds, *self.phases.values()))

    @property
    def improved(self) -> bool:
        is_faster = any(each.high < 1 for each in (self.speeds, *self.phases.values()))
        return is_faster and self.speeds.ratio < 1 and not self.regressed
