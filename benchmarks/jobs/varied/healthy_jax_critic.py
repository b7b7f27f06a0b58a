import jax
import jax.numpy as jnp
import numpy as np

FRAMEWORK = "jax"
CAUSE = None


def loss_of(weights, x):
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - x) ** 2)


@jax.jit
def step(weights, x):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x)
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradients), loss


def make(cured):
    rng = np.random.default_rng(0)
    start = [jnp.asarray(rng.normal(size=e) / 20, "float32") for e in ((256, 768), (768, 256))]
    x = jnp.asarray(rng.normal(size=(768, 256)), "float32")
    imagine = jax.jit(lambda weights, x: jnp.tanh(x @ weights[0]) @ weights[1])

    def train(steps):
        weights = start
        for _ in range(steps):
            weights, loss = step(weights, imagine(start, x))
            float(loss)

    return train
