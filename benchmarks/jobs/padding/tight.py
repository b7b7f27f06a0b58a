"""Batches that are padded to their longest row, under a causal mask as well."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    embed, layer = (
        nn.Embedding(300, 128, 0),
        nn.TransformerEncoderLayer(128, 4, 512, 0, batch_first=True),
    )
    optimizer = torch.optim.SGD([*embed.parameters(), *layer.parameters()], 0.01)
    rows = [torch.randint(1, 300, (length,)) for length in range(16, 65, 3)]
    ids, causal = (
        nn.utils.rnn.pad_sequence(rows, True),
        torch.ones(64, 64, dtype=torch.bool).triu(1),
    )

    def train(n):
        for _ in range(n):
            loss = layer(embed(ids), causal, ids == 0).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
