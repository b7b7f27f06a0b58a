"""Distillation from a teacher that runs under no_grad."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    teacher = nn.Sequential(
        nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.Linear(1024, 64)
    )
    student = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 64))
    optimizer, x = torch.optim.SGD(student.parameters(), 0.01), torch.randn(256, 256)

    def train(n):
        for _ in range(n):
            with torch.no_grad():
                target = teacher(x)
            loss = nn.functional.mse_loss(student(x), target)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
