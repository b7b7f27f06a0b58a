import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "A model cuts each image into patches with Python loops."


class Patches(nn.Module):
    def __init__(self, cured):
        super().__init__()
        self.cured = cured
        self.layers = nn.Sequential(nn.Linear(48, 256), nn.GELU(), nn.Linear(256, 256))

    def forward(self, images):
        if self.cured:
            return self.layers(nn.functional.unfold(images, 4, stride=4).transpose(1, 2))
        patches = torch.empty(len(images), 64, 48)
        for n, image in enumerate(images):  # guilty
            for at in range(64):  # guilty
                top, left = 4 * (at // 8), 4 * (at % 8)
                patches[n, at] = image[:, top : top + 4, left : left + 4].flatten()  # guilty
        return self.layers(patches)


def make(cured):
    torch.set_num_threads(1)
    model, x = Patches(cured), torch.randn(16, 3, 32, 32)
    optimizer = torch.optim.Adam(model.parameters())

    def train(steps):
        for _ in range(steps):
            loss = model(x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
