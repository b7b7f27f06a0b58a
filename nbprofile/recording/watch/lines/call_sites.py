"""What a line was doing at one of its instructions, read from the bytecode."""

from __future__ import annotations

import dis
from bisect import bisect_right
from types import CodeType
from typing import Literal, NamedTuple

# An expression as far as it is a name and its attributes. It begins with "" unless that is global.
Chain = tuple[str, ...]
_UNKNOWN: Chain = ("",)
_CALLS = ("CALL", "CALL_KW", "CALL_METHOD", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_FUNCTION_EX")
_ITEMS = ("BINARY_SUBSCR", "BINARY_SLICE")
_OPERATORS = ("BINARY_", "INPLACE_", "COMPARE_OP", "CONTAINS_OP", "STORE_SUBSCR", "STORE_SLICE")
_SEARCHES = ("CONTAINS_OP", "BINARY_MATRIX_MULTIPLY", "BINARY_POWER")
# These leave the value that is then on top of the stack as it was.
_NO_RESULT = ("POP_", "JUMP", "STORE_", "KW_NAMES", "PRECALL", "NOP", "NOT_TAKEN", "EXTENDED_ARG")
_NO_NEXT = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "RETURN_VALUE", "RETURN_CONST")


class Site(NamedTuple):
    offset: int
    line: int
    kind: Literal["call", "item", "operator", "search", "attribute", "jump", "start", ""]
    """A search is an operator that is often slow. A jump is one back, at the end of a loop."""
    target: Chain
    """What is called or indexed, or the attribute that is read."""


class Sites:
    def __init__(self, code: CodeType) -> None:
        self._sites = _read(code)
        self._offsets = [site.offset for site in self._sites]

    def at(self, offset: int) -> Site:
        return self._sites[self._position(offset)]

    def since_handover(self, offset: int) -> list[Site]:
        """The operators before an instruction, since the last at which the GIL can change hands."""
        here, found = self.at(offset), []
        for site in reversed(self._sites[: self._position(offset)]):
            if site.kind in ("jump", "start") or (site.kind == "call" and site[1:] != here[1:]):
                break
            if site.kind in ("item", "operator", "search"):
                found.append(site)
        return found[::-1]

    def _position(self, offset: int) -> int:
        return max(bisect_right(self._offsets, offset) - 1, 0)


def _read(code: CodeType) -> list[Site]:
    """Follows the interpreter's stack through the instructions, in the order that they stand."""
    lines = dict(dis.findlinestarts(code))
    sites: list[Site] = []
    slots: dict[int, Chain | None] = {}
    at_jumps: dict[int, tuple[int, dict[int, Chain | None]]] = {}
    depth, line, last = 0, code.co_firstlineno, ""
    for op in dis.get_instructions(code):
        name, line = op.opname, lines.get(op.offset) or line
        before, slots = (
            at_jumps.get(op.offset, (depth, slots)) if last in _NO_NEXT else (depth, slots)
        )
        if op.opcode in dis.hasjrel or op.opcode in dis.hasjabs:
            there = before + dis.stack_effect(op.opcode, op.arg, jump=True)
            at_jumps[op.argval] = there, dict(slots)
        depth = before + dis.stack_effect(op.opcode, op.arg, jump=False)
        site, top = Site(op.offset, line, "", _UNKNOWN), depth - 1
        if name in ("LOAD_GLOBAL", "LOAD_NAME"):
            slots |= {before: None, top: (op.argval,)}
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            chain = (*(slots.get(before - 1) or _UNKNOWN), op.argval)
            slots |= dict.fromkeys(range(before - 1, depth), chain)
            site = site._replace(kind="attribute", target=chain)
        elif name == "PUSH_NULL":
            slots[top] = None
        else:
            if name in _CALLS:
                target = slots.get(top) or slots.get(depth) or _UNKNOWN
                site = site._replace(kind="call", target=target)
                # Python 3.11 may make the call in the instruction that prepares it.
                if last == "PRECALL":
                    sites[-1] = site._replace(offset=sites[-1].offset)
            elif name in _ITEMS or (name == "BINARY_OP" and op.argrepr == "[]"):
                site = site._replace(kind="item", target=slots.get(top) or _UNKNOWN)
            elif name.startswith(_OPERATORS):
                is_slow = name in _SEARCHES or op.argrepr in ("@", "**")
                site = site._replace(kind="search" if is_slow else "operator")
            elif name == "RESUME":
                site = site._replace(kind="start")
            elif "JUMP_BACKWARD" in name or (op.opcode in dis.hasjabs and op.argval < op.offset):
                site = site._replace(kind="jump")
            if not name.startswith(_NO_RESULT) or "LOAD" in name:
                slots |= dict.fromkeys(range(min(before, top), depth), _UNKNOWN)
        sites.append(site)
        last = name
    return sites
