"""Four batches make one update, and the model has a small embedding."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Embedding(1000, 128), nn.Linear(128, 768), nn.ReLU(), nn.Linear(768, 256)
    )
    optimizer, ids = torch.optim.AdamW(model.parameters()), torch.randint(1000, (4, 8, 32))

    def train(n):
        for _ in range(n):
            for batch in ids:
                (model(batch).square().mean() / 4).backward()
            optimizer.step()
            optimizer.zero_grad()

    return train
