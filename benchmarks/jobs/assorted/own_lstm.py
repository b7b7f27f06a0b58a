import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "An LSTM is written as a loop of cells over the time steps."


def make(cured):
    torch.set_num_threads(1)
    cell, whole, head = nn.LSTMCell(16, 32), nn.LSTM(16, 32), nn.Linear(32, 2)
    optimizer = torch.optim.SGD(
        [*(whole if cured else cell).parameters(), *head.parameters()], 0.01
    )
    x, y = torch.randn(80, 16, 16), torch.randint(2, (16,))

    def encode():
        if cured:
            return whole(x)[0][-1]
        state = None
        for frame in x:  # guilty
            state = cell(frame, state)  # guilty
        return state[0]

    def train(steps):
        for _ in range(steps):
            loss = nn.functional.cross_entropy(head(encode()), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
