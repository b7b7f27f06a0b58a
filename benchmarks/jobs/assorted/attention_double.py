import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "A transformer was cast to float64."


def make(cured):
    torch.set_num_threads(1)
    dtype = torch.float32 if cured else torch.float64  # guilty
    layer = nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True)
    model = nn.TransformerEncoder(layer, 2).to(dtype)  # guilty
    optimizer, x = torch.optim.AdamW(model.parameters()), torch.randn(16, 48, 128, dtype=dtype)

    def train(steps):
        for _ in range(steps):
            loss = model(x).square().mean()  # guilty
            optimizer.zero_grad()
            loss.backward()  # guilty
            optimizer.step()

    return train
