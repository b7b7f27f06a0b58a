from itertools import pairwise

import jax
import jax.numpy as jnp

FRAMEWORK = "jax"
CAUSE = "jax_enable_x64 is on, so a plain network computes in float64."


def predict(layers, x):
    for weight in layers[:-1]:
        x = jax.nn.gelu(x @ weight)  # guilty
    return x @ layers[-1]  # guilty


def start(*sizes):
    return [jax.random.normal(jax.random.key(0), pair) / pair[0] ** 0.5 for pair in pairwise(sizes)]


def make(cured):
    jax.config.update("jax_enable_x64", not cured)  # guilty
    layers, x = start(256, 768, 768, 8), jnp.ones((512, 256))

    @jax.jit
    def update(layers):
        slopes = jax.grad(lambda each: jnp.mean(predict(each, x) ** 2))(layers)  # guilty
        return [weight - 0.01 * slope for weight, slope in zip(layers, slopes, strict=True)]

    def train(n):
        for _ in range(n):
            layers[:] = update(layers)  # guilty
        jax.block_until_ready(layers)

    return train
