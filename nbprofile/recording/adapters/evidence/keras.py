"""Keras's settings, and the first batches of the arrays that a model is given."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from ....analysis.evidence import Evidence
from ....frameworks import settings as names
from ...boundary import Around
from .base import LOOKS, Inspector
from .padding import Arguments

_DEFAULT_BATCH = 32
_RUNS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")


class Keras(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import keras

        self._arguments = Arguments()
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
                self._note_batches(args[0] if args else kwargs.get("x"), kwargs.get("batch_size"))
        yield

    def _note_batches(self, given: Any, size: int | None) -> None:
        """To take a batch from a dataset would change what it gives the job."""
        listed = given.values() if type(given) is dict else given
        arrays = listed if type(given) in (dict, list, tuple) else [given]
        arrays = [each for each in arrays if type(each) is np.ndarray and each.ndim > 1]
        size = size or _DEFAULT_BATCH
        # From all over the data, which may be sorted, and is shuffled before it is used.
        for first in range(LOOKS):
            self._arguments.add(e[first :: max(len(e) // size, 1)][:size] for e in arrays[:LOOKS])

    def report(self, evidence: Evidence) -> None:
        evidence.batches += self._arguments.batches()
