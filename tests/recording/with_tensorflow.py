"""TensorFlow and Keras, imported after nbprofile has loaded its protobuf schemas."""

import subprocess
import sys
import threading
import time

import pytest
from recording.checks import Framework
from recording.snippets import check_cure, check_kind_goes, findings
from watch_support import unwatched

import nbprofile
import nbprofile.run
from nbprofile.execution import evidence

# isort: split
import keras
import numpy as np
import tensorflow as tf
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

MATRIX = tf.ones((37, 37))


class TestTensorFlow(Framework):
    name, op = "tensorflow", "EagerLocalExecute: MatMul"

    def work(self):
        tf.matmul(MATRIX, MATRIX).numpy()

    def start(self, folder):
        tf.profiler.experimental.start(str(folder))

    def stop(self, folder):
        tf.profiler.experimental.stop()


def test_shapes():
    with nbprofile.record(shapes=True) as recording:
        tf.function(tf.matmul)(MATRIX, MATRIX)
    assert recording.run.args(keys="shape")["shape"].str.contains("37,37").any()


def test_predict_in_a_loop_compiles_nothing_again_but_new_python_arguments_do():
    model, row = keras.Sequential([keras.Input((8,)), keras.layers.Dense(2)]), np.zeros((1, 8))
    model.predict(row, verbose=0)
    scaled = tf.function(lambda x, scale: tf.reduce_sum(x * scale))
    with nbprofile.record() as predicting:
        for _ in range(6):
            model.predict(row, verbose=0)
    with nbprofile.record() as retracing:
        for scale in range(6):
            scaled(row, float(scale))
    assert "compilation" not in predicting.run.findings["kind"].tolist()
    assert "keras: Model.predict" in set(predicting.run.lines["callee"])
    assert retracing.run.findings["kind"][0] == "compilation"


def test_spans_outlive_a_profiler_that_the_block_stops():
    with pytest.warns(match="No profiler"), nbprofile.record() as recording, nbprofile.span("mine"):
        tf.profiler.experimental.stop(save=False)
    assert unwatched(recording.run)["name"].tolist() == ["mine"]
    assert recording.run.notices["kind"].tolist() == ["profiler_error"]


def test_the_magic_diagnoses_a_planted_stage(tmp_path, monkeypatch):
    def slow_batches():
        while True:
            time.sleep(0.05)
            yield np.ones((8, 4), np.float32)

    batches = tf.data.Dataset.from_generator(slow_batches, output_signature=tf.TensorSpec((8, 4)))
    model = keras.Sequential([keras.layers.Dense(4)])
    model.compile("sgd", "mse")
    dataset = batches.map(lambda x: (x, x)).prefetch(1)
    model.fit(dataset, steps_per_epoch=1, verbose=0)

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.user_ns.update(keras=keras, model=model, ds=dataset)
    shell.run_cell("%load_ext nbprofile").raise_error()
    shell.run_cell("%%nbprofile run\nmodel.fit(ds, steps_per_epoch=20, verbose=0)").raise_error()
    verdict = shell.user_ns["run"].input
    assert verdict.input_bound
    assert verdict.stage.endswith("Generator")


def denoise(row):
    time.sleep(0.02)
    return row


def mapped():
    rows = tf.data.Dataset.from_tensor_slices(tf.ones((16, 4)))
    rows = rows.map(lambda row: tf.ensure_shape(tf.py_function(denoise, [row], tf.float32), [4]))
    return rows.map(lambda row: (row, [1.0])).batch(2).prefetch(1)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return denoise(np.ones((2, 4), "float32")), np.ones((2, 1), "float32")


@pytest.mark.parametrize("make", [mapped, Batches])
def test_python_that_tf_data_runs_is_named(make):
    model, data = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)]), make()
    model.compile("sgd", "mse")
    model.fit(data, verbose=0, shuffle=False)
    with nbprofile.record(stacks=True) as recording:
        model.fit(data, verbose=0, shuffle=False)
    (source,) = recording.run.findings.query("kind == 'input'").source
    assert source.endswith("in denoise")


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_window_of_fit_has_its_own_step_numbers(by_hand):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    rows, before = (np.ones((8, 4)), np.ones((8, 1))), dict(vars(keras.callbacks.CallbackList))

    def begin(batch, logs):
        nbprofile.span("batch", number=int(model.optimizer.iterations)).start().end()

    callback = keras.callbacks.LambdaCallback(
        on_train_batch_begin=begin, on_train_batch_end=lambda *_, **__: by_hand and recording.step()
    )
    with nbprofile.record(skip=5, steps=6) as recording:
        model.fit(*rows, 2, epochs=4, validation_data=rows, verbose=0, callbacks=[callback])
    run = recording.run
    assert run.steps["step"].tolist() == [5, 6, 7, 8, 9, 10]
    assert run.args(keys="number")["number"].dropna().tolist() == [5, 6, 7, 8, 9, 10]
    assert dict(vars(keras.callbacks.CallbackList)) == before


def test_a_comparison_tells_the_batch_size():
    def recorded(size):
        batches = tf.data.Dataset.range(4 * size).batch(size)
        with nbprofile.record(framework="tensorflow") as recording:
            list(map(tf.reduce_sum, nbprofile.batches(batches)))
        return recording.run

    changed = nbprofile.compare(recorded(2), recorded(3)).settings
    assert changed.to_numpy().tolist() == [["batch size", "2", "3"]]


def test_a_profiler_that_saw_no_ops_says_how_to_choose_another():
    import jax

    with nbprofile.record(framework="tensorflow") as recording:
        np.ones(3).sum()
    (message,) = recording.run.notices["message"]
    assert message.startswith("TensorFlow was recorded, and ran no ops. If the code uses JAX")
    assert f"--framework {jax.__name__}" in message


def test_a_script_may_still_set_tensorflow_up(tmp_path):
    script = """import tensorflow as tf
tf.config.threading.set_intra_op_parallelism_threads(1)
tf.matmul(tf.ones((9, 9)), tf.ones((9, 9)))
"""
    (tmp_path / "job.py").write_text(script)
    subprocess.run(
        [sys.executable, "-m", "nbprofile", "record", "job.py"], cwd=tmp_path, check=True
    )
    assert len(TestTensorFlow().ops(nbprofile.load(tmp_path))) == 1


def test_a_pytorch_cell_beside_keras(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    net, rows = torch.nn.Linear(3, 3), torch.ones(3)
    shell.user_ns.update(keras=keras, torch=torch, net=net, rows=rows, hidden=[net, rows])
    shell.run_cell("%load_ext nbprofile").raise_error()
    shell.run_cell("%%nbprofile run\nnet(rows);").raise_error()
    assert "aten::linear" in set(shell.user_ns["run"].events["name"])
    shell.run_cell("%%nbprofile run\nhidden[0](hidden[1]);").raise_error()
    assert shell.user_ns["run"].notices["message"].tolist() == [
        "TensorFlow was recorded. If the code uses PyTorch, name that, as in "
        "record(framework='torch') or --framework torch."
    ]


STEPPING = """
import itertools, keras, numpy as np, tensorflow as tf
square = tf.ones((300, 300))
batch, rates, x = tf.ones((300, 300)), itertools.count(0.5), tf.ones((4, 3)).numpy()
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
def train_step():
    return batch @ batch, [0.9 * batch[0, :4] + n for n in range(40)]
@tf.function
def step(batch, rate):
    return rate * batch @ batch
"""
NEXT_RATE = "rate = next(rates)\n"


@pytest.mark.parametrize(
    ("kind", "once", "slow", "cured", "start"),
    [
        ("launch", "SNIPPET", "train_step()", "train_step()", "train_step = tf.function("),
        ("compilation", "", f"{NEXT_RATE}step(batch, rate)", f"{NEXT_RATE}SNIPPET", "step(batch,"),
        (
            "compilation",
            "step = step.python_function\nSNIPPET",
            "tf.function(step)(batch, 1.0)",
            "step(batch, 1.0)",
            "step = tf.function(",
        ),
        ("host", "", "model.predict(x, verbose=0)\nstep(batch, 1.0)", "SNIPPET", "y = model."),
        (
            "host",
            "arrays = list(np.zeros((8, 2)))\nlists = np.zeros((100_000, 2)).tolist()",
            "tf.constant(lists)\nstep(square, 1.0)",
            "SNIPPET\nstep(square, 1.0)",
            "batch = tf.constant(",
        ),
        (
            "host",
            "checkpoint = tf.train.Checkpoint(w=tf.Variable(tf.zeros(10_000_000)))\n"
            "path = __file__ + '.saved'",
            "step(square, 1.0)\nif i == 4:\n    checkpoint.save(path)",
            "step(square, 1.0)\nif i == 4:\n    SNIPPET",
            "checkpoint.save(",
        ),
    ],
    ids=["eager", "Python number", "wrapped again", "predict", "lists", "saving"],
)
def test_the_snippet_of_a_finding_cures_it(kind, once, slow, cured, start, tmp_path):
    check_cure(tmp_path, "tensorflow", kind, STEPPING + once, slow, cured, start)


def test_a_save_is_known_to_be_asynchronous_wherever_its_options_were_made(tmp_path):
    checkpoint = tf.train.Checkpoint(w=tf.Variable(tf.zeros(10_000_000)))
    options = tf.train.CheckpointOptions(enable_async=True)
    checkpoint.save(str(tmp_path / "saved"), options)
    with nbprofile.record(framework="tensorflow") as recording:
        for _ in range(4):
            checkpoint.save(str(tmp_path / "saved"), options)
    checkpoint.sync()
    assert recording.run.lines["callee"][0] == "tensorflow: AsyncCheckpointHelper.save"
    advice = "".join(recording.run.findings["advice"])
    assert "first waits for the last one" in advice and "enable_async" not in advice


PIPELINE = """
import time, numpy as np, tensorflow as tf
square, n, size = tf.ones((200, 200)), 10**6, 40_000
step = tf.function(lambda x: x @ x)
def pause(x):
    time.sleep(0.018)
    return x
def slow(x):
    return tf.numpy_function(pause, [x], x.dtype)
def made():
    yield from map(pause, range(n))
source = ds = files = tf.data.Dataset.range(n)
{}
SNIPPET
batches = iter({} if ds is source else ds)
"""
# By the start of each snippet: what it needs, and the pipeline that it cures.
PIPELINES = {
    "ds = ds.map(fn, num_parallel_calls=tf.data.AUTOTUNE)": ("fn = slow", "ds.map(fn)"),
    "ds = ds.map(fn, num": ("fn = slow", "ds.map(fn, num_parallel_calls=1)"),
    "ds = ds.interleave(fn": (
        "fn = lambda x: tf.data.Dataset.from_tensors(slow(x))",
        "ds.flat_map(fn)",
    ),
    "ds = ds.map(lambda x: (x, keep": (
        "keep = lambda x: tf.reshape(slow(x), ()) >= 0",
        "ds.filter(keep)",
    ),
    "ds = tf.data.Dataset.from_tensor_slices(paths)": (
        "paths, load = np.arange(100), slow",
        "tf.data.Dataset.from_generator(made, tf.int64)",
    ),
    "ds = tf.data.Dataset.range(n).batch": (
        "data = tf.zeros((n, 2))",
        "tf.data.Dataset.from_tensor_slices(data).batch(size)",
    ),
    "ds = files.interleave(tf.data.TextLineDataset": (
        "path = __file__ + '.txt'\nopen(path, 'w').write('a' * 20_000_000)\n"
        "files = tf.data.Dataset.from_tensors(path).repeat()",
        "tf.data.TextLineDataset([path] * 20)",
    ),
}


@pytest.mark.parametrize("start", PIPELINES)
def test_the_snippet_for_a_stage_cures_it(start, tmp_path):
    body = "next(batches)\nstep(square)\ntime.sleep(0.012)"
    check_cure(
        tmp_path, "tensorflow", "input", PIPELINE.format(*PIPELINES[start]), body, body, start
    )


WASTEFUL = """
import keras, numpy as np, tensorflow as tf
def built(*first):
    return keras.Sequential([*first, keras.layers.Dense(256), keras.layers.Dense(256)])
batch, optimizer, loss = np.ones((512, 256), "float32"), "sgd", "mse"
"""
CHAIN = """
step = tf.function(lambda x: sum(tf.sin(x + k) for k in range(15)), autograph=False)
x = tf.ones(50_000)"""
# A kind, a part of its title, the set-up, and the step.
WASTE = {
    "eager model": (
        "debugging", "run_eagerly is on",
        "model = built()\nmodel.compile(optimizer, loss, run_eagerly=True)  # here\nSNIPPET",
        "model.train_on_batch(batch[:2], batch[:2])",
    ),
    "functions": (
        "debugging", "run_functions_eagerly is on",
        f"tf.config.run_functions_eagerly(True)  # here\nSNIPPET\n{CHAIN}\nx = x[:2]", "step(x)",
    ),
    "numerics": (
        "debugging", "check_numerics is on",
        f"tf.debugging.enable_check_numerics()  # here\nSNIPPET\n{CHAIN}", "step(x)",
    ),
    "float64": (
        "precision", "float64",
        'keras.config.set_dtype_policy("float64")  # here\nSNIPPET\nstep = tf.function(built())\n'
        "batch = tf.constant(batch)", "step(batch)",
    ),
    "dense": (
        "gradients", "all 50,000 rows of an embedding, of which a batch reads at most 16",
        "model, learning_rate = keras.Sequential([keras.layers.Embedding(50_000, 32)]), 0.1\n"
        "model.compile('adam', loss)\nSNIPPET\nids = np.arange(16).reshape(8, 2) * 9",
        "model.train_on_batch(ids, batch[:8, :1, None])  # here",
    ),
    "recomputed": (
        "recomputation", "computes the forward pass again",
        "w = tf.Variable(tf.ones((256, 256)) / 256)\ndef block(x):\n    return tf.tanh(x @ w @ w)\n"
        "@tf.function\ndef step(x):\n    with tf.GradientTape() as tape:\n        y = None\n"
        "        SNIPPET\n        if y is None:\n"
        "            y = tf.recompute_grad(block)(x)  # here\n    return y, tape.gradient(y, w)",
        "step(batch)",
    ),
    "padded": (
        "padding", "it is 128 long, and its sequences 14 on average and 16 at most",
        "dataset = whole = tf.data.Dataset.range(8).map(lambda i: tf.range(1, 13 + i % 2 * 4))\n"
        "batch_size = 8\nSNIPPET\n"
        "(ids,) = whole.padded_batch(8, 128) if dataset is whole else dataset\n"
        "step = tf.function(built(keras.layers.Embedding(20, 256)))", "step(ids)  # here",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", WASTE)
def test_the_advice_removes_the_waste(name, tmp_path):
    kind, said, setup, step = WASTE[name]
    try:
        check_kind_goes(tmp_path, "tensorflow", kind, said, WASTEFUL + setup, step)
    finally:
        tf.config.run_functions_eagerly(False), tf.debugging.disable_check_numerics()
        keras.config.set_dtype_policy("float32")


def test_fit_has_every_step_in_its_history():
    model, rows = keras.Sequential([keras.Input((8,)), keras.layers.Dense(2)]), np.zeros((400, 8))
    model.compile("sgd", "mse")
    model.fit(rows[:2], rows[:2, :2], batch_size=1, verbose=0)
    with nbprofile.record(max_events=5000) as recording:
        model.fit(rows, rows[:, :2], batch_size=1, verbose=0)
    history = recording.run.history
    assert history["step"].tolist() == list(range(400)) and not history["traced"].all()


def test_the_padding_of_a_dataset_is_seen_without_a_batch_being_taken():
    ids = (np.arange(64) + 1) * (np.arange(64) < np.arange(32)[:, None] % 7 + 4)
    dataset = (
        tf.data.Dataset.from_tensor_slices((ids, np.ones(32))).shuffle(8).batch(16).prefetch(1)
    )
    model = keras.Sequential([keras.layers.Embedding(20, 1), keras.layers.GlobalMaxPooling1D()])
    model.compile("sgd", "mse")
    with nbprofile.record(framework="tensorflow") as recording:
        model.evaluate(dataset, verbose=0)
    seen = evidence.of_host(nbprofile.run.profile_of(recording.run).trace, 0).batches
    assert (seen[0].rows, seen[0].width, seen[0].longest) == (16, 64, 10)


def test_the_lines_of_a_pipelines_python_threads():
    def decode(number):
        time.sleep(0.02)
        return number

    dataset = tf.data.Dataset.range(8).map(
        lambda each: tf.numpy_function(decode, [each], tf.int64), num_parallel_calls=2
    )
    with nbprofile.record(framework="tensorflow") as recording:
        assert len(list(dataset)) == 8
    events = recording.run.events
    tracks = set(events["track"][events["name"].str.endswith(" in decode")])
    assert tracks and f"({threading.get_native_id()})" not in " ".join(tracks)
    assert "time: sleep" in set(recording.run.lines["callee"])


def test_evaluate_after_every_step_is_evaluation(tmp_path):
    body = "model.train_on_batch(x, x[:, :1])\nmodel.evaluate(x, x[:, :1], verbose=0)"
    found = findings(
        tmp_path / "job.py", "tensorflow", f"{STEPPING}model.compile('sgd', 'mse')", body
    )
    found = found[found.title.str.contains("without training it")]
    assert found.source_text.str.startswith("model.evaluate(").tolist() == [True]


OWN_LOOP = """
import tensorflow as tf
x, held_out = tf.ones((300, 300)), tf.ones((4000, 300))
w, teacher, total = tf.Variable(x), tf.Variable(x), tf.Variable(0.0)
def error(rows):
    return tf.reduce_mean(tf.tanh(rows @ w))
@tf.function(jit_compile=COMPILED)
def learn(rows):
    with tf.GradientTape() as tape:
        loss = error(rows)
    w.assign_sub(1e-3 * tape.gradient(loss, w))
    return loss
@tf.function
def add_up(rows):
    total.assign_add(error(rows))
@tf.function
def update(gradient):
    w.assign_sub(1e-9 * (held_out @ gradient)[:300])
score, teach = tf.function(error), tf.function(lambda rows: (rows @ teacher)[:300])
"""


@pytest.mark.parametrize(
    ("call", "is_compiled", "is_one"),
    [
        ("score(held_out)", False, True),
        ("score(held_out)", True, True),
        ("add_up(held_out)", False, True),
        ("learn(held_out)", True, False),
        ("teach(held_out)", False, False),
        ("update(x)", False, False),
    ],
)
def test_a_loop_of_its_own_that_evaluates_in_every_step(call, is_compiled, is_one, tmp_path):
    setup = OWN_LOOP.replace("COMPILED", str(is_compiled))
    found = findings(tmp_path / "job.py", "tensorflow", setup, f"learn(x)\n{call}")
    found = found[found.title.str.contains("without training it")]
    assert found.source_text.tolist() == [call] * is_one


def test_padding_that_a_pipeline_adds_on_its_way_into_fit():
    dataset = tf.data.Dataset.range(32).map(lambda i: (tf.range(1, 5 + i % 7), 1.0))
    model = keras.Sequential([keras.layers.Embedding(20, 1), keras.layers.GlobalMaxPooling1D()])
    model.compile("sgd", "mse")
    with nbprofile.record(framework="tensorflow") as recording:
        model.fit(dataset.padded_batch(16, ([64], [])), verbose=0, shuffle=False)
    seen = evidence.of_host(nbprofile.run.profile_of(recording.run).trace, 0).batches
    assert (seen[0].rows, seen[0].width, seen[0].longest) == (16, 64, 10)
