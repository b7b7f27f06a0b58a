"""A small image classifier, its data and its step, in plain PyTorch."""

from __future__ import annotations

from typing import Any

import torch
from planted import STEPS
from torch import nn

BATCH, CLASSES, SIDE = 32, 10, 32


def classifier() -> Any:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(64, 64, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(64 * (SIDE // 4) ** 2, CLASSES),
    )


def batches(count: int = STEPS) -> list[tuple[Any, Any]]:
    return [
        (torch.randn(BATCH, 3, SIDE, SIDE), torch.randint(CLASSES, (BATCH,))) for _ in range(count)
    ]


def optimizer_of(model: Any) -> Any:
    return torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)


def train_step(model: Any, optimizer: Any, images: Any, labels: Any) -> Any:
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    return loss.detach()
