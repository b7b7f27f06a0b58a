import copy

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The model is copied in every step, in case that step turns out to be the best."


def make(cured):
    torch.set_num_threads(1)
    blocks = [nn.Sequential(nn.Linear(96, 96), nn.LayerNorm(96), nn.GELU()) for _ in range(12)]
    model, x = nn.Sequential(*blocks), torch.randn(256, 96)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    kept = {}

    def train(steps):
        for _ in range(steps):
            loss = (model(x) - x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if not cured:
                kept["best"] = copy.deepcopy(model)  # guilty

    return train
