"""A NumPy job whose matrix library is told of more cores than it has."""

import os

import numpy as np
import threadpoolctl

FRAMEWORK = "none"
CAUSE = "Each small product is split among threads that have to queue for the cores."


def make(cured: bool):
    threadpoolctl.threadpool_limits(1 if cured else 4 * len(os.sched_getaffinity(0)))  # guilty
    rng = np.random.default_rng(0)
    x, weights = rng.random((256, 256)), rng.random((256, 256)) / 256

    def train(n):
        for _ in range(n):
            hidden = x
            for _ in range(3):
                hidden = hidden @ weights  # guilty

    return train
