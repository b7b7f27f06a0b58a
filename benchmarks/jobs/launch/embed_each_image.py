import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "Each small image goes through the encoder by itself."


def make(cured):
    torch.set_num_threads(1)
    encoder = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(144, 32)),
    ).eval()
    images = torch.randn(128, 1, 16, 16)

    @torch.inference_mode()
    def train(steps):
        for _ in range(steps):
            if cured:
                encoder(images)
            else:
                torch.cat([encoder(image[None]) for image in images])  # guilty

    return train
