"""What a recording learnt from a job's first steps: counts and shares, and none of its data."""

from __future__ import annotations

from collections import Counter
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ..frameworks import recorders
from ..trace.model import Trace

KEY = "evidence"
_LEAST_KEPT = 0.9
Count = Annotated[int, Meta(ge=0, lt=2**62)]
Size = Annotated[int, Meta(ge=1, lt=2**40)]
Share = Annotated[float, Meta(ge=0, le=1)]


class BackwardPass(Struct):
    """One that computes gradients which no optimizer uses."""

    nodes: list[str]
    """Autograd's, in the order in which they run, but for those that store a gradient."""
    unused: list[Share]
    """Of each node's work."""
    parameters: Count
    """How many values those gradients have."""
    are_cleared: bool
    """Whether an optimizer holds them, and they are cleared before it steps."""
    source: str


class Table(Struct):
    """An embedding with a dense gradient, which the model reads only by looking rows up."""

    rows: Size
    width: Size
    lookups: Count


class Batch(Struct):
    """Some sequences, each filled up to `width`."""

    rows: Size
    width: Size
    longest: Size
    real: Size
    """The sum of their lengths."""

    def is_held_in(self, shape: tuple[int, ...]) -> bool:
        """Whether an array has a place for each position of this batch."""
        others = Counter(shape) - Counter([self.rows])
        # Each convolution may take a few positions off the ends.
        has_width = any(_LEAST_KEPT * self.width <= each <= self.width for each in others)
        return (self.rows in shape and has_width) or self.rows * self.width in shape[:-1]

    def is_squared_in(self, shape: tuple[int, ...]) -> bool:
        """Whether it has a place for each pair of positions, as attention's scores do."""
        return len(shape) > 2 and shape[-2:] == (self.width, self.width) and self.is_held_in(shape)


class Subnormals(Struct):
    share: Share
    """Of the values in the tensor that has most."""
    are_weights: bool
    slowdown: Annotated[float, Meta(ge=1, le=1000)]
    """Of the model's products, measured on the CPU that ran it."""
    source: str


class Evidence(Struct, omit_defaults=True):
    model_inputs: list[tuple[str, list[Count]]] = []
    """For the first calls of each outermost module: its class, and its first tensor's shape."""
    passes: list[BackwardPass] = []
    tables: list[Table] = []
    optimized: Count = 0
    """How many values the optimizers update."""
    optimizer_scope: str = ""
    """What the names of its ops begin with, in a compiled step."""
    batches: list[Batch] = []
    padded_share: Share = 1.0
    """Of the model's work, what grows with the width of those batches."""
    is_recurrent: bool = False
    mask_source: str = ""
    float64_share: Share = 0.0
    """Of the model's work."""
    subnormals: Subnormals | None = None
    fresh_memory_share: Share = 0.0
    """Of a forward pass with gradients on, the time in which the system gives it memory."""
    scoring: list[str] = []
    """The compiled functions that run a model and return no more than a loss or a metric."""
    recomputed: list[str] = []
    """The ops that a backward pass runs again, where their names do not tell."""
    activation_bytes: Count = 0
    """At most what a backward pass would hold, if nothing were computed again."""
    free_bytes: Count | None = None
    """Where the model runs, while it does."""

    @property
    def input_shapes(self) -> list[list[int]]:
        """Of the first calls of the module that is called first."""
        return [shape for name, shape in self.model_inputs if name == self.model_inputs[0][0]]


def of_host(trace: Trace, host: int) -> Evidence:
    """Empty for another profiler's file."""
    try:
        return msgspec.convert(recorders.noted(trace, host, KEY, dict[str, Any], {}), Evidence)
    except msgspec.ValidationError as error:
        message = f"What the recording noted of the model is damaged, and is ignored: {error}."
        if all(notice.kind != "unreadable_evidence" for notice in trace.notices):
            trace.notices.add("unreadable_evidence", 1, message)
        return Evidence()
