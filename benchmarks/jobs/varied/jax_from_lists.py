import jax
import jax.numpy as jnp
import numpy as np

FRAMEWORK = "jax"
CAUSE = "jnp.array is given nested lists of floats in every step."


def loss_of(weights, x):
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - x) ** 2)


@jax.jit
def step(weights, x):
    loss, gradients = jax.value_and_grad(loss_of)(weights, x)
    return jax.tree.map(lambda w, g: w - 0.01 * g, weights, gradients), loss


def make(cured):
    rng = np.random.default_rng(0)
    start = [jnp.asarray(rng.normal(size=e) / 20, "float32") for e in ((256, 768), (768, 256))]
    data = rng.normal(size=(256, 256)).astype("float32")
    rows = data.tolist()

    def train(steps):
        weights = start
        for _ in range(steps):
            x = jnp.array(data if cured else rows)  # guilty
            weights, loss = step(weights, x)
            float(loss)

    return train
