import json
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

FRAMEWORK = "torch"
CAUSE = "Each sample reads the whole file to take one line."


class Records:
    def __init__(self, cured):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "records.jsonl")
        self.path.write_text("\n".join(json.dumps([n % 10] * 256) for n in range(1500)))
        self.rows = torch.ones(1500, 256) if cured else None

    def __len__(self):
        return 1500

    def __getitem__(self, at):
        if self.rows is not None:
            return self.rows[at]
        line = self.path.read_text().splitlines()[at]  # guilty
        return torch.tensor(json.loads(line), dtype=torch.float32)


def make(cured):
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 10))
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(Records(cured), 32, shuffle=True)

    def train(steps):
        for _, x in zip(range(steps), loader, strict=False):
            loss = model(x.repeat(12, 1)).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
