import numpy as np
import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The adjacency matrix of a graph that never changes is built in every step."


def normalised(edges, count):
    matrix = np.eye(count, dtype="float32")
    for source, target in edges:  # guilty
        matrix[source, target] = matrix[target, source] = 1  # guilty
    return torch.from_numpy(matrix / matrix.sum(1, keepdims=True))


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.Adam(model.parameters())
    edges = np.random.default_rng(0).integers(0, 500, (30_000, 2))
    x, y, kept = torch.randn(500, 256), torch.randint(10, (500,)), normalised(edges, 500)

    def train(steps):
        for _ in range(steps):
            adjacency = kept if cured else normalised(edges, 500)
            loss = nn.functional.cross_entropy(model(adjacency @ x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
