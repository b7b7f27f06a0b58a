"""ONNX Runtime."""

from .names import Names, Patterns

OPS = ("Node",)
OP_SUFFIX, OP_TYPE_KEY = "_kernel_time", "op_name"

NAMES = Names(host_ops=OPS, step_marker=Patterns(r"model_run$"))
