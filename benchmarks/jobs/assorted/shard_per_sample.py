import tempfile

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

FRAMEWORK = "torch"
CAUSE = "Each sample decompresses its whole shard."


class Shards:
    def __init__(self, cured):
        self.folder = tempfile.TemporaryDirectory()
        self.path = f"{self.folder.name}/shard.npz"
        np.savez_compressed(self.path, rows=np.random.rand(64, 256).astype("float32"))
        self.rows = np.load(self.path)["rows"] if cured else None

    def __len__(self):
        return 4096

    def __getitem__(self, i):
        rows = np.load(self.path)["rows"] if self.rows is None else self.rows  # guilty
        return rows[i % 64], i % 10


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(
        nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(Shards(cured), batch_size=64, shuffle=True)

    def train(steps):
        for _, (x, y) in zip(range(steps), loader, strict=False):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
