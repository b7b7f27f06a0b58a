import numpy as np
import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "A histogram of every weight is logged after every step."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    x, y = torch.randn(256, 256), torch.randint(10, (256,))
    log = []

    def train(steps):
        for _ in range(steps):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            for weight in [] if cured else model.parameters():
                log.append(np.percentile(weight.detach().numpy(), [1, 50, 99]))  # guilty

    return train
