import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "Texts of at most 40 tokens are padded to 256 for a convolutional model."


def make(cured):
    torch.set_num_threads(1)
    embed, head = nn.Embedding(500, 64, padding_idx=0), nn.Linear(128, 2)
    convs = nn.Sequential(nn.Conv1d(64, 128, 3), nn.ReLU(), nn.Conv1d(128, 128, 3), nn.ReLU())
    optimizer = torch.optim.Adam(nn.ModuleList([embed, convs, head]).parameters())
    texts = [torch.randint(1, 500, (int(n),)) for n in torch.randint(20, 41, (32,))]
    ids = nn.utils.rnn.pad_sequence(texts, batch_first=True)
    ids = ids if cured else nn.functional.pad(ids, (0, 256 - ids.shape[1]))  # guilty

    def train(steps):
        for _ in range(steps):
            loss = head(convs(embed(ids).transpose(1, 2)).amax(2)).square().mean()  # guilty
            optimizer.zero_grad()
            loss.backward()  # guilty
            optimizer.step()

    return train
