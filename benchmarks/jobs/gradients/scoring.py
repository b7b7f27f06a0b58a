import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "A model scores batches without no_grad, so each builds a graph that nothing uses."


def make(cured):
    torch.set_num_threads(1)
    blocks = [
        each for _ in range(8) for each in (nn.Conv2d(16, 16, 1), nn.ReLU(), nn.BatchNorm2d(16))
    ]
    model, images = nn.Sequential(*blocks).eval(), torch.randn(32, 16, 32, 32)

    def train(n):
        with torch.set_grad_enabled(not cured):
            for _ in range(n):
                model(images).mean().item()  # guilty

    return train
