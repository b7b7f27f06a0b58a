import torch
from torch import nn
from torch.utils.checkpoint import checkpoint_sequential

FRAMEWORK = "torch"
CAUSE = "A small convolutional net is checkpointed in segments."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(
        *(each for _ in range(6) for each in (nn.Conv2d(32, 32, 3, padding=1), nn.GELU()))
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    x = torch.randn(16, 32, 16, 16, requires_grad=True)

    def forward():
        if cured:
            return model(x)
        return checkpoint_sequential(model, 6, x, use_reentrant=True)  # guilty

    def train(n):
        for _ in range(n):
            loss = forward().square().mean()  # guilty
            optimizer.zero_grad()
            loss.backward()  # guilty
            optimizer.step()

    return train
