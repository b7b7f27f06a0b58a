import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    down = nn.Sequential(
        nn.Conv2d(3, 32, 4, 2, 1), nn.ReLU(), nn.Conv2d(32, 64, 4, 2, 1), nn.ReLU()
    )
    model = nn.Sequential(
        down, nn.ConvTranspose2d(64, 32, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(32, 3, 4, 2, 1)
    )
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(TensorDataset(torch.rand(1024, 3, 32, 32)), batch_size=32, shuffle=True)

    def train(steps):
        for _, (images,) in zip(range(steps), loader, strict=False):
            loss = nn.functional.mse_loss(model(images + 0.1 * torch.randn_like(images)), images)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            loss.item()

    return train
