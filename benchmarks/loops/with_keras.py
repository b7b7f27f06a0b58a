# mypy: allow-subclassing-any, allow-untyped-decorators
"""A small image classifier under Keras's `fit`, on TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from planted import STEPS, Loop

BATCH, CLASSES, SIDE = 32, 10, 32


class Stopwatch(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if batch == 0:
            self.began = perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.seconds = perf_counter() - self.began


def arrays(count: int = STEPS * BATCH) -> tuple[Any, Any]:
    chance = np.random.default_rng(0)
    return chance.random((count, SIDE, SIDE, 3), np.float32), chance.integers(CLASSES, size=count)


def ready_batches() -> Any:
    return tf.data.Dataset.from_tensor_slices(arrays()).batch(BATCH).cache().prefetch(2)


def classifier() -> Any:
    return keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 3)),
            keras.layers.Conv2D(32, 3, padding="same", activation="relu"),
            keras.layers.Conv2D(64, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Conv2D(64, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(CLASSES, activation="softmax"),
        ]
    )


def loop(data: Any, callbacks: Sequence[Any] = ()) -> Loop:
    model, stopwatch = classifier(), Stopwatch()
    model.compile("sgd", "sparse_categorical_crossentropy")

    def train() -> float:
        model.fit(data, shuffle=False, verbose=0, callbacks=[*callbacks, stopwatch])
        return stopwatch.seconds

    return train
