from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

FRAMEWORK = "jax"
CAUSE = "Texts of at most 32 tokens reach a jitted step padded to 128."


def predict(layers, x):
    for weight in layers[:-1]:
        x = jax.nn.gelu(x @ weight)  # guilty
    return x @ layers[-1]  # guilty


def start(*sizes):
    return [jax.random.normal(jax.random.key(0), pair) / pair[0] ** 0.5 for pair in pairwise(sizes)]


def make(cured):
    layers, table = start(128, 384, 384, 8), jax.random.normal(jax.random.key(0), (400, 128))
    width = 32 if cured else 128  # guilty
    ids = np.random.randint(1, 400, (24, width)) * (np.arange(width) < np.arange(9, 33)[:, None])

    @jax.jit
    def update(layers, ids):
        def loss(each):
            return jnp.sum(predict(each, table[ids]) ** 2 * (ids > 0)[..., None])  # guilty

        slopes = jax.grad(loss)(layers)  # guilty
        return [w - 1e-6 * slope for w, slope in zip(layers, slopes, strict=True)]

    def train(n):
        for _ in range(n):
            layers[:] = update(layers, ids)  # guilty
        jax.block_until_ready(layers)

    return train
