"""Checkpointing in a process whose memory is limited to little more than it uses."""

import ctypes
import resource

import psutil
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint_sequential

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    # Large blocks go back to the system at once, as the limit counts all that the heap holds.
    ctypes.CDLL(None).mallopt(-3, 2**20)
    layers = (each for _ in range(48) for each in (nn.Linear(16, 16), nn.Tanh()))
    model, x = nn.Sequential(*layers), torch.randn(65536, 16)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def train(n):
        before = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(
            resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**28, before[1])
        )
        for _ in range(min(n, 5)):
            optimizer.zero_grad()
            checkpoint_sequential(model, 8, x, use_reentrant=False).square().mean().backward()
            optimizer.step()
        resource.setrlimit(resource.RLIMIT_AS, before)

    return train
