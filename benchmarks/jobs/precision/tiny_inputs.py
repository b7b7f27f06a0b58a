import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "Likelihoods that have underflowed to subnormal values feed a convolution."


def make(cured):
    torch.set_num_threads(1)
    torch.set_flush_denormal(False)
    x = torch.exp(-80 - 20 * torch.rand(16, 64, 24, 24))
    torch.set_flush_denormal(cured)  # guilty
    model = nn.Conv2d(64, 128, 3)

    def train(n):
        with torch.no_grad():
            for _ in range(n):
                model(x)  # guilty

    return train
