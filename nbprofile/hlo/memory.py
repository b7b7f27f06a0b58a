"""Static memory: what the compiler's buffer assignment holds at each point of the program.

Arguments, outputs and constants are held throughout. Temporaries share one block and count while
they are live, so the peak can be below the sum of the totals.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..trace.schema import text
from .liveness import Life, follow_trace, follow_uses
from .model import Program

_TEMPORARY = "temporary"
_COLUMNS = {
    **dict.fromkeys(("instruction", "computation", "shape", "op_name", "source", "kind"), str),
    **dict.fromkeys(("bytes", "allocation", "offset", "memory_space", "first", "last"), np.int64),
    "live_at_peak": bool,
}


@dataclass(eq=False)
class _Buffer:
    life: Life
    allocation: Any
    kind: str
    offset: int
    size: int

    @property
    def address(self) -> tuple[int, ...]:
        """Buffers with one address are one piece of memory, whenever their lives overlap."""
        index = self.allocation.index
        return (index, self.offset, self.size) if self.kind == _TEMPORARY else (index,)


def _kind(allocation: Any) -> str:
    flags = (
        (allocation.is_parameter, "argument"),
        (allocation.is_constant, "constant"),
        (allocation.is_live_out, "output"),
        (allocation.is_thread_local, "thread-local"),
    )
    return next((kind for flag, kind in flags if flag), _TEMPORARY)


class StaticMemory:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._all = self._read() if program.assignment else []
        self._slots: dict[tuple[int, ...], list[_Buffer]] = {}
        for buffer in self._all:
            if buffer.allocation.color == 0:
                self._slots.setdefault(buffer.address, []).append(buffer)
        self.live_bytes = self._sweep()
        """Of main memory, at each position of `Program.schedule`."""
        self.peak_position = int(self.live_bytes.argmax())
        self.totals = self._totals()
        self.buffers = self._frame()

    def _read(self) -> list[_Buffer]:
        program, lives = self._program, {}
        for buffer in program.assignment.buffers:
            at = buffer.defined_at
            named = program.by_name.get(text(at.instruction_name))
            instruction = named or program.by_id.get(at.instruction_id)
            lives[buffer.id] = Life(instruction, tuple(at.shape_index), 0, self._end)
        follow_uses(program, lives.values())
        for trace in program.assignment.traces:
            follow_trace(trace.events, lives)
        found = []
        for allocation in program.assignment.allocations:
            kind = _kind(allocation)
            places = [(lives.get(p.buffer_id), p.offset, p.size) for p in allocation.assigned]
            for life, offset, size in places or [(None, 0, allocation.size)] * bool(
                allocation.size
            ):
                life = life or Life(None, (), 0, self._end)
                found.append(_Buffer(life, allocation, kind, offset, max(size, 0)))
        return found

    @property
    def _end(self) -> int:
        return len(self._program.schedule) - 1

    def _extent(self, buffer: _Buffer) -> tuple[int, int]:
        return (
            (buffer.life.first, buffer.life.last) if buffer.kind == _TEMPORARY else (0, self._end)
        )

    def _sweep(self) -> Any:
        # Python's integers, since nothing bounds the sizes that a file states.
        change = np.zeros(self._end + 2, object)
        for sharing in self._slots.values():
            size, counted_to = max(buffer.size for buffer in sharing), 0
            for first, last in sorted(map(self._extent, sharing)):
                if last >= counted_to:
                    change[max(first, counted_to)] += size
                    change[last + 1] -= size
                    counted_to = last + 1
        return np.cumsum(change[:-1])

    def _at_peak(self) -> set[_Buffer]:
        """One buffer for each piece of memory that is held, so that their sizes add up."""

        def is_live(buffer: _Buffer) -> bool:
            first, last = self._extent(buffer)
            return first <= self.peak_position <= last

        def telling(buffer: _Buffer) -> tuple[int, bool, int]:
            made_by = buffer.life.instruction
            is_parameter = made_by is not None and made_by.opcode == "parameter"
            if buffer.kind == "argument":
                is_outermost = made_by is not None and made_by.computation is self._program.entry
                return buffer.size, is_parameter and is_outermost, 0
            return buffer.size, not is_parameter, buffer.life.first

        held = (list(filter(is_live, sharing)) for sharing in self._slots.values())
        return {max(sharing, key=telling) for sharing in held if sharing}

    def _totals(self) -> dict[str, int | None]:
        entry = self._program.entry
        if not self._program.assignment:
            return {
                "argument_bytes": sum(each.shape.bytes for each in entry.parameters),
                "output_bytes": entry.root.shape.bytes,
                "temp_bytes": None,
                "peak_bytes": None,
            }
        main = [each for each in self._program.assignment.allocations if each.color == 0]
        return {
            "argument_bytes": sum(each.size for each in main if each.is_parameter),
            "output_bytes": sum(each.size for each in main if each.is_live_out),
            "temp_bytes": sum(each.size for each in main if _kind(each) == _TEMPORARY),
            "peak_bytes": int(self.live_bytes[self.peak_position]),
        }

    def _frame(self) -> pd.DataFrame:
        at_peak, rows = self._at_peak(), []
        for buffer in sorted(self._all, key=lambda buffer: -buffer.size):
            made_by, origin = buffer.life.instruction, ("",) * 5
            if made_by:
                shape = made_by.shape.at(buffer.life.index).text()
                names = made_by.name, made_by.computation.name
                origin = (*names, shape, made_by.op_name, made_by.source)
            place = buffer.size, buffer.allocation.index, buffer.offset, buffer.allocation.color
            rows.append((*origin, buffer.kind, *place, *self._extent(buffer), buffer in at_peak))
        return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
