"""A job with no framework parses records, and keeps the last few shards of them."""

import collections
import gc
import pickle

import numpy as np

FRAMEWORK = "none"
CAUSE = "Each shard is many small containers that stay alive, which sets off full collections."


def make(cured: bool):
    gc.enable()
    shard = pickle.dumps([[[row], [row + 1]] for row in range(25_000)])
    recent = collections.deque(maxlen=6)
    weights = np.random.default_rng(0).random((400, 400))
    if cured:
        gc.disable()

    def train(n):
        for _ in range(n):
            recent.append(pickle.loads(shard))  # guilty
            np.tanh(weights @ weights)

    return train
