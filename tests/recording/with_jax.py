"""JAX."""

import invariants
import jax
import pytest
from page_support import COMMENT, TOKEN, check_recording
from recording.checks import Framework
from recording.snippets import check_cure

import nbprofile

MATRIX = jax.numpy.ones((37, 37))


@jax.jit
def square(matrix):
    return matrix @ matrix


class TestJax(Framework):
    name, op = "jax", "PjitFunction(square)"
    always_has_stacks = not hasattr(jax.profiler, "ProfileOptions")

    def work(self):
        square(MATRIX).block_until_ready()

    def start(self, folder):
        jax.profiler.start_trace(str(folder))

    def stop(self, folder):
        jax.profiler.stop_trace()


def test_work_that_is_still_in_flight_is_recorded():
    matrix = square(jax.numpy.zeros((600, 600))).block_until_ready()
    with nbprofile.record() as recording:
        for _ in range(6):
            matrix = square(matrix)
    assert recording.run.events["name"].str.endswith("(wait for completion)").sum() == 6


def test_a_window_holds_just_its_own_calls():
    with nbprofile.record(skip=2, steps=3) as recording:
        for _ in nbprofile.batches(range(7)):
            square(MATRIX)
    calls = TestJax().ops(recording.run)
    assert recording.run.steps["step"].tolist() == [2, 3, 4]
    assert (~calls["parent"].isin(calls.index)).sum() == 3


def test_work_whose_result_the_loop_drops_is_recorded():
    matrix = square(jax.numpy.zeros((900, 900))).block_until_ready()
    with nbprofile.record(skip=2, steps=5) as recording:
        for _ in nbprofile.batches(range(9)):
            square(matrix)
    run = recording.run
    assert (run.steps["step"].tolist(), run.notices.empty) == ([2, 3, 4, 5, 6], True)
    # Each step ends with a run of its own, and the skipped steps' runs come before them.
    ends = run.events[run.events["name"].str.endswith("(wait for completion)")]
    ends_us, steps = (ends["start_us"] + ends["duration_us"]).sort_values()[-5:], run.steps
    assert (steps["start_us"] + steps["duration_us"] >= ends_us.to_numpy() - 1).all()


def test_a_slower_program_is_a_regression_though_the_loop_does_not_block():
    def recorded(layers):
        step = jax.jit(lambda m: jax.lax.fori_loop(0, layers, lambda _, m: m @ m, m))
        matrix = jax.numpy.zeros((500, 500))
        with nbprofile.record(skip=2, steps=8) as recording:
            for _ in nbprofile.batches(range(10)):
                matrix = step(matrix)
        return recording.run

    assert nbprofile.compare(recorded(1), recorded(24)).regressed


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_steps_of_a_loop_that_does_not_block_last_until_their_work_is_done(by_hand):
    layers = jax.jit(lambda matrix: jax.numpy.tanh(matrix @ matrix) @ matrix)
    matrix = layers(jax.numpy.zeros((1000, 1000))).block_until_ready()
    with nbprofile.record() as recording, nbprofile.span("wall clock"):
        for _ in range(8) if by_hand else nbprofile.batches(range(8)):
            matrix = layers(matrix)
            if by_hand:
                recording.step()
        matrix.block_until_ready()
    invariants.check(run := recording.run)
    events, steps = run.events, run.steps
    marks = events[events["category"] == "loop_step"]
    (wall_us,) = events["duration_us"][events["name"] == "wall clock"]
    assert steps["step"].tolist() == list(range(8))
    assert steps["duration_us"].sum() == pytest.approx(wall_us, rel=0.1)
    # Each step holds one run of the program, and the loop did not wait for them.
    ops = events.join(run.args(keys="hlo_op")).dropna(subset="hlo_op")
    held = ops.groupby(steps["start_us"].searchsorted(ops["start_us"], "right")).size()
    assert held.tolist() == [len(ops) // 8] * 8
    assert marks["start_us"].max() < steps["start_us"].iloc[-1]


def test_a_page_gives_away_no_folder_comment_or_literal(tmp_path, monkeypatch):
    prepare = f"""
import jax
@jax.jit
def model(x):
    return jax.numpy.tanh(x @ x) * len("{TOKEN}")  # {COMMENT}
ones = jax.numpy.ones((64, 64))
kept = jax.jit(lambda not_timed: not_timed @ not_timed)
kept(ones)
def step():
    model(ones).block_until_ready()
"""
    run, text = check_recording(prepare, tmp_path, monkeypatch)
    assert "jax.numpy.tanh(x @ x) * len(" in text
    assert "jit__lambda" in " ".join(run.hlo)
    assert "not_timed @" not in text


UPDATING = """
import jax, jax.numpy as jnp
x, weights = jnp.ones((300, 300)), [jnp.ones(4)] * 100
def train_step(weights):
    return x @ x, [0.9 * each + 1 for each in weights]
def step(x):
    return x @ x
SNIPPET
"""


@pytest.mark.parametrize(
    ("kind", "slow", "cured", "start"),
    [
        ("launch", "train_step(weights)", "train_step(weights)", "train_step = jax.jit("),
        ("compilation", "jax.jit(lambda x: step(x))(x)", "step(x)", "step = jax.jit("),
    ],
)
def test_the_snippet_of_a_finding_cures_it(kind, slow, cured, start, tmp_path):
    bodies = (f"jax.block_until_ready({each})" for each in (slow, cured))
    check_cure(tmp_path, "jax", kind, UPDATING, *bodies, start)
