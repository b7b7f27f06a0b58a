"""Choosing instructions of one computation: a neighbourhood, or the paths between two."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from ..model import Instruction

MAX_USERS = 16
_Steps = dict[Instruction, int]


def _distances(
    start: Instruction, onward: Callable[[Instruction], Iterable[Instruction]]
) -> _Steps:
    """Breadth first, so the nearest come first."""
    distance, queue = {start: 0}, [start]
    for instruction in queue:
        for neighbour in onward(instruction):
            if neighbour not in distance:
                distance[neighbour] = distance[instruction] + 1
                queue.append(neighbour)
    return distance


def neighbourhood(centre: Instruction, boundary: Collection[Instruction]) -> _Steps:
    """Each instruction's distance. Hubs are not crossed, since all is near through them."""

    def onward(each: Instruction) -> list[Instruction]:
        if each is centre:
            return [*each.operands, *each.users[:MAX_USERS], *each.after, *each.before]
        if each in boundary or each.opcode == "constant":
            return []
        operands = each.operands if each.opcode != "tuple" else []
        users = each.users if len(each.users) <= MAX_USERS else []
        return [*operands, *users, *each.after, *each.before]

    return _distances(centre, onward)


def paths(one: Instruction, other: Instruction) -> list[list[Instruction]]:
    """All that lies on a path between two, in either direction; nothing if there is no path.

    The first list is a shortest path. Each later one is a detour from what comes before it, the
    shortest first, so that stopping after any of them leaves no loose end.
    """
    for source, target in ((one, other), (other, one)):
        down = _distances(source, _successors)
        if target in down:
            break
    else:
        return []
    up = _distances(target, _predecessors)
    taken: set[Instruction] = set()
    found = []
    for through in sorted((each for each in down if each in up), key=lambda e: down[e] + up[e]):
        if through in taken:
            continue
        detour = [through]
        for steps, onward in ((down, _predecessors), (up, _successors)):
            at = through
            while steps[at]:
                at = next(each for each in onward(at) if steps.get(each) == steps[at] - 1)
                if at in taken:
                    break
                detour.append(at)
        taken.update(detour)
        found.append(detour)
    return found


def _successors(instruction: Instruction) -> list[Instruction]:
    return [*instruction.users, *instruction.before]


def _predecessors(instruction: Instruction) -> list[Instruction]:
    return [*instruction.operands, *instruction.after]
