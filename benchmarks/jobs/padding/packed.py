"""Widely padded batches that are packed before the recurrent layer sees them."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    embed, model = nn.Embedding(300, 32, 0), nn.GRU(32, 384)
    optimizer = torch.optim.SGD([*embed.parameters(), *model.parameters()], 0.01)
    lengths = torch.randint(4, 9, (128,)).sort(descending=True).values
    ids = torch.randint(1, 300, (128, 64)) * (torch.arange(64) < lengths[:, None])

    def train(n):
        for _ in range(n):
            loss = (
                model(nn.utils.rnn.pack_padded_sequence(embed(ids), lengths, True))[1]
                .square()
                .mean()
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
