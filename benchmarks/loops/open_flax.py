# mypy: allow-subclassing-any, allow-untyped-decorators
"""Flax jobs."""

from __future__ import annotations

import itertools
import zlib
from time import perf_counter
from typing import Any

import datasets
import grain
import jax
import numpy as np
from planted import Cause, Job, Loop
from scipy import signal
from with_flax import BATCH, WIDTH, batches, loop, loss_of, new_state


def add_reverb(columns: dict[str, Any]) -> dict[str, Any]:
    echo = np.exp(-np.arange(16 * WIDTH, dtype=np.float32) / 50) / 50
    sound = np.frombuffer(b"".join(columns["x"]), np.float32).reshape(-1, WIDTH)
    return {"x": signal.fftconvolve(sound, echo[None], axes=1)[:, :WIDTH], "y": columns["y"]}


def _as_stored(columns: dict[str, Any]) -> dict[str, Any]:
    sound = np.frombuffer(b"".join(columns["x"]), np.float32).reshape(-1, WIDTH)
    return {"x": sound, "y": columns["y"]}


def reads_hugging_face(cured: bool) -> Loop:
    rows = [
        {"x": x.tobytes(), "y": y}
        for batch in batches()
        for x, y in zip(batch["x"], batch["y"], strict=True)
    ]
    data = datasets.Dataset.from_list(rows).with_transform(_as_stored if cured else add_reverb)
    return loop(lambda: ({"x": b["x"], "y": np.array(b["y"])} for b in data.iter(BATCH)))


def unpack_record(record: dict[str, Any]) -> dict[str, Any]:
    values = np.frombuffer(zlib.decompress(record["packed"]), np.float32)
    return {"x": values[: len(record["y"]) * WIDTH], "y": record["y"]}


def reads_grain(cured: bool) -> Loop:
    """Each record is a group of rows, so that Grain's own cost for a record stays small."""
    padding = np.random.default_rng(0).random(250 * WIDTH, np.float32).tobytes()
    records = [
        {"packed": zlib.compress(x.tobytes() + padding, 1), "y": y}
        for batch in batches()
        for x, y in zip(np.split(batch["x"], 8), np.split(batch["y"], 8), strict=True)
    ]
    source = grain.MapDataset.source(list(map(unpack_record, records)) if cured else records)
    data = (source if cured else source.map(unpack_record)).batch(8)
    options = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    return loop(
        lambda: (
            {"x": batch["x"].reshape(BATCH, WIDTH), "y": batch["y"].ravel()}
            for batch in data.to_iter_dataset(options)
        )
    )


def decayed_step(state: Any, batch: dict[str, Any], decay: float) -> tuple[Any, Any]:
    loss, gradients = jax.value_and_grad(loss_of)(state.params, state, batch)
    gradients = jax.tree.map(lambda g, p: g + decay * p, gradients, state.params)
    return state.apply_gradients(grads=gradients), loss


def recompiles(cured: bool) -> Loop:
    """The decay follows a schedule, and each value of a static argument is compiled anew."""
    update = jax.jit(decayed_step, static_argnums=() if cured else 2, donate_argnums=0)
    state, data, numbers = new_state(), batches(), itertools.count()

    def train() -> float:
        nonlocal state
        began = perf_counter()
        for batch, step in zip(data, numbers, strict=False):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                state, loss = update(state, batch, 0.01 / (1 + (step + 2) // 4))
                loss.block_until_ready()
        return perf_counter() - began

    return train


JOBS = {
    "flax_hugging_face": Job(reads_hugging_face, Cause("input", "add_reverb")),
    "flax_grain": Job(reads_grain, Cause("input", "unpack_record")),
    "flax_recompiles": Job(recompiles, Cause("compilation", "decayed_step")),
}
