import functools
import io

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader

FRAMEWORK = "torch"
CAUSE = "The same few photographs are decoded and shrunk again in every epoch."


def thumbnail(encoded):
    return np.array(Image.open(io.BytesIO(encoded)).resize((16, 16)), np.float32)  # guilty


class Photographs:
    def __init__(self, read):
        self.read, self.files = read, []
        for pixels in np.random.default_rng(0).integers(0, 255, (32, 256, 256, 3), np.uint8):
            Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
            self.files.append(file.getvalue())

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return self.read(self.files[index])  # guilty


def make(cured):
    torch.set_num_threads(1)
    loader = DataLoader(Photographs(functools.cache(thumbnail) if cured else thumbnail), 16)
    model = nn.Sequential(nn.Flatten(), nn.Linear(768, 2048), nn.ReLU(), nn.Linear(2048, 768))
    optimizer = torch.optim.SGD(model.parameters(), 1e-9)

    def train(steps):
        for _ in range(-(-steps // len(loader))):
            for images in loader:
                loss = (model(images) - images.flatten(1)).abs().mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    return train
