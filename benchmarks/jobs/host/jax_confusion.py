import jax
import jax.numpy as jnp
import numpy as np
from sklearn.metrics import classification_report

FRAMEWORK = "jax"
CAUSE = "scikit-learn writes a classification report after every step."


@jax.jit
def update(weights, x, y):
    def loss(w):
        logits = jax.nn.relu(x @ w[0]) @ w[1]
        return -jax.nn.log_softmax(logits)[jnp.arange(len(y)), y].mean(), logits.argmax(1)

    gradients, guesses = jax.grad(loss, has_aux=True)(weights)
    return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients), guesses


def make(cured):
    rng = np.random.default_rng(0)
    x, y = jnp.asarray(rng.normal(size=(512, 256))), rng.integers(0, 10, 512)
    weights = [jnp.asarray(0.05 * rng.normal(size=shape)) for shape in ((256, 768), (768, 10))]

    def train(steps):
        nonlocal weights
        for _ in range(steps):
            weights, guesses = update(weights, x, y)
            guesses = np.asarray(guesses)
            if not cured:
                classification_report(y, guesses, zero_division=0)  # guilty

    return train
