import jax
import jax.numpy as jnp

FRAMEWORK = "jax"
CAUSE = "Discounted returns are summed one time step at a time, outside jit."


def returns_of(rewards):
    total, found = jnp.zeros(rewards.shape[1]), []
    for reward in list(rewards)[::-1]:  # guilty
        total = reward + 0.99 * total  # guilty
        found.append(total)
    return jnp.stack(found[::-1])


@jax.jit
def learn(weights, states, returns):
    def error(w):
        return ((jnp.tanh(states @ w[0]) @ w[1] - returns.reshape(-1)) ** 2).mean()

    return jax.tree.map(lambda w, g: w - 1e-3 * g, weights, jax.grad(error)(weights))


def make(cured):
    key = jax.random.key(0)
    rewards, states = jax.random.normal(key, (200, 8)), jax.random.normal(key, (1600, 64))
    weights = 0.1 * jax.random.normal(key, (64, 128)), jnp.zeros(128)
    discounted = jax.jit(returns_of) if cured else returns_of

    def train(steps):
        nonlocal weights
        for _ in range(steps):
            weights = learn(weights, states, discounted(rewards))  # guilty
        jax.block_until_ready(weights)

    return train
