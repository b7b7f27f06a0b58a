"""Jobs that pause, stall or slow down."""

import functools
import itertools
import time

import nbprofile
from jobs.lines import Watched, model

STEPS = 12
CROWDED = {"user_us": 150_000, "system_us": 40_000, "core_wait_us": 2_000_000, "threads": 32}


def _each_step(extra, **facts):
    numbers = itertools.count()

    def step(job):
        model(job)
        extra(job, next(numbers))

    return Watched().steps(step, STEPS, **facts)


def collecting(explicit=0, every=4, own_us=100):
    def extra(job, number):
        with job.line(30, "rows.append([[each] for each in batch])"):
            job.now += own_us
            if number % every == every - 1:
                job.pause("garbage_collection", 40_000, generation=2, explicit=explicit)

    return _each_step(extra)


def behind_a_thread():
    def extra(job, _):
        with job.line(30):
            holder = {"source": "fit.py:50 in poll", "callee": "queue: Queue.empty"}
            job.pause("gil_wait", 5000, thread="poller", **holder)

    return _each_step(extra)


def preempted(wait_us=20_000, **load):
    """Now and then, on a line that takes no time itself."""

    def extra(job, number):
        with job.line(30):
            job.now += 10
            if number % 3 == 2:
                job.pause("core_wait", wait_us)

    usual = {"wall_us": 100_000, "user_us": 30_000, "core_wait_us": 70_000, "threads": 1}
    return _each_step(extra, settings={"cores": 2}, load=usual | load)


def slow_line(wait_us):
    def extra(job, _):
        with job.line(30):
            job.now += 20_000
            if wait_us:
                job.pause("core_wait", wait_us)

    return _each_step(extra)


def more_ops(age=3):
    """Each step adds a hook of two ops, as it has for `age` steps before the recording."""

    def extra(job, number):
        for _ in range(number + age + 1):
            with job.line(40, "spread = output.abs().std()", "hook"):
                job.launch("abs", 200, "aten::abs", 250)
                job.launch("std", 200, "aten::std", 250)
        job.sync()

    return _each_step(extra)


def lasting(durations_us):
    durations_us = list(durations_us)
    return _each_step(lambda job, number: job.python(30, durations_us[number]))


def save(took_s=0.08):
    time.sleep(took_s)


@functools.cache
def turning_slow(has_new_line):
    """A real recording, of which the last 30 steps of 100 take five times as long."""
    with nbprofile.record(framework="none", skip=1, steps=4) as recording:
        for number in range(100):
            time.sleep(0.005 if number < 70 or has_new_line else 0.025)
            if number >= 70 and has_new_line:
                time.sleep(0.02)
            recording.step()
    return recording.run


@functools.cache
def stalling_briefly():
    """A real recording, in which samples are further apart than its stalls are long."""
    with nbprofile.record(framework="none", skip=5, steps=4) as recording:
        for number in range(300):
            time.sleep(0.004)
            if number % 5 == 4:
                save(0.009)
            recording.step()
    return recording.run


def stalling(skip):
    """A real recording with four traced steps of 80, and the sleeps' share by a stopwatch."""
    steps_s = []
    with nbprofile.record(framework="none", skip=skip, steps=4) as recording:
        for number in range(80):
            began_s = time.perf_counter()
            time.sleep(0.005)
            if number % 16 == 15:
                save()
            steps_s.append(time.perf_counter() - began_s)
            recording.step()
    return recording.run, 5 * 0.08 / sum(steps_s[3:])
