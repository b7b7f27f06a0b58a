"""Flax jobs, held out."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization
from planted import Cause, Job, Loop
from scipy import ndimage
from with_flax import batches, loop, new_state, train_step


def remove_spikes(x: Any) -> Any:
    return ndimage.median_filter(x, size=(1, 11))


def generates(cured: bool) -> Loop:
    data = batches()

    def epoch() -> Iterator[dict[str, Any]]:
        for batch in data:
            yield batch if cured else batch | {"x": remove_spikes(batch["x"])}

    return loop(epoch)


def export_params(state: Any) -> None:
    leaves = jax.tree.leaves(serialization.to_state_dict(state.params))
    with Path("params.npz").open("wb") as file:
        np.savez_compressed(file, *(np.asarray(leaf, np.float16) for leaf in leaves))


def report_loss(loss: float) -> None:
    # The latency of a tracker, without the tracker.
    time.sleep(0.01)


def exports_and_reports(cured: bool) -> Loop:
    state, data = new_state(), batches()

    def train() -> float:
        nonlocal state
        began = time.perf_counter()
        for step, batch in enumerate(data):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                state, loss = train_step(state, batch)
                report_loss(float(loss))
                if step % 6 == 3 and not cured:
                    export_params(state)
        return time.perf_counter() - began

    return train


def healthy(_cured: bool) -> Loop:
    data = batches()
    return loop(lambda: data)


JOBS = {
    "flax_a": Job(generates, Cause("input", "remove_spikes"), is_cpu_busy=True),
    "flax_b": Job(
        exports_and_reports, Cause("host", "export_params"), Cause("host", "report_loss")
    ),
    "flax_c": Job(healthy),
}
