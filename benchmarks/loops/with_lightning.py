# mypy: allow-subclassing-any, allow-untyped-decorators
"""The image classifier under Lightning's Trainer."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import lightning
import torch
import with_torch
from planted import Loop


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = with_torch.classifier()

    def training_step(self, batch: tuple[Any, Any]) -> Any:
        images, labels = batch
        logits = self.layers(images)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}

    def configure_optimizers(self) -> Any:
        return with_torch.optimizer_of(self)


class Stopwatch(lightning.Callback):
    def on_train_epoch_start(self, *_: Any) -> None:
        self.began = perf_counter()

    def on_train_epoch_end(self, *_: Any) -> None:
        self.seconds = perf_counter() - self.began


def ready_batches() -> Any:
    return torch.utils.data.DataLoader(with_torch.batches(), batch_size=None)


def loop(loader: Any, callbacks: Sequence[Any] = ()) -> Loop:
    model, stopwatch = Classifier(), Stopwatch()
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[stopwatch, *callbacks],
    )

    def train() -> float:
        trainer.fit_loop.max_epochs += 1
        trainer.fit(model, loader)
        return stopwatch.seconds

    return train
