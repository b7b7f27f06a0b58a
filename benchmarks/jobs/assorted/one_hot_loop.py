import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "Smoothed labels are filled in one sample at a time."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    x, y = torch.randn(256, 256), torch.randint(10, (256,))
    y = torch.randint(10, (256,))

    def smoothed():
        target = torch.full((len(y), 10), 0.01)
        if cured:
            return target.scatter(1, y[:, None], 0.91)
        for row in range(len(y)):  # guilty
            for label in range(10):  # guilty
                if y[row] == label:  # guilty
                    target[row, label] = 0.91  # guilty
        return target

    def train(steps):
        for _ in range(steps):
            loss = nn.functional.cross_entropy(model(x), smoothed())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
