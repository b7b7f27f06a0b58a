"""Healthy: it makes many short-lived containers, and collects young ones now and then."""

import gc

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured: bool):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    x, y = torch.randn(768, 1024), torch.randint(10, (768,))

    def train(n):
        for step in range(n):
            tags = [[step, row] for row in range(3000)]
            loss = nn.functional.cross_entropy(model(x), y) / len(tags)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % 5 == 0:
                gc.collect(1)

    return train
