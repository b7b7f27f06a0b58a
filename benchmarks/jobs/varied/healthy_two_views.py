import copy

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.Adam(model.parameters())
    target, x = copy.deepcopy(model).requires_grad_(False), torch.randn(768, 256)

    def train(steps):
        for _ in range(steps):
            with torch.no_grad():
                torch._foreach_lerp_(list(target.parameters()), list(model.parameters()), 0.01)
                goal = target(x.flip(1))
            loss = -nn.functional.cosine_similarity(model(x), goal).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
