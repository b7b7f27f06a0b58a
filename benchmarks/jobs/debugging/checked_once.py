"""Anomaly detection is on for one small check, and the loop tests its own loss for NaN."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 512))
    optimizer, x = torch.optim.SGD(model.parameters(), 0.01), torch.randn(256, 512)

    def train(n):
        with torch.autograd.set_detect_anomaly(True):
            model(x[:2]).sum().backward()
        for _ in range(n):
            loss = model(x).square().mean()
            assert not loss.isnan().any()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
