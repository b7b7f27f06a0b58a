"""JAX."""

import linecache
import sys

import invariants
import jax
import pytest
from IPython.core.interactiveshell import InteractiveShell
from page_support import COMMENT, TOKEN, check_recording
from recording.checks import Framework
from recording.snippets import check_cure, check_kind_goes, findings
from traitlets.config import Config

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


def test_a_compiled_ops_cell_is_named_in_another_kernel(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    for cell in (
        "import jax, nbprofile\nx = jax.numpy.ones((300, 300))",
        "\n@jax.jit\ndef in_a_cell(x):\n    return jax.numpy.sort(x)\nin_a_cell(x);",
        f"with nbprofile.record({str(tmp_path)!r}):\n    in_a_cell(x).block_until_ready()",
    ):
        shell.run_cell(cell, store_history=True).raise_error()
    InteractiveShell.clear_instance()
    linecache.clearcache()

    run = nbprofile.load(tmp_path)
    assert "In[2]:4" in set(run.hlo["jit_in_a_cell"].instructions.source)
    assert run.lines.query("file == 'In[2]'").line.tolist() == [4]


UPDATING = """
import jax, jax.numpy as jnp, numpy as np
x, weights, arrays = jnp.ones((300, 300)), [jnp.ones(4)] * 100, list(np.zeros((64, 128)))
lists = np.stack(arrays).tolist()
def train_step(weights):
    return x @ x, [0.9 * each + 1 for each in weights]
def step(x):
    return x @ x
SNIPPET
"""


@pytest.mark.parametrize(
    ("kind", "slow", "cured", "start"),
    [
        ("launch", "y = train_step(weights)", "y = train_step(weights)", "train_step = jax.jit("),
        ("compilation", "y = jax.jit(lambda x: step(x))(x)", "y = step(x)", "step = jax.jit("),
        ("host", "jnp.array(lists)\ny = step(x)", "SNIPPET\ny = step(x)", "batch = jnp.asarray("),
    ],
)
def test_the_snippet_of_a_finding_cures_it(kind, slow, cured, start, tmp_path):
    bodies = (f"{each}\njax.block_until_ready(y)" for each in (slow, cured))
    check_cure(tmp_path, "jax", kind, UPDATING, *bodies, start)


WASTEFUL = """
import jax, jax.numpy as jnp, numpy as np
def block(x):
    return jnp.tanh(jnp.tanh(x @ weights) @ weights)  # here
def run(*given):
    jax.block_until_ready(step(*given))  # here
"""
PLAIN = "weights = jnp.ones((256, 256))\nstep = jax.jit(block)"
# A kind, a part of its title, the set-up, and the step.
WASTE = {
    **{
        name: ("debugging", f"{name} is on", f'jax.config.update("{name}", True)  # here\nSNIPPET\n'
               "step, many = jax.jit(lambda xs: [x + 1 for x in xs]), [jnp.ones(2)] * 100",
               "run(many)")
        for name in ("jax_debug_nans", "jax_debug_infs", "jax_disable_jit")
    },
    "x64": ("precision", "float64",
            f'jax.config.update("jax_enable_x64", True)  # here\nSNIPPET\n{PLAIN}', "run(weights)"),
    "padded": (
        "padding", "it is 128 long, and its sequences 14 on average and 16 at most",
        f"{PLAIN}\nwith jax.debug_nans(False):\n"
        "    rows = [np.arange(n) + 1 for n in [12, 16] * 4]\n"
        "ids = np.stack([np.pad(row, (0, 128 - len(row))) for row in rows])\nSNIPPET\n"
        "step = jax.jit(lambda ids: block(weights[ids]))  # here", "run(ids)",
    ),
    "checkpoint": (
        "recomputation", "forward pass again",
        f"{PLAIN}\ndef layer(x):\n    y = jax.checkpoint(block)(x)  # here\n    SNIPPET\n"
        "    return y\nstep = jax.jit(jax.grad(lambda x: (layer(layer(x)) ** 2).sum()))",
        "run(weights)",
    ),
    "dense": (
        "gradients", "all 100,000 rows of an embedding, of which a batch reads at most 24",
        "state, ids, learning_rate = jnp.ones((100_000, 16)), jnp.arange(24) * 7, 0.1\n"
        "def loss(rows):\n    return (rows**2).sum()\ndef update(table):\n    before = table\n"
        "    SNIPPET\n    if table is before:\n"
        "        table = 0.9 * table - jax.grad(lambda t: loss(t[ids]))(table) ** 3  # here\n"
        "    return table\nstep, state = jax.jit(update, donate_argnums=0), [state]",
        "state[0] = jax.block_until_ready(step(state[0]))",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", WASTE)
def test_the_advice_removes_the_waste(name, tmp_path):
    kind, said, setup, step = WASTE[name]
    try:
        check_kind_goes(tmp_path, "jax", kind, said, WASTEFUL + setup, step)
    finally:
        for each in ("debug_nans", "debug_infs", "disable_jit", "enable_x64"):
            jax.config.update(f"jax_{each}", False)


def test_a_comparison_tells_the_batch_from_the_state():
    step = jax.jit(lambda weights, rows: weights - rows.T @ (rows @ weights))

    def recorded(size):
        weights, rows = jax.numpy.zeros((8, 8)), jax.numpy.ones((size, 8))
        step(weights, rows).block_until_ready()
        with nbprofile.record(framework="jax") as recording:
            for _ in range(4):
                weights = step(weights, rows).block_until_ready()
        return recording.run

    changed = nbprofile.compare(recorded(2), recorded(3)).settings
    assert changed.to_numpy().tolist() == [["batch size", "2", "3"]]


LEARNING = """
import jax, jax.numpy as jnp
x, held_out, w = jnp.ones((300, 300)), jnp.ones((4000, 300)), jnp.ones((300, 300))
def error(w, x):
    return jnp.tanh(x @ w).var()
def descend(w, g):
    return [w - 0.1 * g, jnp.tanh(held_out * g[0]).sum()]
def gradient(w, x):
    return jax.grad(error)(w, x)
same_name = jax.jit(jax.grad(error))
gradient, error, descend = map(jax.jit, (gradient, error, descend))
first, second = jax.jit(lambda w, x: gradient(w, x)), jax.jit(lambda w, x: error(w, x))
"""


@pytest.mark.parametrize(
    ("learn", "after", "is_one"),
    [
        ("gradient", "error(w, held_out)", True),
        ("gradient", "descend(w, g)[1]", False),
        ("same_name", "error(w, held_out)", True),
        ("same_name", "descend(w, g)[1]", False),
        ("first", "second(w, held_out)", True),
    ],
)
def test_a_model_whose_result_is_read_is_evaluation_and_an_update_is_not(
    learn, after, is_one, tmp_path
):
    found = findings(tmp_path / "job.py", "jax", LEARNING, f"g = {learn}(w, x)\nfloat({after})")
    found = found[found.title.str.contains("without training it")]
    assert found.source_text.tolist() == [f"float({after})"] * is_one
