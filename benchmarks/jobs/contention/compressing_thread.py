"""Healthy: a thread is busy all the time, in a library that releases the GIL."""

import os
import threading
import zlib

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured: bool):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    x, y = torch.randn(512, 1024), torch.randint(10, (512,))
    log = os.urandom(300_000)

    def archive(done):
        while not done.is_set():
            zlib.compress(log)

    def train(n):
        done = threading.Event()
        thread = threading.Thread(target=archive, args=(done,))
        thread.start()
        for _ in range(n):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        done.set()
        thread.join()

    return train
