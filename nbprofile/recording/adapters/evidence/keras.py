"""Keras's settings, and the first batches of the arrays that a model is given."""

from __future__ import annotations

import math
import sys
import weakref
from contextlib import ExitStack
from typing import Any

import numpy as np

from ....execution.evidence import Evidence, Table
from ....frameworks import settings as names
from ....trace.arrays import Array
from ...boundary import Around
from .base import LOOKS, Inspector
from .padding import Arguments

_DEFAULT_BATCH = 32
_KEEPS_ROWS = {
    f"{each}Dataset"
    for each in ("Batch", "Cache", "Options", "Prefetch", "Repeat", "Shuffle", "Take")
}
_NUMBERS = ("int32", "int64", "float32", "float64")
_RUNS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")


class Keras(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import keras

        self._arguments = Arguments()
        self._model: weakref.ref[Any] | None = None
        self.follow(undo, {"keras.backend": keras.backend.backend})
        for each in _RUNS:
            self.patch(undo, f"keras:Model.{each}", self._running)

    def _running(self, model: Any, /, *args: Any, **kwargs: Any) -> Around:
        self.settings.lines.here()
        self.settings.note(names.RUN_EAGERLY, bool(model.run_eagerly))
        for each in ("jit_compile", "steps_per_execution"):
            self.settings.note(f"keras.{each}", getattr(model, each, None))
        self.settings.note("keras.dtype_policy", model.dtype_policy.name)
        if self.is_early_call(model):
            with self.looking():
                self._look(model, args[0] if args else kwargs.get("x"), kwargs.get("batch_size"))
        yield

    def _look(self, model: Any, given: Any, size: int | None) -> None:
        if type(given).__module__.startswith("tensorflow.python.data."):
            given, size = _source_of(given)
        listed = given.values() if type(given) is dict else given
        arrays = listed if type(given) in (dict, list, tuple) else [given]
        arrays = [each for each in arrays if type(each) is np.ndarray and each.ndim][:LOOKS]
        size = size or _DEFAULT_BATCH
        # From all over the data, which may be sorted, and is shuffled before it is used.
        for first in range(LOOKS):
            self._arguments.add(each[first :: max(len(each) // size, 1)][:size] for each in arrays)
        if arrays and (optimizer := getattr(model, "optimizer", None)):
            self._model = weakref.ref(model)
            # No table can be read more often than a batch has values.
            self._lookups = sum(each[:size].size for each in arrays)
            self._optimizer_scope = f"{getattr(optimizer, 'name', '')}/"

    def report(self, evidence: Evidence) -> None:
        evidence.batches += self._arguments.batches()
        model: Any = self._model() if self._model else None
        keras = sys.modules["keras"]
        if model is not None and keras.backend.backend() == "tensorflow":
            layers = (each for each in model._flatten_layers() if each.trainable)
            tables = (each for each in layers if type(each) is keras.layers.Embedding)
            evidence.tables = [Table(e.input_dim, e.output_dim, self._lookups) for e in tables]
            evidence.optimized = sum(math.prod(each.shape) for each in model.trainable_weights)
            evidence.optimizer_scope = self._optimizer_scope


def _source_of(dataset: Any) -> tuple[list[Array], int | None]:
    """The arrays that a dataset gives unchanged, and the size of its batches.

    To take a batch from it would change what it gives the job.
    """
    size = None
    while (kind := type(dataset).__name__.strip("_")) in _KEEPS_ROWS:
        size = size or (int(dataset._batch_size) if kind == "BatchDataset" else None)
        dataset = dataset._input_dataset
    tensors = dataset._tensors if kind == "TensorSliceDataset" and size else ()
    # The buffer is the tensor's own, so nothing is copied.
    numbers = (each for each in tensors if each.dtype.name in _NUMBERS and "CPU" in each.device)
    return [np.asarray(memoryview(each)) for each in numbers], size
