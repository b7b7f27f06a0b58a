"""What to do about a DataLoader's workers, once they have been recorded."""

from __future__ import annotations

import math

from ...analysis.input.workers import Workers
from ...trace.frames import us
from ...units import counted, duration, percent, times
from ..advice import Advice

TORCH_GUIDE = "https://docs.pytorch.org/docs/stable/data.html#multi-process-data-loading"
_CHEAPER = "make each sample cheaper: decode and resize ahead of time, or move that to the GPU."


def for_workers(found: Workers) -> tuple[str, Advice]:
    """A sentence for the verdict, and the advice."""
    if found.is_starting and found.are_kept:
        return "The wait is for each epoch's first batch.", Advice(
            "Workers begin an epoch only once the last has ended. Make the epochs longer, with a "
            "sampler that goes through the data several times."
        )
    if found.is_starting:
        return "The wait is for the workers to start.", Advice(
            "Keep the workers from one epoch to the next.",
            f"DataLoader(dataset, num_workers={found.count}, persistent_workers=True)",
            TORCH_GUIDE,
        )
    if found.is_handing_over:
        return "It is the hand-over that is slow, so more workers would not help.", Advice(
            f"For {percent(found.handing_share)} of the wait the batch is made, and on its way to "
            "the loop. Return a few tensors in place of arrays, lists or many small objects, and "
            "keep images as uint8 until they reach the device."
        )
    costs = (
        f"A batch takes a worker {duration(us(found.batch_ps))}, and the loop needs one every "
        f"{duration(us(found.step_ps))}."
    )
    if found.least_ps > 1.15 * found.step_ps:
        return _short_of_cores(found, costs)
    if found.needed > found.count:
        return f"{found.needed} workers would keep up; it has {found.count}.", Advice(
            f"{costs} Use {found.needed} workers, or {_CHEAPER}",
            f"DataLoader(dataset, num_workers={found.needed}, persistent_workers=True)",
            TORCH_GUIDE,
        )
    enough = f"{counted(found.count, 'worker')} should keep up"
    if found.tracer_share > 0.2:
        return f"Tracing is the cause: without it, {enough}.", Advice(
            f"{costs} Tracing Python takes {percent(found.tracer_share)} of the workers' time. "
            "Record without stacks to see whether the loop still waits."
        )
    return f"On average, {enough}.", Advice(
        f"{costs} But some batches take far longer, or other processes hold the cores. Let the "
        "workers run further ahead, and keep them from one epoch to the next.",
        f"DataLoader(dataset, num_workers={found.count}, prefetch_factor=8, "
        "persistent_workers=True)",
        TORCH_GUIDE,
    )


def _short_of_cores(found: Workers, costs: str) -> tuple[str, Advice]:
    cores = f"{found.cores:.3g}"
    said = (
        f"Too few cores for workers to keep up: that takes {math.ceil(found.cores_needed)}, and "
        f"the job has {cores}."
    )
    useful = math.ceil(found.batch_ps / found.least_ps)
    gain = found.untraced_ps / found.least_ps
    if useful <= found.count or gain < 1.1:
        return said, Advice(f"{costs} More workers would not help. Get more cores, or {_CHEAPER}")
    return said, Advice(
        f"{costs} {useful} workers would fill the cores, and be at most {times(gain)} faster than "
        f"{found.count}. Beyond that, get more cores, or {_CHEAPER}",
        f"DataLoader(dataset, num_workers={useful}, persistent_workers=True)",
        TORCH_GUIDE,
    )
