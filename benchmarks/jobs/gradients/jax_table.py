from functools import partial

import jax
import jax.numpy as jnp

FRAMEWORK = "jax"
CAUSE = "The gradient of a large table is dense, and all of its rows are updated."


def make(cured):
    state, ids = [jnp.ones((300_000, 32)), jnp.ones((32, 2048))], jnp.arange(512) * 97

    def loss(rows, head):
        return jnp.mean(jnp.tanh(rows @ head))

    @partial(jax.jit, donate_argnums=0)
    def update(table, head):
        if cured:
            rows, slope = jax.grad(loss, (0, 1))(table[ids], head)
            return table.at[ids].add(-0.01 * rows), head - 0.01 * slope
        rows, slope = jax.grad(lambda t, h: loss(t[ids], h), (0, 1))(table, head)  # guilty
        return table - 0.01 * rows, head - 0.01 * slope  # guilty

    def train(n):
        for _ in range(n):
            state[:] = update(*state)  # guilty
        jax.block_until_ready(state)

    return train
