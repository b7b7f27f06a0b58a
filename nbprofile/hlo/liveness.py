"""From which position in program order to which each buffer holds a value that is needed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .model import CALLS, Instruction, Program
from .shapes import Shape

_FREE = 1
_FORWARDING = ("bitcast", "add-dependency", "opt-barrier", "domain", "while")


@dataclass(eq=False)
class Life:
    instruction: Instruction | None
    index: tuple[int, ...]
    """Where in the instruction's result the buffer is."""
    first: int = 0
    last: int = 0


@dataclass(eq=False)
class _Value:
    """The buffers behind a result, in a tree of its shape."""

    held: list[Life] = field(default_factory=list)
    parts: list[_Value] = field(default_factory=list)
    used_at: int = -1

    def use(self, at: int, whole: bool = True) -> None:
        pending = [self]
        while pending:
            value = pending.pop()
            for life in value.held:
                life.last = max(life.last, at)
            if whole and value.used_at < at:
                value.used_at = at
                pending += value.parts


def follow_uses(program: Program, lives: Iterable[Life]) -> None:
    """A buffer lives until the last use of anything that passes it on without a copy."""
    defined = {(life.instruction, life.index): life for life in lives}
    values: dict[Instruction, _Value] = {}

    def define(shape: Shape, index: tuple[int, ...], sources: list[_Value]) -> _Value:
        value = _Value()
        if life := defined.get((instruction, index)):
            life.first = life.last = at
            value.held = [life]
        else:
            value.held = list(dict.fromkeys(life for each in sources for life in each.held))
        for i, part in enumerate(shape.parts):
            inner = [each.parts[i] for each in sources if i < len(each.parts)]
            value.parts.append(define(part, (*index, i), inner))
        return value

    for at, instruction in enumerate(program.schedule):
        opcode = instruction.opcode
        operands = [values.get(each, _Value()) for each in instruction.operands]
        called = instruction.called if opcode in CALLS else []
        roots = [values.get(each.root, _Value()) for each in called]
        for value in [*operands, *roots]:
            value.use(at, whole=opcode != "get-tuple-element")
        if opcode == "tuple":
            sources = [_Value(parts=operands)]
        elif opcode == "get-tuple-element":
            index = instruction.attributes.get("index", "")
            chosen = int(index) if index.isdecimal() else 0
            sources = [part for value in operands for part in value.parts[chosen : chosen + 1]]
        elif opcode in _FORWARDING:
            sources = operands[:1]
        elif opcode.endswith("-done"):
            # The result was set aside by the start.
            sources = [part for value in operands for part in (value, *value.parts)]
        else:
            sources = roots
        values[instruction] = define(instruction.shape, (), sources)
        if opcode.endswith(("-start", "-update")):
            # Work in flight holds on to its inputs.
            values[instruction].parts += operands


def follow_trace(events: Iterable[Any], lives: Mapping[int, Life]) -> None:
    """Correct lives to agree with the order in which XLA's heap simulator took and freed them.

    The trace has no times, so a free is only known to fall between two allocations.
    """
    now = 0
    freed: list[Life] = []
    for event in events:
        life = lives.get(event.buffer_id)
        if life is None:
            continue
        if event.kind == _FREE:
            life.last = max(life.last, now)
            freed.append(life)
            continue
        earlier, now = now, max(now, life.first)
        life.first, life.last = now, max(life.last, now)
        while freed:
            gone = freed.pop()
            gone.last = min(gone.last, max(earlier, now - 1))
