"""The forecast for a job that tracing slows greatly, against its cure by a stopwatch.

`python benchmarks/true_speed.py`, on a quiet machine. Needs PyTorch.
"""

import time
from statistics import median

import torch

import nbprofile

PAUSE_S, ROUNDS = 0.02, 15
model = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(150)))
optimizer, rows = torch.optim.SGD(model.parameters(), 0.001), torch.ones(4, 16)


def train(steps: int, pause_s: float) -> float:
    """Gives the median step, in seconds."""
    took_s = []
    for _ in range(steps):
        began_s = time.perf_counter()
        optimizer.zero_grad()
        model(rows).sum().backward()
        if pause_s:
            time.sleep(pause_s)
        optimizer.step()
        took_s.append(time.perf_counter() - began_s)
    return median(took_s)


def measured() -> float:
    """In short turns, since a shared machine changes its pace from one second to the next."""
    return median(train(4, PAUSE_S) / train(8, 0) for _ in range(3))


if __name__ == "__main__":
    print("forecast  the same steps less their pause  the cure, before and after")
    of_steps, of_cure = [], []
    for _ in range(ROUNDS):
        before = measured()
        with nbprofile.record(skip=8, steps=8, stacks=True, shapes=True, memory=True) as recording:
            train(16, PAUSE_S)
            step_s = train(10, PAUSE_S)
        after = measured()
        forecast = recording.run.findings.query("kind == 'host'")["speedup"].max()
        # On shared cores the caches go cold during a pause, which no recording of it can show.
        without_pause = step_s / (step_s - PAUSE_S)
        of_steps.append(forecast / without_pause)
        of_cure.append(2 * forecast / (before + after))
        print(f"{forecast:8.2f}  {without_pause:31.2f}  {before:8.2f}  {after:8.2f}")
    for name, ratios in (("the steps less their pause", of_steps), ("the cure", of_cure)):
        within = sum(abs(each - 1) <= 0.15 for each in ratios)
        print(f"Over {name}: {median(ratios):.2f}; within 15% in {within} of {ROUNDS} rounds")
