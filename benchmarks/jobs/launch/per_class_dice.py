import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The Dice loss goes through the samples and the classes one by one."


def dice_by_loop(scores, truth):
    terms = []
    for sample in range(scores.shape[0]):  # guilty
        for label in range(scores.shape[1]):  # guilty
            p, t = scores[sample, label], truth[sample, label]  # guilty
            terms.append(1 - 2 * (p * t).sum() / (p.sum() + t.sum() + 1))  # guilty
    return torch.stack(terms).mean()


def dice(scores, truth):
    return (1 - 2 * (scores * truth).sum((2, 3)) / ((scores + truth).sum((2, 3)) + 1)).mean()


def make(cured):
    torch.set_num_threads(1)
    net = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 8, 3, padding=1))
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    images, truth = torch.randn(16, 3, 16, 16), (torch.rand(16, 8, 16, 16) > 0.8).float()
    criterion = dice if cured else dice_by_loop

    def train(steps):
        for _ in range(steps):
            loss = criterion(net(images).softmax(1), truth)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return train
