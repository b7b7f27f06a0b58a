import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    """A loop over time steps whose ops are large."""
    torch.set_num_threads(1)
    cell, sequence = nn.GRUCell(192, 192), torch.randn(20, 96, 192)
    optimizer = torch.optim.SGD(cell.parameters(), 0.01)

    def train(steps):
        for _ in range(steps):
            state = None
            for inputs in sequence:
                state = cell(inputs, state)
            optimizer.zero_grad()
            state.square().mean().backward()
            optimizer.step()

    return train
