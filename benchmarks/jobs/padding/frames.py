import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "A recurrent model reads clips of at most 30 frames, filled with zeros to 120."


def make(cured):
    torch.set_num_threads(1)
    model, width = nn.LSTM(40, 256, batch_first=True), 30 if cured else 120  # guilty
    clips = (
        torch.randn(32, width, 40)
        * (torch.arange(width) < torch.randint(18, 31, (32, 1)))[..., None]
    )

    def train(n):
        with torch.no_grad():
            for _ in range(n):
                model(clips)  # guilty

    return train
