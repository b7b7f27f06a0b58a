import jax
import jax.numpy as jnp
import numpy as np

FRAMEWORK = "jax"
CAUSE = "Gradients of single examples are taken in a loop, without vmap."


def make(cured):
    weights, rows = jnp.ones((64, 64)), np.random.rand(128, 64).astype("float32")
    gradient = jax.jit(jax.grad(lambda w, x: jnp.tanh(x @ w).sum()))
    together = jax.jit(lambda w, xs: jax.vmap(gradient, (None, 0))(w, xs).clip(-1, 1).sum(0))

    def train(steps):
        own = weights
        for _ in range(steps):
            if cured:
                total = together(own, rows)
            else:
                total = sum(gradient(own, row).clip(-1, 1) for row in rows)  # guilty
            own = own - 0.001 * total
        own.block_until_ready()

    return train
