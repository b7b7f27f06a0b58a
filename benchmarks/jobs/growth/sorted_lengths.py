"""Healthy: in each short epoch the batches come shortest first, so steps get slower within it."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured: bool):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batches = [torch.randn(16, length, 768) for length in range(16, 100, 12)]

    def train(n):
        for step in range(n):
            loss = model(batches[step % len(batches)]).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
