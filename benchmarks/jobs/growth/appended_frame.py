"""A job with no framework gathers its results in one data frame."""

import numpy as np
import pandas as pd

FRAMEWORK = "none"
CAUSE = "Each batch is appended by copying the frame of all the batches before it."


def make(cured: bool):
    rng = np.random.default_rng(0)
    features, weights = rng.random((40_000, 64)), rng.random((64, 16))
    results, parts = pd.DataFrame(np.zeros((1, 16))), []

    def train(n):
        nonlocal results
        for _ in range(n):
            scores = pd.DataFrame(np.tanh(features @ weights))
            if cured:
                parts.append(scores)
            else:
                results = pd.concat([results, scores], ignore_index=True)  # guilty

    return train
