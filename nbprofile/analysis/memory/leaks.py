"""Memory that a loop keeps in step after step, and the call that keeps it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...frameworks import NAMES
from ...frameworks.memory import training
from ...trace.arrays import Array, codes, first_rows, ints
from . import cycles, lifetimes
from .roles import Role
from .stacks import Frame, Stack
from .usage import Usage

# Less than both is a list of losses, which no job dies of.
_LEAST_BYTES, _LEAST_SHARE = 4096, 1e-5
_LEAST_RISES = cycles.LEAST_STEPS - 1
# One tensor that is replaced by a larger one may be a longer batch, so that takes more steps.
_LEAST_REPLACEMENTS = 5
_MAX_SAMPLES = 256
# A call is to blame if this much of what is kept passes through it.
_MOST = 0.8


@dataclass(eq=False)
class Leak:
    bytes_per_step: float
    step_count: int
    step_ps: float
    kept: pd.DataFrame
    """The blocks that were still held after the last step, or when memory ran out."""
    caller: Frame | None


def find(usage: Usage) -> Leak | None:
    in_use, ends = usage.allocator.bytes_in_use, cycles.step_ends(usage)
    # The last step may hold the return of the function that kept it all.
    if len(ends) > cycles.LEAST_STEPS and in_use[ends[-1]] < in_use[ends[-2]]:
        ends = ends[:-1]
    least_bytes = max(_LEAST_BYTES, _LEAST_SHARE * usage.allocator.peak_bytes)
    if not len(ends) or np.diff(in_use[ends[1:]]).clip(0).sum() < least_bytes:
        return None
    # Evenly spaced, counting back from the last.
    stride = -(-len(ends) // _MAX_SAMPLES)
    moments = ends[::-stride][::-1]
    blocks = usage.blocks
    suspects = blocks[_may_leak(usage, moments[-1])]
    stack = np.unique(lifetimes.live(suspects, moments[-1])["stack"])
    suspects = suspects[suspects["stack"].isin(stack)]
    key = np.searchsorted(stack, suspects["stack"])
    sizes = lifetimes.levels(suspects, key, len(stack), moments)
    counts = lifetimes.levels(suspects.assign(bytes=1), key, len(stack), moments)
    may_grow = [_may_concatenate(usage, usage.stacks[each]) for each in stack]
    rate = np.array(list(map(_rate, counts, sizes, may_grow))) / stride
    leaking = rate > 0
    growth = (sizes[leaking, -1] - sizes[leaking, 0]).sum()
    # Releases on threads that were not recorded leave blocks that only seem to be kept.
    if rate.sum() < least_bytes or in_use[moments[-1]] - in_use[moments].min() < growth / 2:
        return None
    kept = lifetimes.live(suspects[leaking[key]], usage.failed[0].max(initial=moments[-1]))
    step_ps = float(np.median(np.diff(usage.time_ps[ends])))
    caller = _shared_caller([usage.stacks[each] for each in stack[leaking]], rate[leaking])
    return Leak(float(rate.sum()), len(ends), step_ps, kept, caller)


def _may_leak(usage: Usage, last: int) -> Array:
    blocks, each = usage.blocks, usage.allocator
    died = blocks["died"].to_numpy()
    found = (
        ((blocks["note"] == "") | (blocks["stack"] > 0)) & (blocks["role"] != Role.optimizer)
    ).to_numpy()
    if each.origin == "xla":
        # Work that is queued ahead of a device holds its results only until it has run, and the
        # batches of a pipeline's threads wait in its buffers.
        event = blocks["event"].to_numpy()
        is_batch = usage.trace.is_on(event, lambda track: NAMES.input_thread(track.name))
        return found & (died == len(each.event)) & ~(is_batch & (event >= 0))
    # Micro-batches may wait for one backward pass.
    return found & ~((died > last) & (usage.phases.passes.at(died) >= 0))


def _may_concatenate(usage: Usage, stack: Stack) -> bool:
    """Onto last step's result. Within a model, that is a cache of keys and values."""
    if not stack or any(training.MODULE_CALL(frame.name) for frame in stack):
        return False
    if stack[-1].function.file:
        return stack[-1].is_users and usage.allocator.origin == "snapshot"
    is_outside_model = any(frame.is_users for frame in stack) or len(usage.phases.passes) > 0
    return is_outside_model and training.CONCATENATES(stack[-1].name)


def _rate(counts: Array, sizes: Array, may_grow: bool) -> float:
    """One stack's steady growth from sample to sample, or 0."""
    rises = np.flatnonzero(np.diff(counts) > 0) + 1
    if len(rises) < _LEAST_RISES:
        rises, steps = np.flatnonzero(np.diff(sizes) > 0) + 1, np.diff(sizes)[1:]
        is_even = len(rises) >= _LEAST_REPLACEMENTS and steps.min() > 0.5 * steps.max()
        if not (may_grow and is_even):
            return 0.0
    # A bounded queue stops growing, and a list that is cleared falls back.
    has_stopped = len(sizes) - 1 - rises[-1] >= np.diff(rises).max()
    growth = sizes[rises[-1]] - sizes[rises[0]]
    if has_stopped or (np.maximum.accumulate(sizes) - sizes).max() > 0.2 * growth:
        return 0.0
    return float(growth / (rises[-1] - rises[0]))


def _shared_caller(stacks: list[Stack], weight: Array) -> Frame | None:
    """The innermost call of the user's that the stacks share, outside the model that it runs."""
    paths, found = [_outside_model(stack) for stack in stacks], None
    rows = np.arange(len(paths))
    for depth in range(max(map(len, paths))):
        rows = rows[ints([len(paths[row]) for row in rows]) > depth]
        if not len(rows):
            break
        frames = [paths[row][depth] for row in rows]
        function = codes(np.array([f"{f.function.file} {f.function.name}" for f in frames], object))
        totals = np.bincount(function, weight[rows])
        if totals.max() < _MOST * weight.sum():
            break
        is_shared = function == totals.argmax()
        line = codes(ints([frame.function.line for frame in frames]), function)
        found = frames[first_rows(line)[np.bincount(line, weight[rows] * is_shared).argmax()]]
        rows = rows[is_shared]
    return found


def _outside_model(stack: Stack) -> Stack:
    """The user's frames above the model. A library's wrapper around a training step is no model."""
    own: list[Frame] = []
    for frame in stack:
        if frame.is_users and frame.function.name == "forward" and own:
            break
        if frame.is_users and frame.is_named:
            own.append(frame)
    return tuple(own)
