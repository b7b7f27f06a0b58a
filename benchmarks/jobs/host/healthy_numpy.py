import numpy as np

FRAMEWORK = "none"
CAUSE = None


def make(cured):
    """All of its time is on a few lines, which are the model."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(512, 768)), rng.normal(size=(512, 256))
    weights = np.zeros((768, 256))

    def train(steps):
        nonlocal weights
        for _ in range(steps):
            error = x @ weights - y
            weights = weights - 1e-4 * (x.T @ error)

    return train
