import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "A large EmbeddingBag has dense gradients, so Adagrad goes over all of its rows."


def make(cured):
    torch.set_num_threads(1)
    words, head = nn.EmbeddingBag(80_000, 48, sparse=cured), nn.Linear(48, 512)  # guilty
    optimizer = torch.optim.Adagrad([words.weight, *head.parameters()])  # guilty
    ids, labels = torch.randint(80_000, (128, 8)), torch.randint(512, (128,))

    def train(n):
        for _ in range(n):
            loss = nn.functional.cross_entropy(head(words(ids)), labels)
            optimizer.zero_grad()
            loss.backward()  # guilty
            optimizer.step()  # guilty

    return train
