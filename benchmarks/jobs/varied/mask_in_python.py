import random

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "Tokens are masked with random.random(), one at a time."


def masked(rows):
    rows = [[0 if random.random() < 0.15 else e for e in row] for row in rows]  # guilty
    return torch.tensor(rows)  # guilty


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.EmbeddingBag(2000, 128), nn.Linear(128, 2000))
    optimizer, ids = torch.optim.Adam(model.parameters()), torch.randint(1, 2000, (128, 512))
    rows = ids.tolist()

    def train(steps):
        for _ in range(steps):
            x = ids * (torch.rand(ids.shape) > 0.15) if cured else masked(rows)
            loss = nn.functional.cross_entropy(model(x), ids[:, 0])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
