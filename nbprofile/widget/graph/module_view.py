"""One module on show. The page knows its instructions by number, since names need not be unique."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from ...hlo.model import Instruction
from ...hlo.profile import Modules
from ...report.tables import Table
from ...trace.arrays import Array
from ...units import shorten
from ..protocol import Json, Request

if TYPE_CHECKING:
    from ..session import Session

_COLUMNS = {
    "name": "Instruction",
    "opcode": "Opcode",
    "op_name": "Op",
    "source": "Source",
    "calls": "Calls",
    "self_us": "Self time",
    "flops": "Flops",
    "accessed_bytes": "Accessed",
}


class ModuleView:
    def __init__(self, session: Session, modules: Modules, name: str, key: str) -> None:
        self.session, self.key = session, key
        self._modules, self._name = modules, name
        self.module = modules[name]
        self.program, self.measures = self.module._program, self.module._measures
        launched = set(self.measures.launched())
        self.instructions = sorted(
            self.program.instructions,
            key=lambda each: (each in launched, self.measures.weight(each)),
            reverse=True,
        )
        """The heaviest first, and the parts of fusions last."""
        self.number = {each: number for number, each in enumerate(self.instructions)}
        self.table_key = f"{key} instructions/0"
        self.table = session.tables[self.table_key] = self._table()

    def _table(self) -> Table:
        numbers = [self.number[each] for each in self.program.instructions]
        frame: pd.DataFrame = self.module.instructions.set_axis(numbers).sort_index()
        frame = frame.rename(columns={"bytes_accessed": "accessed_bytes"})
        frame["go"] = pd.Series([{"hlo": number} for number in range(len(frame))])
        unmeasured = () if self.measures.timings else ("calls", "self_us")
        columns = {key: label for key, label in _COLUMNS.items() if key not in unmeasured}
        return Table(
            "Instructions", frame, columns, lambda row: self.events(self.instructions[row])
        )

    def events(self, instruction: Instruction) -> Array:
        return self._modules.events.of(self._name, [instruction.outermost().name])

    def one(self, request: Request, key: str) -> Instruction:
        return self.instructions[request.index(key, len(self.instructions))]

    def some(self, request: Request, key: str) -> list[Instruction]:
        numbers = request.indexes(key, len(self.instructions), 2000) if request.has(key) else []
        return [self.instructions[number] for number in numbers]

    def link(self, instruction: Instruction) -> Json:
        return {"id": self.number[instruction], "name": shorten(instruction.name, 100)}
