"""A gradient penalty, whose backward pass records a graph of its own."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Linear(256, 768), nn.Tanh(), nn.Linear(768, 512), nn.Tanh(), nn.Linear(512, 1)
    )
    optimizer, x = (
        torch.optim.SGD(model.parameters(), 0.01),
        torch.randn(192, 256, requires_grad=True),
    )

    def train(n):
        for _ in range(n):
            loss = torch.autograd.grad(model(x).sum(), x, create_graph=True)[0].square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
