"""A GAN as the textbooks have it, with two optimizers."""

import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    torch.set_num_threads(1)
    maker = nn.Sequential(
        nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256)
    )
    critic = nn.Sequential(
        nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 1)
    )
    for_maker, for_critic = (torch.optim.SGD(each.parameters(), 0.001) for each in (maker, critic))
    real, softplus = torch.randn(128, 256), nn.functional.softplus

    def train(n):
        for _ in range(n):
            fake = maker(torch.randn(128, 64))
            for_critic.zero_grad()
            shown = fake.detach()
            loss = softplus(-critic(real)).mean() + softplus(critic(shown)).mean()
            loss.backward()
            for_critic.step()
            for_maker.zero_grad()
            softplus(-critic(fake)).mean().backward()
            for_maker.step()

    return train
