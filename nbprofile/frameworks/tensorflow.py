"""TensorFlow and Keras. `tf_data` reads the names of its iterators."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .names import Names, Patterns

EXECUTOR = "ExecutorState::Process"
# Ops that run apart from the executor that scheduled them, and the keys that they share with it.
DETACHED_OPS = frozenset(
    {"IteratorGetNextOp::DoCompute", "IteratorGetNextAsOptionalOp::DoCompute", "TpuExecuteOp"}
)
EXECUTOR_KEYS = ("id", "iter_num")
FUNCTION_CALL = re.compile(r"EagerLocalExecute: __inference_(.*)_\d+$")
# In Keras 2 the profiler starts inside the first batch's marker, so one batch alone has none.
KERAS_STEP = Patterns(r"train_function$")
TRACING = Patterns(r"tf\.function-graph_building$")
BUILDS_PIPELINE = Patterns(r"EagerLocalExecute: \w*(Dataset(V\d)?|MakeIterator)$")
CHECKS_NUMERICS = Patterns(r"(.*:)?(CheckNumerics|DebugNumericSummary)(V2)?$")
# With which an optimizer spreads the gradient of a few rows over all.
MAKES_DENSE = Patterns(r".*:UnsortedSegmentSum$")
# In which an eager op computes, on a CPU.
EAGER_KERNEL = Patterns(r"KernelAndDeviceFunc::Run$")
# Python calls the first, which lets go of the GIL for the second.
FROM_PYTHON, RUNS_OP = Patterns(r"TFE_Py_\w*Execute"), Patterns(r"EagerExecute$")
PYTHON_OP = Patterns(r".*:(Eager)?PyFunc(Stateless)?$")

NAMES = Names(
    iterators=("tf_data",),
    step_marker=Patterns(r"Profiled batch$"),
    compiled_call=Patterns(r"EagerLocalExecute: __inference_|SessionRun$"),
    input_op=Patterns(
        r".*(Dataset(V\d)?$|IteratorGetNext|MakeIterator|MultiDeviceIterator|DeleteIterator)",
        r".*(AnonymousIterator|Optional(Has|Get)Value)",
    ),
    input_thread=Patterns("tf_data_"),
    collective_op=Patterns(r".*:(Collective[A-Z]\w*|Nccl\w+|Horovod\w+)$"),
    compilation=TRACING,
    dispatch=Patterns(r"EagerLocalExecute: |SessionRun$"),
)


def calls_of(functions: Iterable[str]) -> Patterns:
    """By the names that traced functions have."""
    return Patterns(*(f"EagerLocalExecute: {re.escape(each)}$" for each in functions))


def without_trace_number(name: str) -> str:
    """A function that is traced again gets a new number."""
    return re.sub(r"(?<=__inference_)(.*)_\d+$", r"\1", name)
