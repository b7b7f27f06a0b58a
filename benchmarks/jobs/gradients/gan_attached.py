import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The critic's loss goes back through the generator, whose gradients are then cleared."


def make(cured):
    torch.set_num_threads(1)
    maker = nn.Sequential(
        nn.Linear(64, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 256)
    )
    critic = nn.Sequential(
        nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 1)
    )
    for_maker, for_critic = (torch.optim.SGD(each.parameters(), 0.001) for each in (maker, critic))
    real, softplus = torch.randn(128, 256), nn.functional.softplus

    def train(n):
        for _ in range(n):
            fake = maker(torch.randn(128, 64))
            for_critic.zero_grad()
            shown = fake.detach() if cured else fake  # guilty
            loss = softplus(-critic(real)).mean() + softplus(critic(shown)).mean()  # guilty
            loss.backward(retain_graph=not cured)  # guilty
            for_critic.step()
            for_maker.zero_grad()
            softplus(-critic(fake)).mean().backward()
            for_maker.step()

    return train
