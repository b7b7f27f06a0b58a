# mypy: allow-subclassing-any, allow-untyped-decorators
"""A tiny BERT with random weights, under Hugging Face's Trainer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import torch
import transformers
from planted import STEPS, Loop

BATCH, LENGTH, VOCABULARY = 8, 128, 2000


class Stopwatch(transformers.TrainerCallback):
    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self.began = perf_counter()

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        self.seconds = perf_counter() - self.began


def examples(count: int = STEPS * BATCH) -> list[dict[str, Any]]:
    return [
        {"input_ids": torch.randint(VOCABULARY, (LENGTH,)), "labels": number % 2}
        for number in range(count)
    ]


def loop(
    rows: Sequence[Any], callbacks: Sequence[Any] = (), collate: Callable[..., Any] | None = None
) -> Loop:
    config = transformers.BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=192,
        num_hidden_layers=1,
        num_attention_heads=4,
        intermediate_size=768,
        max_position_embeddings=LENGTH,
    )
    arguments = transformers.TrainingArguments(
        "output",
        per_device_train_batch_size=BATCH,
        num_train_epochs=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
        remove_unused_columns=False,
    )
    stopwatch = Stopwatch()
    trainer = transformers.Trainer(
        transformers.BertForSequenceClassification(config),
        arguments,
        data_collator=collate,
        train_dataset=rows,
        callbacks=[stopwatch, *callbacks],
    )

    def train() -> float:
        trainer.train()
        return stopwatch.seconds

    return train
