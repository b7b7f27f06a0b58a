"""A loop reports the median of all its predictions so far."""

import numpy as np
import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The median is taken over a history that every step adds to."


def make(cured: bool):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 256))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    x, seen, medians = torch.randn(512, 512), [], []

    def train(n):
        for _ in range(n):
            output = model(x)
            optimizer.zero_grad()
            output.square().mean().backward()
            optimizer.step()
            seen.append(output.detach().numpy())  # guilty
            medians.append(np.median(np.concatenate(seen[-1:] if cured else seen)))  # guilty

    return train
