"""A loop collects garbage in every step, in the hope of saving memory."""

import gc

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "gc.collect() walks every object of the process, those of the imported libraries too."


def make(cured: bool):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(768, 768), nn.GELU(), nn.Linear(768, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    x, y = torch.randn(768, 768), torch.randint(10, (768,))

    def free_memory():
        gc.collect()  # guilty

    def train(n):
        for _ in range(n):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if not cured:
                free_memory()  # guilty

    return train
