import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The whole data set is shuffled to draw one batch."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.randn(30_000, 256)

    def train(steps):
        for _ in range(steps):
            order = torch.randperm(len(data))
            x = data[order[:512]] if cured else data[order][:512]  # guilty
            loss = model(x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
