# mypy: allow-subclassing-any, allow-untyped-decorators
"""Hugging Face Trainer jobs, held out."""

from __future__ import annotations

from typing import Any

import torch
import transformers
from planted import Cause, Job, Loop
from with_trainer import BATCH, LENGTH, VOCABULARY, examples, loop


class Previews(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.prompts = torch.randint(VOCABULARY, (10, BATCH, LENGTH))

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if state.global_step % 4 == 3:
            self.preview_predictions(given["model"])

    def preview_predictions(self, model: Any) -> None:
        model.eval()
        with torch.no_grad():
            self.predictions = [model(ids).logits.argmax(1).tolist() for ids in self.prompts]
        model.train()


def previews(cured: bool) -> Loop:
    return loop(examples(), [] if cured else [Previews()])


JOBS = {
    "trainer_a": Job(previews, Cause("host", "preview_predictions")),
    "trainer_b": Job(lambda _: loop(examples())),
}
