"""The class, operands and costs of an HLO instruction."""

from __future__ import annotations

import re

from ...frameworks.hardware.kernel_names import Class
from ...frameworks.ops.op_names import named_op
from ...frameworks.ops.operands import Tensor, dtype_named
from ...hlo import kinds
from ...hlo.model import Instruction
from ...hlo.shapes import Shape

_CLASSES = {
    kinds.ELEMENTWISE: Class.elementwise,
    kinds.MOVEMENT: Class.copy,
    kinds.REDUCTION: Class.reduction,
    kinds.COMMUNICATION: Class.collective,
}
# A TPU's profiler gives each op a category, also where the module is not embedded.
_CATEGORIES = (
    (Class.matmul, "convolution|dot|[xy]nn_fusion"),
    (Class.reduction, "reduce|input fusion"),
    (Class.copy, "copy|formatting|slice|concatenate|pad|broadcast"),
    (Class.elementwise, "loop fusion|elementwise"),
)
_RESULT = re.compile(r"\S+ = \(?(\w+)\[([\d,]{0,200})\]")


def inside(instruction: Instruction) -> list[Instruction]:
    """What a fusion holds, or the instruction itself."""
    fused = instruction.fused
    return [e for each in fused.instructions for e in inside(each)] if fused else [instruction]


def is_exp(instruction: Instruction) -> bool:
    return instruction.opcode == "exponential"


def class_of(instruction: Instruction) -> Class:
    kind = kinds.kind(instruction)
    if kind != kinds.MATMUL:
        return _CLASSES.get(kind, Class.other)
    if "fmha" in instruction.attributes.get("custom_call_target", "").lower():
        return Class.attention
    # A TPU runs a matmul as a convolution.
    convolves = any("dim_labels" in each.attributes for each in inside(instruction))
    return Class.convolution if convolves and "dot" not in instruction.op_name else Class.matmul


def class_of_category(category: str, op_name: str) -> Class:
    found = next((each for each, said in _CATEGORIES if re.search(said, category)), Class.other)
    return Class.convolution if found == Class.matmul and "/conv_general" in op_name else found


def op_name(instruction: str, framework_op: str) -> str:
    """One name for the instructions that each layer has anew, and a telling one for a library's."""
    name = re.sub(r"([._]\d+)+$", "", instruction)
    return (name == "custom-call" and named_op(framework_op)[1]) or name


def tensors(*shapes: Shape) -> list[Tensor]:
    return [Tensor(e.dims, dtype_named(e.dtype)) for shape in shapes for e in shape.arrays()]


def leading(instruction: Instruction) -> Instruction:
    """The matmul or convolution that it holds, or else itself."""
    return next((e for e in inside(instruction) if kinds.kind(e) == kinds.MATMUL), instruction)


def operands(instruction: Instruction) -> list[Tensor]:
    return tensors(*(each.shape for each in leading(instruction).operands))


def result_in_text(line: str) -> list[Tensor]:
    """From the line of HLO text that names a TPU's op."""
    found = _RESULT.match(line)
    dims = tuple(int(size) for size in found[2].split(",") if size) if found else ()
    return [Tensor(dims, dtype_named(found[1]))] if found else []
