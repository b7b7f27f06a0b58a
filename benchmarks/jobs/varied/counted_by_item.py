import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "Right answers are counted one sample at a time."


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.Adam(model.parameters())
    x, y, right = torch.randn(768, 256), torch.randint(10, (768,)), [0] * 10

    def train(steps):
        for _ in range(steps):
            logits = model(x)
            if cured:
                torch.bincount(y[logits.argmax(1) == y], minlength=10)
            else:
                for row, label in zip(logits.detach(), y, strict=True):  # guilty
                    right[label.item()] += (row.argmax() == label).item()  # guilty
            loss = nn.functional.cross_entropy(logits, y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
