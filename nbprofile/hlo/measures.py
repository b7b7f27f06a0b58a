"""How much each instruction weighs: its measured time, or else its estimated cost."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .costs import Costs
from .model import Computation, Instruction, Program


class Timing(NamedTuple):
    calls: int = 0
    self_ps: int = 0


class Measures:
    def __init__(
        self, program: Program, costs: Costs, timings: Mapping[Instruction, Timing]
    ) -> None:
        self.program, self.costs, self.timings = program, costs, timings
        self.total_ps = sum(timing.self_ps for timing in timings.values())
        self._inside_ps: dict[Computation, int] = {}
        for computation in program.computations:
            inside = sum(map(self.inclusive_ps, computation.instructions))
            self._inside_ps[computation] = min(inside, self.total_ps)

    def timing(self, instruction: Instruction) -> Timing:
        return self.timings.get(instruction, Timing())

    def inclusive_ps(self, instruction: Instruction) -> int:
        """With the time of the bodies that it calls."""
        called = sum(self._inside_ps[each] for each in set(instruction.called))
        return self.timing(instruction).self_ps + called

    def weight(self, instruction: Instruction) -> tuple[float, ...]:
        return self.timing(instruction).self_ps, *self.costs.own(instruction)

    def heaviest(self, among: Iterable[Instruction]) -> Instruction:
        return max(among, key=self.weight)

    def launched(self) -> list[Instruction]:
        """The instructions that run as a whole: not the parts of a fusion or of a reducer."""
        return list(dict.fromkeys([*self.program.schedule, *self.timings]))
