"""What every reader gives: a program, made of computations, made of instructions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..errors import ProfileError
from ..frameworks import notebook
from ..frameworks.python import Function
from .shapes import MAX_NESTING, Shape

CONTROL_FLOW = frozenset({"while", "call", "conditional"})
# The instructions whose computations run as instructions in their own right.
CALLS = CONTROL_FLOW | {"async-start"}


@dataclass(frozen=True, eq=False)
class Frame:
    """A place in the Python that was traced."""

    file: str
    line: int
    function: str = ""
    caller: Frame | None = field(default=None, repr=False)
    cells: notebook.Stored | None = field(default=None, repr=False)

    def __str__(self) -> str:
        if Function("", self.file.replace("\\", "/")).is_in_cell:
            cell = notebook.cell(self.file, self.cells)
            if cell.name != notebook.UNNUMBERED:
                return f"{cell.name}:{self.line + cell.skipped}"
        return f"{self.file}:{self.line}"

    def stack(self) -> Iterator[Frame]:
        """This frame, then its callers."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.caller


@dataclass(eq=False, repr=False)
class Instruction:
    name: str
    opcode: str
    shape: Shape
    computation: Computation
    operands: list[Instruction] = field(default_factory=list)
    after: list[Instruction] = field(default_factory=list)
    """Control predecessors."""
    called: list[Computation] = field(default_factory=list)
    """For a loop, its body and then its condition."""
    attributes: dict[str, str] = field(default_factory=dict)
    """As HLO text writes them, whichever form was read."""
    number: int = 0
    """A parameter's position."""
    literal: str = ""
    """A constant's value, where it is small."""
    backend_config: str = ""
    op_name: str = ""
    op_type: str = ""
    frame: Frame | None = None
    users: list[Instruction] = field(default_factory=list)
    before: list[Instruction] = field(default_factory=list)
    """Control successors."""

    @property
    def source(self) -> str:
        return str(self.frame or "")

    @property
    def fused(self) -> Computation | None:
        return self.called[0] if self.opcode == "fusion" and self.called else None

    def holders(self) -> list[Instruction]:
        """This instruction, the one that calls its computation, and so on outwards."""
        chain = [self]
        while chain[-1].computation.callers:
            chain.append(chain[-1].computation.callers[0])
        return chain

    def outermost(self) -> Instruction:
        """The fusion that this runs as a part of, or else itself."""
        return next(each for each in self.holders() if not each.computation.fusion)

    def __repr__(self) -> str:
        return f"<{self.opcode} {self.name}>"


@dataclass(eq=False, repr=False)
class Computation:
    name: str
    instructions: list[Instruction] = field(default_factory=list)
    """In the order they run, if the module is scheduled."""
    root: Instruction = field(init=False)
    callers: list[Instruction] = field(default_factory=list)

    @cached_property
    def parameters(self) -> list[Instruction]:
        found = (each for each in self.instructions if each.opcode == "parameter")
        return sorted(found, key=lambda parameter: parameter.number)

    @property
    def fusion(self) -> Instruction | None:
        """The fusion whose inside this is."""
        return self.callers[0] if self.callers and self.callers[0].fused is self else None


@dataclass(eq=False, repr=False)
class Program:
    name: str
    computations: list[Computation]
    """Each comes after those it calls."""
    entry: Computation
    assignment: Any = None
    """The `BufferAssignmentProto`, where there is one."""
    by_id: dict[int, Instruction] = field(default_factory=dict)
    """Instructions by the ids that `assignment` uses."""

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [each for computation in self.computations for each in computation.instructions]

    @cached_property
    def schedule(self) -> list[Instruction]:
        """Program order. A body comes once, just before the instruction that calls it."""
        order: list[Instruction] = []
        seen = {self.entry}

        def visit(computation: Computation) -> None:
            for each in computation.instructions:
                if each.opcode in CALLS:
                    for callee in each.called[:: -1 if each.opcode == "while" else 1]:
                        if callee not in seen:
                            seen.add(callee)
                            visit(callee)
                order.append(each)

        visit(self.entry)
        return order

    @cached_property
    def by_name(self) -> dict[str, Instruction]:
        """XLA keeps names unique. Where handwritten text does not, the outermost one wins."""
        return {each.name: each for each in self.instructions}


class CallError(ProfileError):
    """A fault in which computation calls which. Readers add where the instruction stands."""

    def __init__(self, instruction: Instruction, fault: str) -> None:
        super().__init__(f"{instruction.name} {fault}")
        self.instruction = instruction


def link(name: str, computations: list[Computation], entry: Computation) -> Program:
    """Fill in users and callers. Calls are checked here, so that other code may recurse on them."""
    height: dict[Computation, int] = {}
    ordered: list[Computation] = []

    def visit(computation: Computation, path: tuple[Computation, ...]) -> None:
        tallest = 0
        for each in computation.instructions:
            for callee in each.called:
                if callee in path:
                    raise CallError(each, "is part of a computation that calls itself")
                if callee not in height and len(path) <= MAX_NESTING:
                    visit(callee, (*path, callee))
                tallest = max(tallest, height.get(callee, MAX_NESTING) + 1)
                if tallest > MAX_NESTING:
                    raise CallError(each, f"nests calls more than {MAX_NESTING} deep")
                callee.callers.append(each)
            for operand in dict.fromkeys(each.operands):
                operand.users.append(each)
            for earlier in each.after:
                earlier.before.append(each)
            if each.fused:
                _inherit_origin(each, each.fused)
        height[computation] = tallest
        ordered.append(computation)

    for computation in [*computations, entry]:
        if computation not in height:
            visit(computation, (computation,))
    return Program(name, ordered, entry)


def _inherit_origin(fusion: Instruction, fused: Computation) -> None:
    """A fusion whose root the compiler made has no metadata, but what it holds often has."""
    for inner in reversed(fused.instructions):
        if inner.opcode != "parameter" and not fusion.op_name and inner.op_name:
            fusion.op_name, fusion.op_type = inner.op_name, inner.op_type
        if inner.opcode != "parameter" and fusion.frame is None:
            fusion.frame = inner.frame


def stack_frames(
    files: Mapping[int, str],
    functions: Mapping[int, str],
    locations: Mapping[int, tuple[int, int, int]],
    frames: Mapping[int, tuple[int, int]],
    cells: notebook.Stored | None = None,
) -> dict[int, Frame]:
    """Resolve a stack-frame index.

    A location is a file, a function and a line; a frame is a location and the calling frame.
    """
    found: dict[int, Frame] = {}
    for number, (location, caller) in frames.items():
        file, function, line = locations.get(location, (0, 0, 0))
        if file in files:
            name = functions.get(function, "")
            found[number] = Frame(files[file], line, name, found.get(caller), cells)
    return found
