"""A Flax loop that a generator feeds."""

import sys
import time

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from recording.snippets import check_cure

import nbprofile

MODEL, OPTIMIZER = nn.Sequential([nn.Dense(512), nn.relu, nn.Dense(512)]), optax.sgd(0.01)
ROWS = np.ones((256, 512), np.float32)


@jax.jit
def train_step(params, state, rows):
    loss, gradients = jax.value_and_grad(lambda p: MODEL.apply(p, rows).mean())(params)
    updates, state = OPTIMIZER.update(gradients, state)
    return optax.apply_updates(params, updates), state, loss


def decode(seconds):
    if seconds:
        time.sleep(seconds)
    return ROWS


def recorded(seconds, reads_loss=True):
    params = MODEL.init(jax.random.key(0), ROWS)
    state = OPTIMIZER.init(params)
    with nbprofile.record(skip=5, steps=6, stacks=True) as recording:
        for rows in nbprofile.batches(decode(seconds) for _ in range(14)):
            params, state, loss = train_step(params, state, rows)
            if reads_loss:
                float(loss)
    assert recording.run.steps["step"].tolist() == [5, 6, 7, 8, 9, 10]
    assert recording.run.args(keys="run_id")["run_id"].nunique() == 6
    return recording.run


@pytest.mark.parametrize("reads_loss", [True, False])
def test_a_slow_generator_is_named(reads_loss):
    run = recorded(0.15, reads_loss)
    assert run.input.input_bound
    assert run.findings["source"][0].endswith("in decode")
    assert set(run.functions.query("is_user_code")["file"]) == {"with_flax.py"}


def test_a_quick_one_is_not_blamed():
    assert recorded(0).input.input_bound is False


def test_nor_is_one_that_the_computing_hides():
    square, matrix = jax.jit(lambda m: m @ m), jax.numpy.zeros((1500, 1500))
    with nbprofile.record(skip=1, steps=4) as recording:
        for _ in nbprofile.batches(decode(0.01) for _ in range(5)):
            matrix = square(matrix)
    assert recording.run.input.wait_share > 0.5
    assert recording.run.input.input_bound is False


def test_the_steps_of_keras_on_jax_last_until_their_work_is_done(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    # Keras would take seconds to import it.
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    keras = pytest.importorskip("keras")
    model = keras.Sequential([keras.Input((1024,)), *(keras.layers.Dense(1024) for _ in range(3))])
    model.compile("sgd", "mse")
    rows = np.zeros((12 * 512, 1024), np.float32)
    with nbprofile.record(framework="keras", skip=4, steps=6) as recording:
        model.fit(rows, rows, 512, verbose=0, shuffle=False)
    run = recording.run
    steps, ops = run.steps, run.events.join(run.args(keys="hlo_op")).dropna(subset="hlo_op")
    assert steps["step"].tolist() == [4, 5, 6, 7, 8, 9]
    held = ops.groupby(steps["start_us"].searchsorted(ops["start_us"], "right")).size()
    assert held.tolist() == [len(ops) // 6] * 6
    assert ops["start_us"].max() < steps["start_us"].iloc[-1] + steps["duration_us"].iloc[-1]


SAVING = """
import jax, jax.numpy as jnp, orbax.checkpoint, pickle
step, x, state = jax.jit(lambda x: x @ x), jnp.ones((400, 400)), {"w": jnp.zeros(20_000_000)}
saver, path = orbax.checkpoint.StandardCheckpointer(), __file__ + ".saved"
"""


def test_the_snippet_for_saving_cures_it(tmp_path):
    body = "step(x).block_until_ready()\nif i == 4:\n    {}".format
    slow = body("with open(path, 'wb') as file:\n        pickle.dump(state, file)")
    check_cure(tmp_path, "jax", "host", SAVING, slow, body("SNIPPET"), "saver.save(")
