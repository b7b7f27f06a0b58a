"""How much faster the steps would run if one stage cost nothing.

Removing only the waiting that a stage caused says too little: the work left on its thread then
hides behind the prefetch. It can also say too much, when a second cost was hiding behind the
first. So the steps are replayed against each group of threads that works ahead of them.
"""

from __future__ import annotations

import numpy as np

from ...trace.arrays import Array
from .waits import Waits, Worker

# Elements that a pipeline holds ready. Only bursts make the exact number matter.
_BUFFERED = 2
# Below this share of the time, replaying changes nothing that shows.
_NEGLIGIBLE = 0.005


class Forecast:
    def __init__(self, waits: Waits) -> None:
        self._timing = waits.timing
        self._inline, self._ahead = waits.workers()

    def speedup(self, stage: int, caused_ps: Array, steps: Array) -> float:
        """Over the steps that the mask `steps` picks, given the stage's waiting in each step."""
        timing = self._timing
        work_ps, wait_ps = timing.work_ps[steps], float(timing.wait_ps[steps].sum())
        last_ps = timing.last_work_ps if steps[0] else 0
        total_ps = timing.time_ps(steps)
        own_ps = float(caused_ps[steps].sum())
        if own_ps <= _NEGLIGIBLE * total_ps:
            return total_ps / (total_ps - own_ps) if total_ps else 1.0

        def left_ps(worker: Worker) -> Array:
            other_ps = worker.work_ps * (worker.stage != stage)
            return np.bincount(worker.step, other_ps, len(steps))[steps]

        inline_ps = left_ps(self._inline)
        heaviest = sorted(map(left_ps, self._ahead), key=lambda left: -left.sum())[:3]
        replayed_ps = max(
            (_replay(work_ps, inline_ps, ahead_ps) for ahead_ps in heaviest),
            default=float(work_ps.sum() + inline_ps.sum()),
        )
        # A stage cannot save more than its share of what the input's slowest path is doing.
        floor_ps = total_ps * (1 - own_ps / wait_ps)
        return timing.limited(
            total_ps / max(replayed_ps + last_ps, floor_ps, total_ps / 1000), steps
        )


def _replay(work_ps: Array, inline_ps: Array, ahead_ps: Array) -> float:
    """The time to run the steps, with a producer that stays at most a buffer ahead."""
    taken = [0.0] * _BUFFERED
    ready = 0.0
    for work, inline, ahead in zip(
        work_ps.tolist(), inline_ps.tolist(), ahead_ps.tolist(), strict=True
    ):
        ready = max(ready, taken[-_BUFFERED]) + ahead
        taken.append(max(taken[-1] + work, ready) + inline)
    return taken[-1]
