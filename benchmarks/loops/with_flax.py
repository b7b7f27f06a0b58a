# mypy: allow-subclassing-any, allow-untyped-decorators
"""A multilayer perceptron, its data and its step, in Flax."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any

import jax
import numpy as np
import optax
from flax import linen
from flax.training.train_state import TrainState
from planted import STEPS, Loop

BATCH, CLASSES, WIDTH = 128, 10, 1024


class Perceptron(linen.Module):
    @linen.compact
    def __call__(self, x: Any) -> Any:
        for _ in range(3):
            x = linen.relu(linen.Dense(WIDTH)(x))
        return linen.Dense(CLASSES)(x)


def new_state() -> Any:
    model = Perceptron()
    params = model.init(jax.random.key(0), np.zeros((1, WIDTH), np.float32))
    return TrainState.create(apply_fn=model.apply, params=params, tx=optax.sgd(1e-3))


def batches() -> list[dict[str, Any]]:
    chance = np.random.default_rng(0)
    return [
        {"x": chance.random((BATCH, WIDTH), np.float32), "y": chance.integers(CLASSES, size=BATCH)}
        for _ in range(STEPS)
    ]


def loss_of(params: Any, state: Any, batch: dict[str, Any]) -> Any:
    logits = state.apply_fn(params, batch["x"])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch["y"]).mean()


@jax.jit(donate_argnums=0)
def train_step(state: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
    loss, gradients = jax.value_and_grad(loss_of)(state.params, state, batch)
    return state.apply_gradients(grads=gradients), loss


def loop(epoch: Callable[[], Iterable[dict[str, Any]]]) -> Loop:
    """Reads each step's loss, as most loops do, and marks no steps."""
    state = new_state()

    def train() -> float:
        nonlocal state
        began, losses = perf_counter(), []
        for batch in epoch():
            state, loss = train_step(state, batch)
            losses.append(float(loss))
        return perf_counter() - began

    return train
