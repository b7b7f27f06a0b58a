import functools

import jax
import jax.numpy as jnp

FRAMEWORK = "jax"
CAUSE = "The learning rate is a static argument, and it changes in every step."


def make(cured):
    x = jax.random.normal(jax.random.key(0), (512, 512))
    weights, rate = 0.01 * x, 1e-3

    @functools.partial(jax.jit, static_argnums=() if cured else 1)  # guilty
    def update(weights, rate):
        return weights - rate * jax.grad(lambda w: jnp.tanh(x @ w).var())(weights)

    def train(steps):
        nonlocal weights, rate
        for _ in range(steps):
            rate *= 0.99
            weights = update(weights, rate)  # guilty
        weights.block_until_ready()

    return train
