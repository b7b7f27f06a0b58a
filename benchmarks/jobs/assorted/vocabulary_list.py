import random

import torch
from torch import nn
from torch.utils.data import DataLoader

FRAMEWORK = "torch"
CAUSE = "Each word is looked up in a list."


def make(cured):
    torch.set_num_threads(1)
    words = [f"w{n}" for n in range(3000)]
    number = {word: n for n, word in enumerate(words)}
    texts = [random.choices(words, k=24) for _ in range(2000)]

    def collate(batch):
        find = number.get if cured else words.index
        return torch.tensor([[find(word) for word in text] for text in batch])  # guilty

    loader = DataLoader(texts, batch_size=32, collate_fn=collate)
    model = nn.Sequential(nn.Embedding(3000, 64), nn.Linear(64, 512), nn.GELU(), nn.Linear(512, 64))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def train(steps):
        for _, ids in zip(range(steps), loader, strict=False):
            loss = model(ids).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
