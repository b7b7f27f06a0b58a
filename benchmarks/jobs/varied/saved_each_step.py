import io

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The model and its optimizer are saved after every step."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 10))
    optimizer, x = torch.optim.SGD(model.parameters(), 0.001, 0.9), torch.randn(32, 1024)

    def train(steps):
        for _ in range(steps):
            if not cured:
                torch.save([model.state_dict(), optimizer.state_dict()], io.BytesIO())  # guilty
            loss = model(x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
