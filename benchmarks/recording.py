"""What each recording option costs a step: `python benchmarks/recording.py [torch|jax|workers]`.

Steps are timed in processor time, on one thread where the framework allows, and each is compared
with unrecorded steps that ran just before it.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import nbprofile

STEPS, ROUNDS = 20, 7
Step = Callable[[], object]
OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "a window": {"steps": STEPS + 1},
    "shapes": {"shapes": True},
    "memory": {"memory": True},
    "stacks": {"stacks": True},
}


def torch_step() -> Step:
    import torch

    torch.set_num_threads(1)
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    model, tokens = torch.nn.TransformerEncoder(layer, 2), torch.randn(4, 32, 128)
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()

    return step


def jax_step() -> Step:
    import jax

    def loss(weights: list[Any], rows: Any) -> Any:
        for weight in weights:
            rows = jax.nn.gelu(rows @ weight)
        return rows.mean()

    gradients = jax.jit(jax.grad(loss))
    weights, rows = [jax.numpy.eye(512)] * 4, jax.numpy.ones((128, 512))
    return lambda: jax.block_until_ready(gradients(weights, rows))


def steps_ms(step: Step) -> float:
    """The median, which leaves out any step in which a window opens or closes."""
    times_s = []
    for _ in nbprofile.batches(range(STEPS)):
        began_s = time.process_time()
        step()
        times_s.append(time.process_time() - began_s)
    return statistics.median(times_s) * 1000


def of_options(framework: str, step: Step) -> None:
    steps_ms(step)
    print(f"{framework:26}{'plain ms':>10}{'ratio':>8}{'ms to start':>13}{'ms to read a step':>19}")
    for name, options in OPTIONS.items():
        plain_ms, ratios, start_ms, later_ms = [], [], [], []
        for _ in range(ROUNDS):
            plain_ms.append(steps_ms(step))
            began_s = time.process_time()
            with nbprofile.record(framework=framework, **options):
                start_ms.append((time.process_time() - began_s) * 1000)
                ratios.append(steps_ms(step) / plain_ms[-1])
                stopped_s = time.process_time()
            later_ms.append((time.process_time() - stopped_s) * 1000 / STEPS)
        plain, ratio, start, later = map(statistics.median, (plain_ms, ratios, start_ms, later_ms))
        print(f"{name:26}{plain:10.1f}{ratio:8.2f}{start:13.1f}{later:19.1f}")


class Images:
    """Each sample is a few of Pillow's calls, and tells how much its worker has computed so far."""

    def __len__(self) -> int:
        return 32 * STEPS

    def __getitem__(self, index: int) -> tuple[Any, float]:
        import numpy as np
        from PIL import Image, ImageOps

        image = ImageOps.mirror(Image.new("RGB", (320, 320)).resize((224, 224)))
        return float(np.asarray(image, np.float32).mean()), time.process_time()


def of_workers() -> None:
    from torch.utils.data import DataLoader

    def batch_ms() -> float:
        ends_s = [float(used_s[-1]) for _, used_s in DataLoader(Images(), 32, num_workers=1)]
        return (ends_s[-1] - ends_s[1]) / (len(ends_s) - 2) * 1000

    def ratios(options: dict[str, Any]) -> Iterator[tuple[float, float]]:
        for _ in range(ROUNDS):
            plain_ms = batch_ms()
            with nbprofile.record(**options):
                ratio = batch_ms() / plain_ms
            yield plain_ms, ratio

    print(f"{'a batch in a worker':26}{'plain ms':>10}{'ratio':>8}")
    for name, stacks in (("default", False), ("stacks", True)):
        pairs = zip(*ratios({"framework": "torch", "stacks": stacks}), strict=True)
        plain, ratio = map(statistics.median, pairs)
        print(f"{name:26}{plain:10.1f}{ratio:8.2f}")


def main(parts: list[str]) -> None:
    # JAX's threads make it unsafe to fork.
    if "workers" in parts:
        of_workers()
    for name, make in (("torch", torch_step), ("jax", jax_step)):
        if name in parts:
            of_options(name, make())


if __name__ == "__main__":
    main(sys.argv[1:] or ["torch", "jax", "workers"])
