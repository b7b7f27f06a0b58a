"""What sort of work each opcode is."""

from __future__ import annotations

import re

from .model import CONTROL_FLOW, Instruction


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# XLA counts these apart from flops.
TRANSCENDENTAL = _words(
    "acos acosh asin asinh atan2 atanh cbrt cosine cosh erf exponential exponential-minus-one log "
    "log-plus-one logistic power rsqrt sine sinh sqrt tan tanh"
)
ARITHMETIC = _words(
    "abs add and bitcast-convert ceil clamp compare complex convert count-leading-zeros divide "
    "floor imag is-finite maximum minimum mulhi multiply negate not or popcnt real "
    "reduce-precision remainder round-nearest-afz round-nearest-even select shift-left "
    "shift-right-arithmetic shift-right-logical sign stochastic-convert subtract xor"
)
PARAMETER, ELEMENTWISE, MOVEMENT = "parameter", "elementwise", "data movement"
MATMUL, REDUCTION, COMMUNICATION = "matmul and convolution", "reduction", "communication"
CONTROL, OTHER, FREE = "control flow", "other", "nearly free"

_OPCODES = {
    PARAMETER: {"parameter"},
    ELEMENTWISE: ARITHMETIC | TRANSCENDENTAL | _words("map rng rng-bit-generator"),
    MOVEMENT: _words(
        "broadcast concatenate copy dynamic-reshape dynamic-slice dynamic-update-slice gather pad "
        "reshape reverse scatter slice transpose"
    ),
    MATMUL: _words("cholesky convolution dot fft ragged-dot scaled-dot triangular-solve"),
    REDUCTION: _words(
        "batch-norm-grad batch-norm-inference batch-norm-training reduce reduce-window scan "
        "select-and-scatter sort topk"
    ),
    COMMUNICATION: _words(
        "all-gather all-reduce all-to-all collective-broadcast collective-permute infeed outfeed "
        "ragged-all-to-all recv reduce-scatter send"
    ),
    CONTROL: CONTROL_FLOW,
    FREE: _words(
        "add-dependency after-all bitcast constant domain get-dimension-size get-tuple-element "
        "iota opt-barrier partition-id replica-id set-dimension-size tuple"
    ),
}
_KIND_OF = {opcode: kind for kind, opcodes in _OPCODES.items() for opcode in opcodes}
_ASYNC_PHASE = re.compile(r"-(start|update|done)$")
_LIBRARY_MATMUL = re.compile(r"gemm|matmul|conv(?!ert)|fmha", re.IGNORECASE)
# A fusion is of the first of these kinds that it holds.
_WEIGHT = (COMMUNICATION, MATMUL, REDUCTION, OTHER, ELEMENTWISE, MOVEMENT)


def plain_opcode(instruction: Instruction) -> str:
    """`all-reduce`, for `all-reduce-start` too."""
    return _ASYNC_PHASE.sub("", instruction.opcode)


def kind(instruction: Instruction, depth: int = 0) -> str:
    opcode = plain_opcode(instruction)
    if opcode in ("fusion", "async") and depth < 3:
        # The end of an asynchronous op may name its work only through its start.
        holders = [instruction, *instruction.operands[: opcode == "async"]]
        inside = {
            kind(inner, depth + 1)
            for holder in holders
            for computation in holder.called
            for inner in computation.instructions
        }
        return next((each for each in _WEIGHT if each in inside), MOVEMENT)
    if opcode == "custom-call":
        target = instruction.attributes.get("custom_call_target", "")
        return MATMUL if _LIBRARY_MATMUL.search(target) else OTHER
    if opcode == "broadcast" and all(each.shape.elements == 1 for each in instruction.operands):
        return FREE if instruction.computation.fusion else MOVEMENT
    return _KIND_OF.get(opcode, OTHER)
