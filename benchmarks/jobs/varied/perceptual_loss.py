from itertools import pairwise

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = (
    "The network that judges images is not frozen, and also judges the target with gradients on."
)


def convolutions(*widths):
    pairs = pairwise(widths)
    return nn.Sequential(*(e for a, b in pairs for e in (nn.Conv2d(a, b, 3, 1, 1), nn.ReLU())))


def make(cured):
    torch.set_num_threads(1)
    model, judge = convolutions(3, 8, 3), convolutions(3, 48, 64, 64).eval()  # guilty
    judge.requires_grad_(not cured)
    optimizer, x = torch.optim.Adam(model.parameters()), torch.rand(4, 3, 32, 32)  # guilty

    def train(steps):
        for _ in range(steps):
            loss = (judge(model(x)) - judge(x)).abs().mean()  # guilty
            optimizer.zero_grad()
            loss.backward()  # guilty
            optimizer.step()

    return train
