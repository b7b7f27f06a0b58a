"""What differs in how two jobs were set up, what they were fed, and how they were recorded."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pandas as pd

from ...execution import evidence
from ...frameworks import NAMES, pytorch
from ...frameworks.hardware.kernel_names import HEAVY
from ...frameworks.loaders import tf_data
from ...frameworks.ops import operands
from ...hlo.model import Instruction
from ...trace.arrays import Array, joined
from ...trace.frames import from_rows
from .. import settings
from .sample import StepSample, watched

BATCH_SIZE, SEQUENCE_LENGTH, SAMPLE_SHAPE = "batch size", "sequence length", "sample shape"
# The options that change what a recording costs.
OPTIONS = ("record.stacks", "record.memory", "record.shapes")
_NOT_ALWAYS_KNOWN = ("dtype", "float64", "trained parameters", BATCH_SIZE)
_STEPS_TO_READ, _LAYERS_TO_READ = 9, 3

Shape = tuple[int, ...]


class Settings:
    def __init__(self, base: StepSample, new: StepSample) -> None:
        before, after = _stated(base), _stated(new)
        # Only a recording of ours has all that applies. Of packages it has those that are imported.
        are_whole = all(watched(each.analyses, each.host) for each in (base, new))
        rows = [
            (name, before.get(name, ""), after.get(name, ""))
            for name in before | after
            if (name in before and name in after) or (are_whole and _always_applies(name))
        ]
        (before_shapes, has_tokens), (after_shapes, has_too) = _batches(base), _batches(new)
        if before_shapes and after_shapes:
            rows = [*_of_batches(before_shapes, after_shapes, has_tokens and has_too), *rows]
        self.has_shapes = bool(before_shapes and after_shapes) or (
            set() != _allocated(base) == _allocated(new)
        )
        """Whether other inputs would have shown."""
        rows = list({row[0]: row for row in rows if row[1] != row[2]}.values())
        self.frame: pd.DataFrame = from_rows(rows, dict.fromkeys(("name", "base", "new"), str))

    @property
    def of_job(self) -> pd.DataFrame:
        return self.frame[~self.frame["name"].str.startswith("record.")]

    @property
    def options(self) -> list[str]:
        return [name.removeprefix("record.") for name in self.frame["name"] if name in OPTIONS]


def _always_applies(name: str) -> bool:
    return not name.endswith(".version") and name not in _NOT_ALWAYS_KNOWN


def _stated(sample: StepSample) -> dict[str, str]:
    execution = sample.analyses.execution
    noted, found = evidence.of_host(execution.trace, sample.host), dict[str, object]()
    if dtype := _dtype(sample):
        found["dtype"] = dtype
    elif noted.model_inputs:
        found["float64"] = noted.float64_share > 0.5
    found |= {"trained parameters": f"{noted.optimized:,}"} if noted.optimized else {}
    stages = execution.trace.in_category(NAMES.iterators)
    sizes = execution.trace.arg(stages[sample.weight(stages) > 0], tf_data.BATCH_SIZE).texts()
    if len(distinct := set(sizes) - {""}) == 1:
        found[BATCH_SIZE] = distinct.pop()
    found |= {"hosts": len(execution.trace.hosts)}
    found |= {"record.stacks": bool(execution.python.traced_count)}
    found |= {"record.shapes": execution.has_shapes} if len(execution.work.host_ops) else {}
    found |= settings.of_host(execution.trace, sample.host)
    return {name: str(value) for name, value in found.items()}


def _in_step(sample: StepSample, ids: Array, step: int) -> Array:
    return ids[sample.step_at(sample.analyses.trace.start_ps[ids]) == step]


def _dtype(sample: StepSample) -> str:
    """That in which matmuls, convolutions and attention spend most time."""
    trace, work, costs = (
        sample.analyses.trace,
        sample.analyses.execution.work,
        sample.analyses.costs,
    )
    if not len(ids := _in_step(sample, work.computing[sample.host], sample.typical)):
        return ""
    if work.has_device(sample.host):
        dtype = costs.dtype(ids)
    else:
        costed = costs.costed(ids)
        dtype = np.array([op.dtype * (op.kind in HEAVY) for op in costed.ops], object)[costed.op]
    times_ps = pd.Series(trace.self_ps[ids]).groupby(dtype).sum().drop("", errors="ignore")
    return str(times_ps.idxmax()) if len(times_ps) else ""


def _batches(sample: StepSample) -> tuple[list[Shape], bool]:
    """The shape of the model's input in some steps, and whether it holds sequences."""
    execution, steps = sample.analyses.execution, np.flatnonzero(sample.counts)[:_STEPS_TO_READ]
    trace = execution.trace
    ops = trace.in_time_order(trace.on_host(execution.work.host_ops, sample.host))
    has_tokens = bool(trace.is_named(ops, operands.OF_SEQUENCES).any())
    noted = evidence.of_host(trace, sample.host).input_shapes
    if shapes := [tuple(each) for each in noted if len(each) > 1]:
        return shapes, has_tokens
    # A compiled model's ops see the batch and its positions as one axis.
    is_plain = execution.has_shapes and not any(map(pytorch.COMPILED_REGION.match, trace.names))
    layers = ops[trace.is_named(ops, operands.LAYERS) & is_plain]
    shapes = [_first_input(sample, _in_step(sample, layers, step)) for step in steps]
    if any(shapes):
        return [each for each in shapes if each], has_tokens
    arrays = [each.shape for step in steps if (each := _compiled_input(sample, step))]
    if arrays:
        return [each.dims for each in arrays], arrays[0].dtype[0] in "su"
    return [], False


def _allocated(sample: StepSample) -> set[str]:
    """The shapes of the steps' tensors, which TensorFlow's allocators tell unasked."""
    ids = joined([each.event for each in sample.analyses.allocators if each.origin == "xla"])
    columns = sample.analyses.trace.args.get(ids[sample.weight(ids) > 0], NAMES.input_shape_keys)
    return {shape for column in columns.values() for shape in column.texts()} - {""}


def _first_input(sample: StepSample, layers: Array) -> Shape:
    """A model may look its positions up first, which have no batch."""
    trace, keys = sample.analyses.trace, list(operands.KEYS)
    layers = layers[:_LAYERS_TO_READ]
    said = {key: column.objects() for key, column in trace.args.get(layers, keys).items()}
    for at, layer in enumerate(layers):
        inputs = operands.parse({key: said[key][at] for key in keys})
        if len(shape := operands.batch(trace.names[trace.name[layer]], inputs)) > 1:
            return shape
    return ()


def _compiled_input(sample: StepSample, step: int) -> Instruction | None:
    """A training step returns its state. The first array that it does not return is its batch."""
    analyses = sample.analyses
    ids = _in_step(sample, analyses.ops.hlo.event, step)
    if not len(ids):
        return None
    calls = analyses.costs.calls
    longest = calls.instruction_of(ids[[analyses.trace.self_ps[ids].argmax()]])[0]
    if (instruction := calls.instructions[longest].instruction) is None:
        return None
    program = instruction.computation
    while program.callers:
        program = program.callers[0].computation
    results = Counter((each.dtype, each.dims) for each in program.root.shape.arrays())
    others = []
    for each in program.parameters:
        results[each.shape.dtype, each.shape.dims] -= 1
        others += [each] * (results[each.shape.dtype, each.shape.dims] < 0)
    if 2 * len(others) > len(program.parameters):
        return None
    return next((each for each in others if len(each.shape.dims) > 1), None)


def _of_batches(
    base: list[Shape], new: list[Shape], has_tokens: bool
) -> list[tuple[str, str, str]]:
    """Sizes may vary from batch to batch. They differ if none is shared, and most lie apart."""
    ranks = {len(each) for each in (*base, *new)}
    sized = [BATCH_SIZE, SEQUENCE_LENGTH][: 1 + (has_tokens and ranks <= {2, 3})]
    rows = []
    for axis, name in enumerate(sized):
        sizes = [[each[axis] for each in side] for side in (base, new)]
        before, after = (np.quantile(each, [0.25, 0.75]) for each in sizes)
        if (before[1] < after[0] or after[1] < before[0]) and set(sizes[0]).isdisjoint(sizes[1]):
            rows.append((name, _range(base, axis), _range(new, axis)))
    rest = [[str(operands.Tensor(each[len(sized) :])) for each in side] for side in (base, new)]
    if all(len(set(each)) == 1 for each in rest):
        rows.append((SAMPLE_SHAPE, rest[0][0], rest[1][0]))
    return rows


def _range(shapes: list[Shape], axis: int) -> str:
    sizes = sorted(each[axis] for each in shapes)
    return str(sizes[0]) if sizes[0] == sizes[-1] else f"{sizes[0]}–{sizes[-1]}"
