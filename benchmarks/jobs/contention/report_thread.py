"""A thread keeps a report up to date while the model trains."""

import json
import threading

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The thread encodes the report again and again, and holds the GIL while it does."


def make(cured: bool):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(640, 640), nn.Tanh(), nn.Linear(640, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    x, y = torch.randn(640, 640), torch.randint(10, (640,))
    report = {str(number): number / 7 for number in range(300)}

    def publish(done, latest):
        while not done.wait(1 if cured else 0):  # guilty
            latest[:] = [json.dumps(report, indent=1)]  # guilty

    def train(n):
        done = threading.Event()
        thread = threading.Thread(target=publish, args=(done, []))
        thread.start()
        for _ in range(n):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        done.set()
        thread.join()

    return train
