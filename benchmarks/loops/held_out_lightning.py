# mypy: allow-subclassing-any, allow-untyped-decorators
"""Lightning jobs, held out."""

from __future__ import annotations

import hashlib
import time
from typing import Any

import lightning
import numpy as np
import torch
from planted import STEPS, Cause, Job, Loop
from scipy import ndimage
from with_lightning import loop, ready_batches
from with_torch import BATCH, CLASSES, SIDE


def elastic_warp(image: Any, field: Any) -> Any:
    return ndimage.map_coordinates(image, field, order=5, mode="reflect")


class Warped(torch.utils.data.Dataset):
    def __init__(self, warps: bool) -> None:
        chance = np.random.default_rng(0)
        self.images = chance.random((STEPS * BATCH, 3, SIDE, SIDE), np.float32)
        self.field = np.indices((3, SIDE, SIDE)) + chance.normal(size=(3, 3, SIDE, SIDE))
        self.warps = warps

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = self.images[index]
        return elastic_warp(image, self.field) if self.warps else image, index % CLASSES


class Histograms(lightning.Callback):
    def on_train_batch_end(self, trainer: Any, model: Any, *_: Any) -> None:
        self.log_histograms(model)

    def log_histograms(self, model: Any) -> None:
        levels = np.linspace(0, 1, 2000)
        self.histograms = [
            np.quantile(each.detach().numpy(), levels) for each in model.parameters()
        ]


def warps_and_logs(cured: bool) -> Loop:
    return loop(torch.utils.data.DataLoader(Warped(not cured), BATCH), [Histograms()])


def upload_weights(model: Any) -> str:
    weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
    # The latency of a store, without the store.
    time.sleep(0.2)
    return hashlib.sha256(weights).hexdigest()


class Backups(lightning.Callback):
    def on_train_batch_start(self, trainer: Any, model: Any, batch: Any, index: int) -> None:
        if index % 6 == 3:
            upload_weights(model)


def backs_up(cured: bool) -> Loop:
    return loop(ready_batches(), [] if cured else [Backups()])


JOBS = {
    "lightning_a": Job(
        warps_and_logs, Cause("input", "elastic_warp"), Cause("host", "log_histograms")
    ),
    "lightning_b": Job(backs_up, Cause("host", "upload_weights")),
}
