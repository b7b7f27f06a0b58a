"""The tracer's cost, from steps whose times are made up: 10 ms untraced, and 16 ms traced."""

from types import SimpleNamespace

import numpy as np
import pytest

from nbprofile.execution.history import History
from nbprofile.execution.steps.true_speed import measure

MS = 10**9
STEP = np.arange(60)


def measured(extra_ms, traced=range(10, 22), count=60):
    is_traced = np.isin(STEP, traced)
    noise_ms = np.random.default_rng(0).uniform(-0.2, 0.2, len(STEP))
    took_ps = ((10 + 6 * is_traced + extra_ms + noise_ms) * MS).astype(np.int64)
    columns = STEP, np.cumsum(took_ps) - took_ps, took_ps, is_traced, *[0 * STEP] * 4
    steps = SimpleNamespace(marks=SimpleNamespace(number=np.array(traced)), is_counted=slice(None))
    return measure(History(*(each[:count] for each in columns)), steps)


@pytest.mark.parametrize(
    "extra_ms",
    [0, 200 * (STEP % 5 == 0), 40 * (STEP % 2), 30 * (STEP < 10), 30 * (STEP >= 22)],
    ids=["steady", "stalls", "every other step", "a long warm-up", "slow afterwards"],
)
def test_what_else_befalls_the_job_is_not_taken_for_the_tracers(extra_ms):
    speed = measured(extra_ms)
    assert (speed.untraced_ps / MS, speed.cost_ps / MS) == pytest.approx((10, 6), abs=0.3)


@pytest.mark.parametrize("traced", [range(12), range(10, 22), range(48, 60)])
def test_steps_that_grow_tell_nothing(traced):
    assert measured(3 * STEP, traced) is None


def test_nor_does_a_first_step_by_itself():
    assert measured(0, range(1, 13), count=13) is None
