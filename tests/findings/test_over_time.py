"""Pauses, growth, and stalls over the whole block."""

import time

import numpy as np
import pytest
from jobs import evidence, over_time

import nbprofile
from nbprofile.attribution.over_time.pauses import _settled
from nbprofile.run import profile_of
from nbprofile.trace.arrays import ints
from nbprofile.trace.intervals import Intervals


def share_of(run, activity):
    path, steps = run.critical_path, run.steps
    path = path[path["step"].isin(steps["step"][~steps["warmup"]])]
    return path["duration_us"][path["activity"] == activity].sum() / path["duration_us"].sum()


def test_collections_are_not_blamed_on_a_line_that_is_quick():
    run = over_time.collecting()
    (found,) = run.findings.itertuples()
    assert (found.kind, found.source) == ("garbage_collection", "fit.py:30 in train")
    # Three collections of 40 ms, beside twelve steps of about 3.2 ms.
    assert found.saving_share == pytest.approx(120 / (120 + 12 * 3.2), abs=0.03)
    assert found.saving_share == pytest.approx(share_of(run, "garbage_collection"), abs=0.01)


def test_a_slow_line_answers_for_the_collections_that_it_sets_off():
    (found,) = over_time.collecting(own_us=10_000).findings.itertuples()
    assert found.kind == "host" and found.title.startswith("Each step spends 20")
    assert "50% of this time is Python's garbage collector" in found.advice


def test_one_full_collection_forecasts_no_gain():
    assert over_time.collecting(every=11).findings["speedup"].tolist() == [1]


def test_one_full_collection_does_not_hide_what_every_step_does():
    slow, once = over_time.collecting(every=11, own_us=1000).findings.itertuples()
    assert (slow.kind, once.kind) == ("host", "garbage_collection")
    # Twelve steps of 3.1 ms and this 1 ms, and one collection of 40 ms.
    assert slow.speedup == pytest.approx(4.1 / 3.1, rel=0.03)
    assert "45% of step time" in once.title


def test_waiting_for_a_core_is_no_lines_fault():
    run = over_time.preempted()
    (found,) = run.findings.itertuples()
    assert (found.kind, found.source) == ("contention", "")
    assert found.saving_share == pytest.approx(share_of(run, "waiting_for_core"), abs=0.01)
    assert found.saving_share == pytest.approx(80 / (80 + 12 * 3.1), abs=0.03)


def test_on_a_busy_machine_a_cure_gains_what_it_would_on_a_quiet_one():
    busy, quiet = (over_time.slow_line(wait_us).findings for wait_us in (12_000, 0))
    assert (busy["kind"].tolist(), quiet["kind"].tolist()) == (["host", "contention"], ["host"])
    assert busy["speedup"][0] == pytest.approx((3.1 + 20) / 3.1, rel=0.05)
    assert busy["speedup"][0] == pytest.approx(quiet["speedup"][0], rel=0.01)


def test_short_waits_for_a_core_are_no_finding_and_no_stall():
    assert over_time.preempted(2200).findings.empty


def test_a_few_threads_on_a_busy_machine_are_not_too_many():
    run = over_time.preempted(threads=5, core_wait_us=450_000)
    assert type(evidence(run)).__name__ == "NoCore"


def test_the_thread_that_holds_the_gil_is_the_source():
    (found,) = over_time.behind_a_thread().findings.itertuples()
    assert (found.kind, found.source) == ("contention", "fit.py:50 in poll")
    assert found.saving_share == pytest.approx(5 / 8.1, abs=0.02)


def test_waits_for_the_gil_keep_their_length_and_leave_the_ops():
    free = Intervals(ints([0, 20, 50]), ints([10, 30, 60]))
    moved = _settled(Intervals(ints([22, 35]), ints([28, 43])), free)
    assert (moved.start_ps.tolist(), moved.end_ps.tolist()) == ([6, 20], [10, 30])


def test_ops_that_pile_up_are_cured_back_to_before_the_recording():
    def step_us(hooks):
        return 3100 + 500 * hooks

    (found,) = over_time.more_ops(age=3).findings.itertuples()
    assert (found.kind, found.source) == ("growth", "fit.py:40 in hook")
    assert found.speedup == pytest.approx(step_us(np.arange(4, 16)).mean() / step_us(1), rel=0.1)


@pytest.mark.parametrize(
    "durations_us",
    [[100] * 6 + [3000] * 6, [500, 1500, 2500, 3500] * 3, range(3000, 3600, 50)],
    ids=["a change of pace", "sorted batches", "a slight drift"],
)
def test_what_is_no_growth(durations_us):
    assert "growth" not in over_time.lasting(durations_us).findings["kind"].tolist()


@pytest.mark.parametrize("has_steps", [True, False])
def test_growth_outside_the_trace_and_with_no_steps(has_steps):
    with nbprofile.record(framework="none", steps=3 if has_steps else None) as recording:
        for number in range(24):
            time.sleep(0.012)
            time.sleep(0.012 + 0.002 * number)
            if has_steps:
                recording.step()
    found = recording.run.findings.set_index("kind").loc["growth"]
    assert found["source_text"] == "time.sleep(0.012 + 0.002 * number)"


@pytest.mark.parametrize("skip", [1, 13], ids=["none is traced", "one in four is traced"])
def test_a_stall_has_the_frequency_of_the_whole_block(skip):
    run, share = over_time.stalling(skip)
    found = run.findings.query("kind == 'host' and source.str.endswith('in save')")
    assert found["saving_share"].tolist() == [pytest.approx(share, abs=0.08)]
    assert found["title"].iloc[0].startswith("Every 16th step stalls for")
    assert "rule_failed" not in [each.kind for each in profile_of(run).notices]


def test_brief_stalls_outside_the_trace_are_not_blamed_on_the_lines_beside_them():
    found = over_time.stalling_briefly().findings
    (source,) = found["source"][found["title"].str.contains(r" stalls? for")]
    assert source.endswith("in save")


def test_a_gain_in_every_step_leaves_the_stalls_that_were_not_traced():
    run = over_time.stalling_briefly()
    traced = run.findings[~run.findings["advice"].str.contains("No traced step has it")]
    first = traced.query("kind == 'host'").iloc[0]
    # A traced step takes 4 ms, and a mean one 5.8 ms.
    assert (1 - 1 / first.speedup) / first.saving_share == pytest.approx(4 / 5.8, abs=0.1)


@pytest.mark.parametrize("has_new_line", [True, False])
def test_steps_that_stay_slow_are_stalls_only_on_a_line_that_is_new(has_new_line):
    titles = over_time.turning_slow(has_new_line).findings["title"]
    counts = titles.str.extract(r"^(\d+) of \d+ steps stall")[0].dropna().astype(int)
    assert counts[counts > 10].tolist() == [pytest.approx(30, abs=3)] * has_new_line
