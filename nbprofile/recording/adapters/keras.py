"""Keras, on any back end: `fit` tells of its steps."""

from __future__ import annotations

from contextlib import ExitStack
from threading import get_ident

from ..boundary import Around
from .base import Adapter


class Keras(Adapter):
    title = "Keras"

    def hook(self, undo: ExitStack) -> None:
        target = "keras:callbacks.CallbackList.on_train_batch_end"
        undo.callback(self.job.boundary.patch("count Keras's steps", target, self._batch_ends))

    def _batch_ends(self, *_: object, **__: object) -> Around:
        yield
        if get_ident() == self.job.window.thread:
            self.job.window.end_step("fit")
