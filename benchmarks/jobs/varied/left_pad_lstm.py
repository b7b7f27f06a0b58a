import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "Sentences of at most 20 words are padded to 100 for an LSTM."


def make(cured):
    torch.set_num_threads(1)
    table, lstm = nn.Embedding(600, 64, padding_idx=0), nn.LSTM(64, 128, batch_first=True)
    optimizer = torch.optim.Adam([*table.parameters(), *lstm.parameters()])
    ids = torch.zeros(32, 20 if cured else 100, dtype=torch.long)  # guilty
    for row in ids:
        length = int(torch.randint(8, 21, ()))
        row[-length:] = torch.randint(1, 600, (length,))

    def train(steps):
        for _ in range(steps):
            loss = lstm(table(ids))[0][:, -1].square().mean()  # guilty
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
