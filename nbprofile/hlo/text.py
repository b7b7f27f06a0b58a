"""Reading HLO text, as `as_text()` and XLA's dumps write it.

Opcodes and attributes are not checked against a list, so text from a newer XLA still opens.
"""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field

from ..errors import ProfileError
from .model import CallError, Computation, Frame, Instruction, Program, link, stack_frames
from .proto_attributes import MAX_LITERAL_ELEMENTS
from .scanner import NAME, STRING, Scanner
from .shapes import Shape

_HEADER = re.compile(r"HloModule\s+([^\s,]+)")
_TABLE = re.compile(r"(FileNames|FunctionNames|FileLocations|StackFrames)(?=\s+\d|[ \t\r]*\n)")
_TABLE_ROW = re.compile(rf"(\d{{1,9}})\s+({STRING}|\{{[^{{}}]*\}})")
_COMPUTATION = re.compile(rf"(ENTRY\s+)?%?({NAME})")
_INSTRUCTION = re.compile(rf"(ROOT\s+)?%?({NAME})\s*=")
_OPCODE = re.compile(r"[a-z][\w-]*(?=\()")
_OPERAND = re.compile(rf"%?({NAME})(?=\s*[,)/])")
_KEY = re.compile(r",\s*([\w-]+)\s*=")
_FIELD = re.compile(rf"\b(\w+)\s*=\s*({STRING}|-?\d{{1,18}})")
_NAMES = re.compile(NAME)
_COMMENT = re.compile(r"/\*[^*/]*\*/")
_NUMBER = re.compile(r"\(\s*(\d{1,9})\s*\)")
_ESCAPE = re.compile(rb"""(?:\\[0-3][0-7]{2}|\\[nrt"'\\])+""")
# In the order in which a proto lists an instruction's computations.
_CALL_KEYS = (
    *("calls", "to_apply", "body", "condition", "select", "scatter", "true_computation"),
    *("false_computation", "branch_computations", "called_computations"),
)


@dataclass
class _Pending:
    """What an instruction refers to that may be written further down."""

    offset: int
    called: list[str] = field(default_factory=list)
    frame_id: int = 0


def read(text: str) -> Program:
    return _Parser(text).program()


def _unquote(value: str) -> str:
    if not value.startswith('"'):
        return value
    # XLA writes each byte of non-ASCII text as an octal escape.
    return _ESCAPE.sub(_unescape, value[1:-1].encode(errors="replace")).decode(errors="replace")


def _unescape(escapes: re.Match[bytes]) -> bytes:
    return codecs.decode(escapes[0], "unicode_escape").encode("latin-1")


def _fields(value: str) -> dict[str, str]:
    return {key: _unquote(text) for key, text in _FIELD.findall(value)}


def _integer(fields: dict[str, str], key: str) -> int:
    value = fields.get(key, "")
    return int(value) if value.isdecimal() and len(value) < 19 else 0


class _Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._pending: dict[Instruction, _Pending] = {}
        self._tables: dict[str, dict[int, str]] = {}

    def program(self) -> Program:
        header = self.take(_HEADER)
        self._attributes()
        computations: dict[str, Computation] = {}
        entry = None
        while not (self.at_end() and computations):
            if table := self.take(_TABLE):
                rows = self._tables[table[1]] = {}
                while row := self.take(_TABLE_ROW):
                    rows[int(row[1])] = row[2]
                continue
            start = self.expect(_COMPUTATION, "a computation")
            if start[2] in computations or start[2] == "HloModule" or (entry and start[1]):
                raise self.error("a second module or computation of this name begins")
            computations[start[2]] = self._computation(start[2])
            entry = computations[start[2]] if start[1] else entry
        self._resolve(computations)
        listed = list(computations.values())
        entry = entry or listed[-1]
        try:
            return link(header[1] if header else entry.name, listed, entry)
        except CallError as error:
            raise self.error(str(error), self._pending[error.instruction].offset) from None

    def _computation(self, name: str) -> Computation:
        computation = Computation(name)
        if self.peek("("):
            self.group()
            self.require("->")
            self.shape()
        self.require("{")
        known: dict[str, Instruction] = {}
        root = None
        while not (known and self.skip("}")):
            start = self.expect(_INSTRUCTION, "an instruction, such as `x = f32[] add(a, b)`")
            if start[2] in known:
                raise self.error(f"{start[2]} is defined twice")
            known[start[2]] = self._instruction(start[2], computation, known)
            root = known[start[2]] if start[1] else root
        computation.instructions = list(known.values())
        computation.root = root or computation.instructions[-1]
        self._attributes()
        return computation

    def _instruction(
        self, name: str, computation: Computation, known: dict[str, Instruction]
    ) -> Instruction:
        pending = _Pending(self.offset)
        shape = self.shape()
        opcode = self.expect(_OPCODE, "an opcode and its operands")[0]
        made = Instruction(name, opcode, shape, computation)
        self._pending[made] = pending

        def find(name: str) -> Instruction:
            if name not in known:
                raise self.error(f"{name} is used before it is defined")
            return known[name]

        if opcode == "parameter":
            made.number = int(self.expect(_NUMBER, "the parameter's number")[1])
        elif opcode == "constant":
            made.literal = _literal(self.group()[1:-1], shape)
        else:
            self.require("(")
            while not self.skip(")"):
                if made.operands:
                    self.require(",")
                operand = self.take(_OPERAND)
                if operand is None:
                    self.shape("an operand")
                    operand = self.expect(_OPERAND, "an operand's name")
                made.operands.append(find(operand[1]))
        attributes = made.attributes = self._attributes()
        made.after = list(map(find, _NAMES.findall(attributes.pop("control-predecessors", ""))))
        made.backend_config = _unquote(attributes.pop("backend_config", ""))
        for key in _CALL_KEYS:
            if key in attributes:
                pending.called += _NAMES.findall(attributes.pop(key))
        if "metadata" in attributes:
            metadata = _fields(attributes.pop("metadata"))
            made.op_name, made.op_type = metadata.get("op_name", ""), metadata.get("op_type", "")
            pending.frame_id = _integer(metadata, "stack_frame_id")
            if metadata.get("source_file"):
                made.frame = Frame(metadata["source_file"], _integer(metadata, "source_line"))
        return made

    def _attributes(self) -> dict[str, str]:
        found = {}
        while self.peek(","):
            key = self.expect(_KEY, "an attribute, such as `dimensions={0}`")[1]
            value = self.value()
            found[key] = value if '"' in value else _COMMENT.sub("", value)
        return found

    def _resolve(self, computations: dict[str, Computation]) -> None:
        frames = self._frames()
        for instruction, pending in self._pending.items():
            instruction.frame = frames.get(pending.frame_id, instruction.frame)
            for name in pending.called:
                if name not in computations:
                    raise self.error(f"the computation {name} is not defined", pending.offset)
                instruction.called.append(computations[name])

    def _frames(self) -> dict[int, Frame]:
        def names(table: str) -> dict[int, str]:
            return {id_: _unquote(row) for id_, row in self._tables.get(table, {}).items()}

        def numbers(table: str, *keys: str) -> dict[int, list[int]]:
            rows = {id_: _fields(row) for id_, row in self._tables.get(table, {}).items()}
            return {id_: [_integer(row, key) for key in keys] for id_, row in rows.items()}

        locations = numbers("FileLocations", "file_name_id", "function_name_id", "line")
        frames = numbers("StackFrames", "file_location_id", "parent_frame_id")
        # Some releases print every parent one too high. The first frame has none, so it tells.
        excess = frames[1][1] if 1 in frames else 0
        return stack_frames(
            names("FileNames"),
            names("FunctionNames"),
            {id_: (file, function, line) for id_, (file, function, line) in locations.items()},
            {id_: (location, parent - excess) for id_, (location, parent) in frames.items()},
        )


def _literal(written: str, shape: Shape) -> str:
    if shape.is_tuple or shape.elements > MAX_LITERAL_ELEMENTS or "..." in written:
        return ""
    return " ".join(_COMMENT.sub("", written).split()).replace("{ ", "{").replace(" }", "}")


def refuse_mlir(text: str) -> None:
    if re.search(r"^\s*(module\b[^\n=]{0,200}[@{]|func\.func\b|#loc)", text[:4096], re.MULTILINE):
        raise ProfileError(
            "line 1 begins StableHLO, not HLO. Pass the lowered or compiled function itself, or "
            'its text from as_text("hlo").'
        )
