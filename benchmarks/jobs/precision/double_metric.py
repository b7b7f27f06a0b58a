"""A float32 model whose loss is summed in float64."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.Linear(512, 8))
    optimizer, x = torch.optim.SGD(model.parameters(), 0.01), torch.randn(256, 512)

    def train(n):
        for _ in range(n):
            loss = model(x).double().square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
