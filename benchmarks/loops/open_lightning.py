# mypy: allow-subclassing-any, allow-untyped-decorators
"""Lightning jobs."""

from __future__ import annotations

from typing import Any

import lightning
import numpy as np
from planted import Cause, Job, Loop
from sklearn.metrics import roc_auc_score
from with_lightning import loop, ready_batches


class RunningAuc(lightning.Callback):
    """Scores a long window of past predictions again after every batch."""

    def __init__(self) -> None:
        chance = np.random.default_rng(0)
        self.scores, self.truths = chance.random(150_000), chance.random(150_000) < 0.1

    def on_train_batch_end(self, trainer: Any, _: Any, outputs: Any, batch: Any, at: int) -> None:
        self.update_metrics(outputs["logits"].detach().numpy(), batch[1].numpy())

    def update_metrics(self, logits: Any, labels: Any) -> None:
        self.scores = np.append(self.scores[len(labels) :], logits[:, 0])
        self.truths = np.append(self.truths[len(labels) :], labels == 0)
        self.auc = roc_auc_score(self.truths, self.scores)


def scores_every_batch(cured: bool) -> Loop:
    return loop(ready_batches(), [] if cured else [RunningAuc()])


JOBS = {
    "lightning_metrics": Job(scores_every_batch, Cause("host", "update_metrics")),
    "lightning_healthy": Job(lambda _: loop(ready_batches())),
}
