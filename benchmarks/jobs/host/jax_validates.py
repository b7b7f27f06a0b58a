import jax
import jax.numpy as jnp

FRAMEWORK = "jax"
CAUSE = "The whole validation set is scored after every step."


def error(weights, x):
    return ((jnp.tanh(x @ weights[0]) @ weights[1] - x) ** 2).mean()


@jax.jit
def update(weights, x):
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, jax.grad(error)(weights, x))


@jax.jit
def validate(weights, x):
    return error(weights, x)


def make(cured):
    key = jax.random.key(0)
    x, held_out = jax.random.normal(key, (384, 256)), jax.random.normal(key, (3072, 256))
    weights = [0.05 * jax.random.normal(key, shape) for shape in ((256, 768), (768, 256))]

    def train(steps):
        nonlocal weights
        errors = []
        for _ in range(steps):
            weights = update(weights, x)
            if not cured:
                errors.append(float(validate(weights, held_out)))  # guilty
        jax.block_until_ready(weights)

    return train
