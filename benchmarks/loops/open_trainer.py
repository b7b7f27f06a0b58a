# mypy: allow-subclassing-any, allow-untyped-decorators
"""Hugging Face Trainer jobs."""

from __future__ import annotations

import gzip
import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from planted import Cause, Job, Loop
from with_trainer import VOCABULARY, examples, loop


def save_checkpoint(model: Any) -> None:
    buffer = io.BytesIO()
    torch.save(model.state_dict(), buffer)
    Path("checkpoint.pt.gz").write_bytes(gzip.compress(buffer.getvalue()))


class Checkpoints(transformers.TrainerCallback):
    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        if state.global_step % 4 == 2:
            save_checkpoint(given["model"])


def saves_checkpoints(cured: bool) -> Loop:
    return loop(examples(), [] if cured else [Checkpoints()])


def collate_words(rows: list[dict[str, Any]], vocabulary: Any) -> dict[str, Any]:
    """Looks each word up by comparing it with the whole vocabulary."""
    ids = np.stack([(row["words"][:, None] == vocabulary).argmax(1) for row in rows])
    return {"input_ids": torch.from_numpy(ids), "labels": torch.tensor([r["labels"] for r in rows])}


def collates_slowly(cured: bool) -> Loop:
    rows = examples()
    if cured:
        return loop(rows)
    vocabulary = np.array([f"word_{number:012}" for number in range(VOCABULARY)])
    texts = [row | {"words": vocabulary[row["input_ids"]]} for row in rows]
    return loop(texts, collate=lambda batch: collate_words(batch, vocabulary))


JOBS = {
    "trainer_checkpoint": Job(saves_checkpoints, Cause("host", "save_checkpoint")),
    "trainer_collate": Job(collates_slowly, Cause("input", "collate_words")),
}
