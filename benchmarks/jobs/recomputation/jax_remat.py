import jax
import jax.numpy as jnp

FRAMEWORK = "jax"
CAUSE = "Each block of a small model is under jax.checkpoint."


def make(cured):
    key = jax.random.key(0)
    layers, x = (
        list(jax.random.normal(key, (4, 2, 256, 256)) / 16),
        jax.random.normal(key, (512, 256)),
    )

    def block(pair, x):
        return jnp.tanh(jnp.tanh(x @ pair[0]) @ pair[1])  # guilty

    def predict(layers, x):
        for pair in layers:
            x = (block if cured else jax.checkpoint(block))(pair, x)  # guilty
        return x

    @jax.jit
    def update(layers):
        slopes = jax.grad(lambda each: jnp.mean(predict(each, x) ** 2))(layers)  # guilty
        return [weight - 0.01 * slope for weight, slope in zip(layers, slopes, strict=True)]

    def train(n):
        for _ in range(n):
            layers[:] = update(layers)  # guilty
        jax.block_until_ready(layers)

    return train
