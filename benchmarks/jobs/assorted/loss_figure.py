import io

import torch
from matplotlib.figure import Figure
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The loss curve is drawn and saved after every step."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    x, y = torch.randn(256, 256), torch.randint(10, (256,))
    losses = []

    def draw():
        figure = Figure(figsize=(3, 2))  # guilty
        figure.subplots().plot(losses)  # guilty
        figure.savefig(io.BytesIO(), format="png")  # guilty

    def train(steps):
        for _ in range(steps):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            if not cured:
                draw()  # guilty

    return train
