import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.Adam(model.parameters())
    x, y = torch.randn(1024, 256), torch.eye(10)[torch.randint(10, (1024,))]

    def train(steps):
        for _ in range(steps):
            order, share = torch.randperm(1024), float(torch.rand(()))
            loss = nn.functional.cross_entropy(
                model(x.lerp(x[order], share)), y.lerp(y[order], share)
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
