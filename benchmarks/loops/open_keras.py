# mypy: allow-subclassing-any, allow-untyped-decorators
"""Keras jobs."""

from __future__ import annotations

import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from planted import STEPS, Cause, Job, Loop
from scipy import ndimage
from with_keras import BATCH, arrays, loop, ready_batches


def denoise(image: Any) -> Any:
    return ndimage.median_filter(image.numpy(), size=(7, 7, 1))


def denoised(image: Any, label: Any) -> tuple[Any, Any]:
    return tf.ensure_shape(tf.py_function(denoise, [image], tf.float32), image.shape), label


def maps_python(cured: bool) -> Loop:
    images = tf.data.Dataset.from_tensor_slices(arrays())
    return loop((images if cured else images.map(denoised)).batch(BATCH))


def download_batch(images: Any, rows: slice) -> Any:
    # The latency of a store, without the store.
    time.sleep(0.09)
    return np.array(images[rows])


class RemoteImages(keras.utils.PyDataset):
    def __init__(self, is_cached: bool) -> None:
        super().__init__()
        self.is_cached, (self.images, self.labels) = is_cached, arrays()

    def __len__(self) -> int:
        return STEPS

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        rows = slice(index * BATCH, (index + 1) * BATCH)
        images = self.images[rows] if self.is_cached else download_batch(self.images, rows)
        return images, self.labels[rows]


def post_to_tracker(logs: dict[str, float]) -> None:
    time.sleep(0.012)


class Tracker(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        post_to_tracker(logs)


def downloads_and_tracks(cured: bool) -> Loop:
    return loop(RemoteImages(is_cached=cured), [Tracker()])


JOBS = {
    "keras_py_function": Job(maps_python, Cause("input", "denoise")),
    "keras_py_dataset_and_tracker": Job(
        downloads_and_tracks, Cause("input", "download_batch"), Cause("host", "post_to_tracker")
    ),
    "keras_healthy": Job(lambda _: loop(ready_batches())),
}
