"""Plain PyTorch jobs."""

from __future__ import annotations

import gc
from time import perf_counter
from typing import Any

import torch
from planted import Cause, Job, Loop
from with_torch import batches, classifier, optimizer_of, train_step


def free_memory() -> None:
    gc.collect()


def collects_garbage(cured: bool) -> Loop:
    model, data = classifier(), batches()
    optimizer = optimizer_of(model)

    def train() -> float:
        began = perf_counter()
        for step, (images, labels) in enumerate(data):
            train_step(model, optimizer, images, labels)
            if step % 4 == 1 and not cured:
                free_memory()
        return perf_counter() - began

    return train


def validate(model: Any, data: list[tuple[Any, Any]]) -> float:
    right = 0.0
    with torch.no_grad():
        for images, labels in data:
            right += (model(images).argmax(1) == labels).float().mean().item()
    return right / len(data)


def validates_often(cured: bool) -> Loop:
    model, data, held_back = classifier(), batches(), batches(10)
    optimizer = optimizer_of(model)

    def train() -> float:
        began = perf_counter()
        for step, (images, labels) in enumerate(data):
            train_step(model, optimizer, images, labels)
            if step % 3 == 1 and not cured:
                validate(model, held_back)
        return perf_counter() - began

    return train


JOBS = {
    "torch_garbage": Job(collects_garbage, Cause("host", "free_memory")),
    "torch_validation_busy": Job(validates_often, Cause("host", "validate"), is_cpu_busy=True),
}
