# mypy: allow-subclassing-any, allow-untyped-decorators
"""Keras jobs, held out."""

from __future__ import annotations

import bz2
import itertools
from time import perf_counter
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from planted import STEPS, Cause, Job, Loop
from with_keras import BATCH, arrays, classifier, loop, ready_batches


class Spectra(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.track_singular_values()

    def track_singular_values(self) -> None:
        self.spectra = []
        for weights in self.model.get_weights():
            if weights.ndim == 4:
                self.spectra.append(np.linalg.svd(weights.reshape(-1, weights.shape[-1])))


def tracks_spectra(cured: bool) -> Loop:
    return loop(ready_batches(), [] if cured else [Spectra()])


def read_shard(packed: bytes, like: Any) -> Any:
    return np.frombuffer(bz2.decompress(packed), np.float64).astype(like.dtype).reshape(like.shape)


class Shards(keras.utils.PyDataset):
    def __init__(self, is_unpacked: bool) -> None:
        super().__init__()
        self.is_unpacked, (self.images, self.labels) = is_unpacked, arrays(BATCH)
        self.packed = bz2.compress(np.random.default_rng(0).random(self.images.shape).tobytes())

    def __len__(self) -> int:
        return STEPS

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        images = self.images if self.is_unpacked else read_shard(self.packed, self.images)
        return images, self.labels


def retraces(cured: bool) -> Loop:
    """A `tf.function` is traced anew for each value of a Python number."""
    model, data, numbers = classifier(), list(ready_batches()), itertools.count()

    @tf.function
    def descend(images: Any, labels: Any, rate: Any) -> Any:
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(labels, model(images))
            loss = tf.reduce_mean(losses)
        weights = model.trainable_variables
        for each, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            each.assign_sub(rate * gradient)
        return loss

    def train() -> float:
        began = perf_counter()
        for (images, labels), step in zip(data, numbers, strict=False):
            rate = 0.01 / (1 + (step + 1) // 3)
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                descend(images, labels, tf.constant(rate) if cured else rate).numpy()
        return perf_counter() - began

    return train


JOBS = {
    "keras_a": Job(tracks_spectra, Cause("host", "track_singular_values")),
    "keras_b": Job(lambda cured: loop(Shards(cured)), Cause("input", "read_shard")),
    "keras_c": Job(retraces, Cause("compilation", "descend")),
}
