import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "A running loss keeps its graph, and the backward pass goes over all of it."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(256, 384), nn.Tanh(), nn.Linear(384, 10))
    optimizer, x = torch.optim.SGD(model.parameters(), 0), torch.randn(192, 256)

    def train(steps):
        total = torch.zeros(())
        for _ in range(steps):
            total = (total.detach() if cured else total) + model(x).square().mean()  # guilty
            optimizer.zero_grad()
            total.backward(retain_graph=True)  # guilty
            for each in model.parameters():
                each.data -= 0.001 * each.grad
            optimizer.zero_grad()
            optimizer.step()

    return train
