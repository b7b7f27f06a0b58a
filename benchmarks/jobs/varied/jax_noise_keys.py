import jax
import jax.numpy as jnp
import numpy as np

FRAMEWORK = "jax"
CAUSE = "Each sample gets its noise from a key of its own, outside jit."


def loss_of(weights, x):
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - x) ** 2)


@jax.jit
def step(weights, x):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x)
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradients), loss


def make(cured):
    rng = np.random.default_rng(0)
    start = [jnp.asarray(rng.normal(size=e) / 20, "float32") for e in ((256, 768), (768, 256))]
    data = jnp.asarray(rng.normal(size=(48, 256)), "float32")

    def noisy(key, row):
        return row + jax.random.normal(key, row.shape)  # guilty

    together = jax.jit(jax.vmap(noisy))

    def train(steps):
        weights = start
        for number in range(steps):
            keys = jax.random.split(jax.random.key(number), 48)
            x = together(keys, data) if cured else jnp.stack([*map(noisy, keys, data)])  # guilty
            weights, loss = step(weights, jnp.tile(x, (12, 1)))
            float(loss)

    return train
