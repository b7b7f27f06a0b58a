import numpy as np
import torch

FRAMEWORK = "torch"
CAUSE = "Plain tensors from numpy are float64, and so is all that follows."


def make(cured):
    torch.set_num_threads(1)
    dtype = np.float32 if cured else np.float64  # guilty
    drawn = np.random.randn(3, 512, 512).astype(dtype) / 23  # guilty
    x, *weights = map(torch.tensor, drawn)
    optimizer = torch.optim.SGD([each.requires_grad_() for each in weights], 0.01)

    def train(n):
        for _ in range(n):
            loss = ((x @ weights[0]).relu() @ weights[1]).square().mean()  # guilty
            optimizer.zero_grad()
            loss.backward()  # guilty
            optimizer.step()

    return train
