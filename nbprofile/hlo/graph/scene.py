"""Which instructions become nodes, clusters or words on their users, and the edges between them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

from ..model import Computation, Instruction

_TRIVIAL = {"add": "add", "multiply": "multiply", "minimum": "min", "maximum": "max"}
_TRIVIAL |= {"and": "and", "or": "or"}
_COMPARISONS = {"LT": "less-than", "LE": "less-or-equal", "GT": "greater-than"}
_COMPARISONS |= {"GE": "greater-or-equal", "EQ": "equal-to", "NE": "not-equal-to"}
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE"}
_MERGED_TUPLE_USERS = 3


class TooLargeError(Exception):
    """The scene has more nodes than it was allowed."""


@dataclass
class Edge:
    source: Instruction
    target: Instruction
    role: Literal["operand", "control", "call"] = "operand"
    number: int | None = None
    """The operand's position, where there are several."""
    elements: int = 0


@dataclass
class Cluster:
    """A computation. One that a fusion calls stands in the fusion's place."""

    computation: Computation
    caller: Instruction | None
    nodes: list[Instruction] = field(default_factory=list)
    inner: list[Cluster] = field(default_factory=list)


def one_word(computation: Computation) -> str:
    """The name of a reducer that only applies one operation to its two scalars, or ""."""
    root, parameters = computation.root, computation.parameters
    is_simple = len(computation.instructions) == 3 and len(parameters) == 2
    if not is_simple or set(root.operands) != set(parameters) or root.shape.elements != 1:
        return ""
    if root.opcode != "compare":
        return _TRIVIAL.get(root.opcode, "")
    direction = root.attributes.get("direction", "")
    if root.operands[0] is not parameters[0]:
        direction = _MIRRORED.get(direction, direction)
    return _COMPARISONS.get(direction, "compare")


def bodies(instruction: Instruction) -> list[Computation]:
    """The computations that expanding an instruction shows."""
    if instruction.opcode in ("fusion", "while", "call", "conditional"):
        return instruction.called
    return [each for each in instruction.called if not one_word(each)]


class Scene:
    def __init__(
        self,
        chosen: list[Instruction],
        kept: Collection[Instruction],
        is_open: Callable[[Instruction], bool],
        max_nodes: int,
    ) -> None:
        """`chosen` are of one computation. `kept` are drawn even if they could be merged."""
        self._kept, self._is_open, self._max_nodes = kept, is_open, max_nodes
        self._shown: set[Instruction] = set()
        self._clusters: dict[Computation, Cluster] = {}
        self.nodes: list[Instruction] = []
        self.opened: dict[Instruction, None] = {}
        self.merged: dict[Instruction, Instruction] = {}
        """For each instruction that is written into its users, the one that is written."""
        self.edges: list[Edge] = []
        self.top = self._add(chosen[0].computation, None, chosen)
        for instruction in [*self.nodes, *filter(self.is_cluster, self.opened)]:
            self._connect(instruction)

    def is_cluster(self, instruction: Instruction) -> bool:
        cluster = self._clusters.get(instruction.fused) if instruction.fused else None
        return cluster is not None and cluster.caller is instruction

    def _add(
        self, computation: Computation, caller: Instruction | None, chosen: Iterable[Instruction]
    ) -> Cluster:
        cluster = self._clusters[computation] = Cluster(computation, caller)
        wanted = set(chosen)
        self._shown |= wanted
        # Only these can be drawn or merged, and a computation can be far larger than its picture.
        near = wanted | {operand for each in wanted for operand in each.operands}
        near |= {
            operand for each in near if each.opcode == "broadcast" for operand in each.operands
        }
        for each in filter(near.__contains__, computation.instructions):
            if written := self._written(each, cluster, wanted):
                self.merged[each] = written
            elif each in wanted:
                if bodies(each) and self._is_open(each):
                    self.opened[each] = None
                    for body in bodies(each):
                        if body not in self._clusters:
                            cluster.inner.append(self._add(body, each, body.instructions))
                if not self.is_cluster(each):
                    cluster.nodes.append(each)
                    self.nodes.append(each)
                if len(self.nodes) > self._max_nodes:
                    raise TooLargeError
        return cluster

    def _written(
        self, each: Instruction, cluster: Cluster, wanted: set[Instruction]
    ) -> Instruction | None:
        is_tied = each.after or each.before or each is each.computation.root
        if each in self._kept or is_tied or not each.users:
            return None
        if each.opcode == "constant":
            return each
        is_fused = each.computation.fusion is not None
        if each.opcode == "broadcast" and is_fused and len(each.operands) == 1:
            value = self.merged.get(each.operands[0])
            return (
                each if value and value.opcode == "constant" and value.shape.elements == 1 else None
            )
        if each.opcode != "parameter":
            return None
        if cluster.caller and is_fused:
            outer = cluster.caller.operands[each.number : each.number + 1]
            return self.merged.get(outer[0]) if outer else None
        is_unpacked = all(user.opcode == "get-tuple-element" for user in each.users)
        is_busy = sum(user in wanted for user in each.users) > _MERGED_TUPLE_USERS
        return each if is_unpacked and is_busy else None

    def _output(self, instruction: Instruction) -> Instruction:
        """The node that an instruction's result leaves from."""
        while instruction.fused and self.is_cluster(instruction):
            instruction = instruction.fused.root
        return instruction

    def _is_drawn(self, instruction: Instruction) -> bool:
        return instruction in self._shown and instruction not in self.merged

    def _connect(self, target: Instruction) -> None:
        inlets = None
        if target.fused and self.is_cluster(target):
            inlets = {parameter.number: parameter for parameter in target.fused.parameters}
        is_numbered = len(target.operands) > 1 and inlets is None
        for number, operand in enumerate(target.operands):
            inlet = target if inlets is None else inlets.get(number)
            if inlet and self._is_drawn(operand):
                shown = number if is_numbered else None
                source, elements = self._output(operand), operand.shape.elements
                self.edges.append(Edge(source, inlet, "operand", shown, elements))
        for earlier in filter(self._is_drawn, target.after):
            self.edges.append(Edge(self._output(earlier), self._output(target), "control"))
        if inlets is None and target in self.opened:
            self.edges += [Edge(self._output(b.root), target, "call") for b in bodies(target)]

    def has_hidden(self, instruction: Instruction) -> bool:
        """Whether some of its operands or users are left out."""
        neighbours = [*instruction.operands, *instruction.users]
        return any(each not in self._shown and each not in self.merged for each in neighbours)
