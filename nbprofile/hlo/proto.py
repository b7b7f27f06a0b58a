"""Reading a serialized `HloProto`, or the `HloModuleProto` inside one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError

from ..errors import ProfileError
from ..frameworks.notebook import Stored
from ..trace.schema import text
from . import proto_attributes, schema
from .model import Computation, Frame, Instruction, Program, link, stack_frames
from .shapes import Shape

_LOCAL_ID = 2**32 - 1
_UNBOUNDED = -(2**63)
_REMEDY = "Copy it again, or pass the module's text."


def read(data: bytes, cells: Stored | None = None) -> Program:
    # Both begin with field 1, which is the module in one and its name in the other.
    for kind in (schema.Hlo, schema.Module):
        try:
            message = kind.FromString(data)
        except DecodeError:
            continue
        module = message.module if kind is schema.Hlo else message
        if any(computation.instructions for computation in module.computations):
            try:
                program = _program(module, cells)
            except ProfileError as error:
                raise ProfileError(f"the HLO proto is corrupt: {error}. {_REMEDY}") from None
            if kind is schema.Hlo and message.assignment.allocations:
                # A copy, since a part of a message keeps the whole of it in memory.
                assign(program, message.assignment.SerializeToString())
            return program
    raise ProfileError(
        "it is neither HLO text nor a whole HLO proto. If it is a profile, open it with "
        f"nbprofile.load() and look in run.hlo. Otherwise it may be cut short. {_REMEDY}"
    )


def assign(program: Program, assignment: bytes) -> None:
    program.assignment = schema.Assignment.FromString(assignment)


def _program(module: Any, cells: Stored | None) -> Program:
    computations = {each.id: Computation(text(each.name)) for each in module.computations}
    if len(computations) < len(module.computations):
        raise ProfileError("two computations have one id")
    reader = _Reader(module, computations, cells)
    for message in module.computations:
        reader.fill(computations[message.id], message)
    listed = list(computations.values())
    named = {each.name: each for each in listed}.get(text(module.entry_name))
    program = link(
        text(module.name), listed, named or computations.get(module.entry_id, listed[-1])
    )
    program.by_id = reader.by_id
    return program


class _Reader:
    def __init__(
        self, module: Any, computations: dict[int, Computation], cells: Stored | None
    ) -> None:
        self._computations, self._cells = computations, cells
        self._payloads = module.payloads
        self._schedule = {e.computation_id: e.sequence.ids for e in module.schedule.entries}
        self._shapes: dict[bytes, Shape] = {}
        self.by_id: dict[int, Instruction] = {}
        index = module.frames
        self._frames = stack_frames(
            dict(enumerate(map(text, index.files), 1)),
            dict(enumerate(map(text, index.functions), 1)),
            dict(enumerate(((at.file, at.function, at.line) for at in index.locations), 1)),
            dict(enumerate(((frame.location, frame.caller) for frame in index.frames), 1)),
            cells,
        )

    def fill(self, computation: Computation, message: Any) -> None:
        made = [self._instruction(each, computation) for each in message.instructions]
        pairs = list(zip(message.instructions, made, strict=True))
        # Newer XLA puts the computation's id above a local one, and may refer to either form.
        own = {each.id & _LOCAL_ID: instruction for each, instruction in pairs}
        own |= {each.id: instruction for each, instruction in pairs}

        def resolve(ids: Iterable[int]) -> list[Instruction]:
            try:
                return [own.get(id_) or own[id_ & _LOCAL_ID] for id_ in ids]
            except KeyError:
                raise ProfileError(f"{computation.name} uses an instruction it lacks") from None

        for each, instruction in pairs:
            instruction.operands = resolve(each.operand_ids)
            instruction.after = resolve(each.control_ids)
            self.by_id[each.id] = self.by_id[message.id << 32 | each.id & _LOCAL_ID] = instruction
        (computation.root,) = resolve([message.root_id])
        scheduled = resolve(self._schedule.get(message.id, ()))
        computation.instructions = list(dict.fromkeys([*scheduled, *made]))

    def _instruction(self, message: Any, computation: Computation) -> Instruction:
        name, opcode, metadata = text(message.name), text(message.opcode), message.metadata
        if any(id_ not in self._computations for id_ in message.called_ids):
            raise ProfileError(f"{name} calls a computation that the module lacks")
        key = message.shape.SerializeToString()
        if key not in self._shapes:
            self._shapes[key] = _shape(message.shape)
        shape = self._shapes[key]
        frame = self._frames.get(metadata.frame_id)
        if frame is None and metadata.file:
            frame = Frame(text(metadata.file), metadata.line, cells=self._cells)
        return Instruction(
            name,
            opcode,
            shape,
            computation,
            called=[self._computations[id_] for id_ in message.called_ids],
            attributes=proto_attributes.attributes(message, opcode),
            number=message.parameter_number,
            literal=proto_attributes.literal(message.literal, shape) * (opcode == "constant"),
            backend_config=text(message.backend_config or self._payload(message.config_payload)),
            op_name=text(metadata.op_name),
            op_type=text(metadata.op_type),
            frame=frame,
        )

    def _payload(self, payload: Any) -> bytes:
        is_shared = payload.HasField("id") and 0 <= payload.id < len(self._payloads)
        return self._payloads[payload.id] if is_shared else payload.value


def _shape(message: Any) -> Shape:
    dtype = schema.ELEMENT_TYPES.get(message.type, "unknown")
    if dtype == "tuple":
        return Shape(dtype, parts=tuple(map(_shape, message.parts)))
    if dtype == "buffer" and message.parts:
        return _shape(message.parts[0])
    dynamic = {axis for axis, flag in enumerate(message.dynamic) if flag}
    dims_text = ",".join(
        "?" if dim == _UNBOUNDED else f"<={dim}" if axis in dynamic else str(dim)
        for axis, dim in enumerate(message.dims)
    )
    layout, listed = message.layout, proto_attributes.listed
    tiles = "".join(f"({listed(tile.ids)})" for tile in layout.tiles)
    details = (
        (f"T{tiles}" if tiles else "")
        + (f"E({layout.bits})" if layout.bits else "")
        + (f"S({layout.memory_space})" if layout.memory_space else "")
    )
    dims = tuple(dim if dim >= 0 else 1 for dim in message.dims)
    return Shape(dtype, dims, dims_text, listed(layout.minor_to_major) + f":{details}".rstrip(":"))
