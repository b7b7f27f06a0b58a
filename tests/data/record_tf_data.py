"""Record tf.data pipelines with planted costs, and measure their right values by wall clock.

    python tests/data/record_tf_data.py OUTPUT_FOLDER [SCENARIO ...]

Needs TensorFlow and an idle machine. Each scenario runs twice: with its cost under the profiler,
and without it for the speed-up. Nothing here uses nbprofile, so the values are independent of it.
"""

import gzip
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

Dataset = tf.data.Dataset
STEP_S = 0.008
SCENARIOS = {}


def scenario(stage, pattern="steady", steps=30):
    """`stage` matches the planted iterator's long name; None means that there is none."""

    def register(build):
        SCENARIOS[build.__name__] = (build, stage, pattern, steps)
        return build

    return register


def pause(ms):
    """An element-wise function that takes `ms` and holds no core."""

    def sleep(x):
        if ms:
            time.sleep(ms / 1000)
        return x

    return lambda x: tf.ensure_shape(tf.numpy_function(sleep, [x], x.dtype), x.shape)


def generated(each_ms=0, first_ms=0, count=10**6):
    def elements():
        time.sleep(first_ms / 1000)
        for i in range(count):
            if each_ms:
                time.sleep(each_ms / 1000)
            yield i

    return Dataset.from_generator(elements, output_signature=tf.TensorSpec([], tf.int64))


def as_written(dataset):
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    options.autotune.enabled = False
    return dataset.with_options(options)


def epochs(dataset):
    while True:
        yield from dataset


def numbers(count=10**6):
    return Dataset.range(count)


@scenario(r"::Map$")
def no_prefetch(cost):
    return as_written(numbers().map(pause(5 * cost)).batch(2))


@scenario(r"::Map$")
def mild(cost):
    return as_written(numbers().map(pause(6 * cost)).batch(2).prefetch(2))


@scenario(r"::BatchV2::Map$")
def second_cost_on_same_thread(cost):
    rest = numbers().map(pause(7)).shuffle(2)
    return as_written(rest.map(pause(12 * cost)).batch(2).prefetch(2))


@scenario(r"::BatchV2::Map$")
def second_cost_behind_prefetch(cost):
    return as_written(generated(8).prefetch(2).map(pause(18 * cost)).batch(2).prefetch(2))


@scenario(r"::BatchV2::Map$")
def second_cost_in_parallel_map(cost):
    rest = numbers().map(pause(16), num_parallel_calls=2)
    return as_written(rest.map(pause(18 * cost)).batch(2).prefetch(2))


@scenario(r"::ParallelMapV2$")
def full_parallel_map_with_busy_source(cost):
    wide = generated(2).map(pause(24 * cost), num_parallel_calls=2)
    return as_written(wide.batch(2).prefetch(2))


@scenario(r"::Generator$")
def source_starves_parallel_map(cost):
    wide = generated(14 * cost).map(pause(6), num_parallel_calls=4)
    return as_written(wide.batch(2).prefetch(2))


@scenario(r"::Shuffle::Map$")
def huge_start_then_steady_map(cost):
    return generated(first_ms=1500).map(pause(12 * cost)).shuffle(2).batch(2).prefetch(2)


@scenario(None, "start-up", steps=40)
def long_shuffle_fill(cost):
    return numbers().map(pause(1.5 * cost)).shuffle(150).batch(2).prefetch(2)


@scenario(None, "start-up", steps=45)
def cache_first_pass(cost):
    return numbers(30).map(pause(12 * cost)).cache().repeat().batch(2).prefetch(2)


@scenario(None, "start-up", steps=45)
def cache_first_epoch(cost):
    return epochs(numbers(30).map(pause(12 * cost)).cache().batch(2).prefetch(2))


@scenario(r"::Shuffle::Map$", "recurring", steps=40)
def shuffle_refills_each_epoch(cost):
    return epochs(numbers(20).map(pause(8 * cost)).shuffle(20).batch(2).prefetch(2))


@scenario(r"::Generator$", "recurring", steps=40)
def slow_open_of_each_file(cost):
    files = numbers().flat_map(lambda _: generated(first_ms=150 * cost, count=16))
    return files.batch(2).prefetch(2)


@scenario(r"::Filter$")
def two_pipelines_in_each_step(cost):
    fine = numbers().map(pause(1)).batch(2).prefetch(2)
    slow = numbers().filter(lambda x: pause(12 * cost)(x) >= 0).batch(2).prefetch(2)
    return zip(fine, slow, strict=False)


@scenario(r"::Generator$", steps=40)
def slow_training_then_validation(cost):
    train = generated(14 * cost, count=60).batch(2).prefetch(2)
    validation = generated(count=20).batch(2).prefetch(2)
    return itertools.chain(train, validation)


@scenario(r"::Shuffle::Map$")
def pipeline_inside_generator(cost):
    inner = numbers().map(pause(12 * cost)).shuffle(2).prefetch(2)
    spec = tf.TensorSpec([], tf.int64)
    return Dataset.from_generator(lambda: iter(inner), output_signature=spec).batch(2).prefetch(2)


@scenario(r"::Shuffle::Map$")
def distributed(cost):
    dataset = numbers().map(pause(12 * cost)).shuffle(2).batch(2).prefetch(2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    return strategy.experimental_distribute_dataset(dataset)


@scenario(None, None)
def distributed_healthy(cost):
    return distributed(0)


@scenario(r"::Shuffle::Map$")
def prefetch_to_device(cost):
    dataset = numbers().map(pause(12 * cost)).shuffle(2).batch(2)
    return dataset.apply(tf.data.experimental.prefetch_to_device("/cpu:1", 2))


@scenario(r"::Map$")
def sampled_branches(cost):
    branches = [numbers().map(pause(0)), numbers().map(pause(28 * cost))]
    choices = Dataset.range(2).repeat()
    return as_written(Dataset.choose_from_datasets(branches, choices).batch(2).prefetch(2))


@scenario(r"::TFRecord$")
def compressed_records(cost):
    path = str(Path(tempfile.mkdtemp()) / "part.tfrecord")
    noise = np.random.default_rng(0).integers(0, 16, 2_000_000 if cost else 10, np.uint8)
    with tf.io.TFRecordWriter(path, "GZIP") as writer:
        for _ in range(8):
            writer.write(noise.tobytes())
    records = tf.data.TFRecordDataset([path] * 20, compression_type="GZIP")
    return records.map(tf.strings.length).batch(2).prefetch(2)


def consume(source, steps):
    """Return the seconds spent waiting, and in all."""
    batches = iter(source)
    waited = 0.0
    begin = time.perf_counter()
    for _ in range(steps):
        asked = time.perf_counter()
        next(batches)
        waited += time.perf_counter() - asked
        time.sleep(STEP_S)
    return waited, time.perf_counter() - begin


def record(name, folder):
    build, stage, pattern, steps = SCENARIOS[name]
    consume(build(0), 2)
    _, cured = consume(build(0), steps)
    source = build(1)
    with tempfile.TemporaryDirectory() as logdir:
        tf.profiler.experimental.start(logdir)
        waited, total = consume(source, steps)
        tf.profiler.experimental.stop()
        (profile,) = Path(logdir).rglob("*.xplane.pb")
        (folder / f"{name}.xplane.pb.gz").write_bytes(gzip.compress(profile.read_bytes(), mtime=0))
    return {
        "tensorflow": tf.__version__,
        "stage": stage,
        "pattern": pattern,
        "wait_share": round(waited / total, 3),
        "speedup": round(total / cured, 2),
    }


def main(output, *names):
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    folder = Path(output)
    folder.mkdir(parents=True, exist_ok=True)
    index = folder / "measured.json"
    measured = json.loads(index.read_text()) if index.exists() else {}
    for name in names or SCENARIOS:
        measured[name] = record(name, folder)
        print(name, measured[name], flush=True)
        index.write_text(json.dumps(measured, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
