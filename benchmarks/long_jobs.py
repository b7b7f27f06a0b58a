"""What recording a long job costs: `python benchmarks/long_jobs.py [torch|jax|keras|none]...`.

Each job runs in a process of its own, with default settings and a log directory. Its peak memory
includes the processes that decode its trace.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from stopwatch import figures, work

import nbprofile

STEPS = 20_000, 200_000
STEP_S, ROUNDS, STEPS_IN_ROUND = 0.005, 15, 100
MOST_COST, MOST_MORE_MB, MOST_FURTHER_MB, MOST_COLLECTING_S = 1.05, 1000, 200, 10
Train = Callable[[int], object]


def with_torch(width: int) -> Train:
    import torch

    torch.set_num_threads(1)
    layers = torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Linear(width, 1)
    model, rows = torch.nn.Sequential(*layers), torch.randn(width, width)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            model(rows).square().mean().backward()
            optimizer.step()

    return train


def with_jax(width: int) -> Train:
    import jax

    def loss(weights: Any) -> Any:
        return (jax.nn.relu(rows @ weights) @ weights).mean()

    rows = jax.numpy.ones((width, width))
    update = jax.jit(lambda weights: weights - 1e-3 * jax.grad(loss)(weights))

    def train(steps: int) -> None:
        for _ in nbprofile.batches(range(steps)):
            update(rows).block_until_ready()

    return train


def with_keras(width: int) -> Train:
    import keras
    import tensorflow as tf

    model = keras.Sequential([keras.layers.Dense(width, "relu"), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    batches = tf.data.Dataset.from_tensors((tf.ones((width, width)), tf.ones((width, 1)))).repeat()
    return lambda steps: model.fit(batches, steps_per_epoch=steps, verbose=0, shuffle=False)


def with_numpy(width: int) -> Train:
    import numpy as np

    rows = np.random.default_rng(0).random((width, width))

    def train(steps: int) -> None:
        for _ in nbprofile.batches(range(steps)):
            ordered = np.sort(rows, axis=0)
            np.tanh(ordered).std(axis=1)

    return train


JOBS = {"torch": with_torch, "jax": with_jax, "keras": with_keras, "none": with_numpy}


def timed(train: Train, steps: int) -> float:
    began_s = time.perf_counter()
    train(steps)
    return time.perf_counter() - began_s


def of_watch(framework: str) -> dict[str, float]:
    """Steps after the trace, against as many unrecorded ones just before and after them."""
    width, step_s = 200, 0.0
    while step_s < 0.9 * STEP_S:
        train = JOBS[framework](width := int(1.07 * width))
        train(3)
        step_s = (
            min(timed(train, 12) for _ in range(3)) - min(timed(train, 2) for _ in range(3))
        ) / 10
    ratios, plain_s = [], [timed(train, STEPS_IN_ROUND)]
    for _ in range(ROUNDS):
        with nbprofile.record(framework=framework, steps=1):
            train(3)
            watched_s = timed(train, STEPS_IN_ROUND)
        plain_s.append(timed(train, STEPS_IN_ROUND))
        ratios.append(watched_s / statistics.mean(plain_s[-2:]))
    step_ms = 1000 * statistics.median(plain_s) / STEPS_IN_ROUND
    return {"step_ms": step_ms, "cost": statistics.median(ratios)}


def of_job(framework: str, steps: int, is_recorded: bool) -> dict[str, float]:
    """Collecting is all the time that the job stands still for, and reading the run."""
    train = JOBS[framework](8)
    train(3)
    with work(), tempfile.TemporaryDirectory() as folder:
        recording = nbprofile.record(folder, framework=framework)
        with recording if is_recorded else nullcontext():
            train(steps)
            ended_s = time.perf_counter()
        after_s = time.perf_counter() - ended_s
    found = {"peak_mb": figures["peak_bytes"] / 1e6}
    if not is_recorded:
        return found
    history = recording.run.history
    assert len(history) == steps, recording.run.notices["message"].tolist()
    gaps_us = history["start_us"].diff() - history["duration_us"].shift()
    paused_s = gaps_us[history["traced"] | history["traced"].shift(fill_value=False)].sum() / 1e6
    return found | {"events": len(recording.run.events), "collecting_s": after_s + paused_s}


def in_process(*words: object) -> dict[str, float]:
    command = [sys.executable, __file__, "--one", json.dumps(words)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def report(framework: str) -> bool:
    watch, plain = in_process(framework), in_process(framework, STEPS[0], False)
    short, long = (in_process(framework, steps, True) for steps in STEPS)
    more_mb, further_mb = short["peak_mb"] - plain["peak_mb"], long["peak_mb"] - short["peak_mb"]
    print(
        f"{framework:6} watch {watch['cost']:.3f} on steps of {watch['step_ms']:.1f} ms; "
        f"{STEPS[0]:,} steps: {short['events']:,} events, {more_mb:+.0f} MB, "
        f"{short['collecting_s']:.1f} s to collect; {STEPS[1]:,}: {long['events']:,} events, "
        f"a further {further_mb:+.0f} MB, {long['collecting_s']:.1f} s",
        flush=True,
    )
    is_small = more_mb < MOST_MORE_MB and further_mb <= MOST_FURTHER_MB
    return is_small and watch["cost"] <= MOST_COST and short["collecting_s"] < MOST_COLLECTING_S


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        name, *rest = json.loads(sys.argv[2])
        print(json.dumps(of_job(name, *rest) if rest else of_watch(name)))
    else:
        are_met = [report(name) for name in sys.argv[1:] or JOBS]
        sys.exit(0 if all(are_met) else "A target was missed.")
