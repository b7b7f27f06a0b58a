import itertools

import jax
import jax.numpy as jnp
import numpy as np

FRAMEWORK = "jax"
CAUSE = "Each batch has a new length, so each is compiled."


def make(cured):
    weights, lengths = jnp.ones((128, 128)), itertools.count(200)

    @jax.jit
    def update(weights, x):  # guilty
        return weights - 0.01 * jax.grad(lambda w: jnp.tanh(x @ w @ w).mean())(weights)  # guilty

    def train(steps):
        own = weights
        for _ in range(steps):
            batch = np.ones((8, 256 if cured else next(lengths), 128), "float32")  # guilty
            own = update(own, batch)  # guilty
        own.block_until_ready()

    return train
