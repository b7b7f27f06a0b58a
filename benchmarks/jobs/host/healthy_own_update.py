import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = None


def make(cured):
    """It has a frozen teacher and no optimizer, so much that it runs has no backward pass."""
    torch.set_num_threads(1)
    student, teacher = (
        nn.Sequential(nn.Linear(768, 1024), nn.GELU(), nn.Linear(1024, 256)) for _ in range(2)
    )
    x = torch.randn(128, 768)

    def train(steps):
        for _ in range(steps):
            with torch.no_grad():
                goal = teacher(x)
            student.zero_grad()
            nn.functional.mse_loss(student(x), goal).backward()
            nn.utils.clip_grad_norm_(student.parameters(), 1.0)
            with torch.no_grad():
                for weights in student.parameters():
                    weights.sub_(weights.grad, alpha=0.01)

    return train
