import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "Gradients are accumulated over batches of one sample."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    x, y = torch.randn(256, 256), torch.randint(10, (256,))
    size = 32 if cured else 1

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            for rows, labels in zip(x[:32].split(size), y[:32].split(size), strict=True):  # guilty
                loss = nn.functional.cross_entropy(model(rows), labels)  # guilty
                loss.backward()  # guilty
            optimizer.step()

    return train
