"""Keras's settings, on any back end."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from ....frameworks import settings as names
from ...boundary import Around
from .base import Inspector

_RUNS = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")


class Keras(Inspector):
    def hook(self, undo: ExitStack) -> None:
        import keras

        self.follow(undo, {"keras.backend": keras.backend.backend})
        for each in _RUNS:
            self.patch(undo, f"keras:Model.{each}", self._running)

    def _running(self, model: Any, *_: object, **__: object) -> Around:
        self.settings.lines.here()
        self.settings.note(names.RUN_EAGERLY, bool(model.run_eagerly))
        for each in ("jit_compile", "steps_per_execution"):
            self.settings.note(f"keras.{each}", getattr(model, each, None))
        self.settings.note("keras.dtype_policy", model.dtype_policy.name)
        yield
