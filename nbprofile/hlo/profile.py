"""The modules that a profile holds, joined with the events that ran them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ..errors import ProfileError
from ..frameworks import notebook
from ..trace.model import Trace
from . import command_buffers, joining, kinds, proto
from .events import HloEvents, hlo_events, split_name
from .measures import Timing
from .model import Instruction, Program
from .module import HloModule


@dataclass(frozen=True)
class Description:
    """What a module says of one instruction. Costs are for one run and leave out called bodies."""

    opcode: str
    category: str
    op_name: str
    op_type: str
    flops: float
    bytes_accessed: float
    source: str


class Modules(Mapping[str, HloModule]):
    """Each is parsed on first use. A name may go without its program id where that is clear."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._programs: dict[str, Program | ProfileError] = {}
        self._modules: dict[str, HloModule] = {}

    @cached_property
    def events(self) -> HloEvents:
        return command_buffers.joined(self._trace, hlo_events(self._trace), self._program)

    @cached_property
    def _timings(self) -> dict[str, dict[str, Timing]]:
        """By module and instruction, whether or not the module is embedded."""
        events = self.events
        found: dict[str, dict[str, Timing]] = {}
        totals = map(Timing, events.calls.tolist(), events.total_self_ps.tolist())
        for module, name, timing in zip(events.module, events.instruction, totals, strict=True):
            found.setdefault(module, {})[name] = timing
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._trace.programs)

    def __len__(self) -> int:
        return len(self._trace.programs)

    def _matches(self, name: object) -> list[str]:
        if isinstance(name, str) and name in self._trace.programs:
            return [name]
        return [full for full in self if split_name(full)[0] == name]

    def __contains__(self, name: object) -> bool:
        return len(self._matches(name)) == 1

    def __getitem__(self, name: str) -> HloModule:
        matches = self._matches(name)
        if len(matches) != 1:
            known = ", ".join(matches or self) or "it embeds no HLO"
            fault = "names several modules" if matches else "is not a module of this profile"
            why = "" if len(self) else " " + " ".join(self._join_problems())
            raise KeyError(f"{name} {fault}: {known}.{why}".strip())
        full = matches[0]
        if isinstance(program := self._parse(full), ProfileError):
            raise program
        if full not in self._modules:
            self._modules[full] = HloModule(program, self._timings.get(full, {}))
        return self._modules[full]

    def _parse(self, name: str) -> Program | ProfileError:
        if name not in self._programs:
            try:
                cells = notebook.stored(self._trace)
                self._programs[name] = proto.read(self._trace.programs[name], cells)
            except ProfileError as error:
                self._programs[name] = ProfileError(f"Cannot open the module {name}: {error}")
        return self._programs[name]

    def _program(self, name: str) -> Program | None:
        parsed = self._parse(name) if name in self._trace.programs else None
        return parsed if isinstance(parsed, Program) else None

    def _instruction(self, module: str, name: str) -> Instruction | None:
        program = self._program(module)
        return program.by_name.get(name) if program else None

    def describe(self, module: str, instruction: str) -> Description | None:
        """None unless the module is embedded, can be read and has the instruction."""
        found = self._instruction(module, instruction)
        if found is None:
            return None
        flops, bytes_accessed = self[module]._costs.own(found)
        return Description(
            found.opcode,
            kinds.kind(found),
            found.op_name,
            found.op_type,
            flops,
            bytes_accessed,
            found.source,
        )

    def _join_problems(self) -> list[str]:
        """Why some or all of the measured time cannot be traced to an instruction."""
        return joining.problems(self._trace, self.events)

    def __repr__(self) -> str:
        return "\n".join([f"<HLO modules: {', '.join(self) or 'none'}>", *self._join_problems()])
