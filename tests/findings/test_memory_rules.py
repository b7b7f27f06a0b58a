"""Leaks, failed requests, fragmentation and a nearly full device: each only where it is."""

import collections
import re

import invariants
import pytest
from jobs import memory, recorded
from jobs.memory import TRAIN, validate
from snapshot_support import ACTIVATION, CALL, LAYERS, MAIN, MIB, TORCH, WEIGHT, Job, planted

from nbprofile.analysis.memory import savings
from nbprofile.analysis.memory.roles import Role
from nbprofile.report.headline import leading
from nbprofile.run import profile_of

KINDS = ("out_of_memory", "fragmentation", "leak", "memory")
GIB = 2**30


def claims(run):
    return {each.kind: each.claim for each in profile_of(run).findings if each.kind in KINDS}


def checked(run):
    invariants.check(run)
    return claims(run)


def of(gpu, capacity=None):
    return checked(memory.run_of(gpu, capacity))


def stated_gib(pattern, message):
    """A size in PyTorch's error, which has two decimals."""
    amount, unit = re.search(pattern.format(r"([\d.]+) (\wiB)"), message).groups()
    return pytest.approx(float(amount) / (1024 if unit == "MiB" else 1), abs=0.005)


@pytest.mark.parametrize("name", planted())
def test_each_planted_cause_is_found_only_where_it_is(name, request):
    run, right = recorded.copy_or_sample(name, request), planted()[name]
    cause = right.get("cause") or (right["leak"] and "leak")
    kinds = ["out_of_memory"] * bool(right.get("out_of_memory")) + [cause] * (cause in KINDS)
    found = claims(run)
    assert list(found) == kinds == run.findings.kind[: len(kinds)].tolist()
    if kinds:
        assert leading(profile_of(run)).kind == kinds[0]
    # The GPU's traces have no stacks.
    if cause in KINDS and ("pickle" in name or not name.startswith("gpu_memory")):
        assert found[cause].source.function == (right.get("function") or right["leak"])
    if right.get("leak"):
        kept = found["leak"].evidence.leak.bytes_per_step
        assert kept == pytest.approx(right["leak_bytes_per_step"], rel=0.005)
    if said := right.get("out_of_memory"):
        usage, failure, _ = found["out_of_memory"].evidence
        assert failure.requested_bytes / GIB == stated_gib("allocate {}", said)
        assert failure.used_bytes / GIB == stated_gib("memory {} is allocated", said)
        # These jobs set a limit on the process, so the device itself had room.
        room = failure.device_free_bytes or usage.allocator.capacity_bytes - failure.reserved_bytes
        assert room > failure.tried_bytes
    if cause == "fragmentation":
        unused = found[cause].evidence.failure.unused_bytes
        assert unused / GIB == stated_gib("and {} is reserved", said)


def kept_a_step(found):
    return found["leak"].evidence.leak.bytes_per_step


def steps_left(found):
    each = found["leak"].evidence.usage.allocator
    return (each.capacity_bytes - each.peak_allocated_bytes) / kept_a_step(found)


def test_a_leak_is_the_callers_and_not_the_layers():
    found = checked(memory.leaking())
    assert str(found["leak"].source) == "train.py:31 in validate"
    assert (kept_a_step(found), steps_left(found)) == pytest.approx((LAYERS * ACTIVATION, 100))


def test_the_call_that_two_kept_stacks_share_is_named():
    def report(job, _step):
        for helper in ("/job/metrics.py:5:accuracy", "/job/metrics.py:9:confusion"):
            job.alloc(MIB, MAIN, TRAIN, "/job/metrics.py:20:report", helper)

    assert str(of(Job().run(6, report))["leak"].source) == "metrics.py:20 in report"


def test_a_leak_in_every_fourth_step_is_spread_over_all():
    job = Job().run(14, lambda job, step: step % 4 or validate(job, step))
    assert kept_a_step(of(job)) == pytest.approx(LAYERS * ACTIVATION / 4, rel=0.005)


def test_a_long_history_gives_the_same_rate():
    job = Job().run(600, lambda job, _: job.alloc(MIB, MAIN, TRAIN))
    assert kept_a_step(of(job)) == pytest.approx(MIB, rel=0.005)


def test_an_inference_loop_leaks_without_any_steps():
    job = Job()
    for _ in range(6):
        batch = job.alloc(MIB, MAIN, "/job/train.py:50:predict")
        job.forward("/job/train.py:51:predict")
        job.free(batch, MAIN)
    assert str(of(job)["leak"].source) == "train.py:51 in predict"


def test_what_is_no_leak():
    queue, listed = collections.deque(), []

    def bounded(job, _step):
        queue.append(job.alloc(8 * MIB, MAIN, TRAIN))
        if len(queue) > 5:
            job.free(queue.popleft(), MAIN, TRAIN)

    def cleared(job, step):
        listed.append(job.alloc(8 * MIB, MAIN, TRAIN))
        while step % 6 == 5 and listed:
            job.free(listed.pop(), MAIN, TRAIN)

    def losses(job, _step):
        job.alloc(4, MAIN, TRAIN)

    def once(job, step):
        return step == 4 and validate(job, step)

    for steps, between in ((7, bounded), (17, cleared), (9, losses), (6, once)):
        assert not of(Job().run(steps, between)), between
    layer_after_layer = Job()
    layer_after_layer.forward(TRAIN, layers=24)
    assert not of(layer_after_layer)


def test_xla_leaks_only_what_it_still_holds_at_the_end():
    found = checked(memory.leaking_in_xla())
    assert list(found) == ["leak"]
    assert (kept_a_step(found), steps_left(found)) == pytest.approx((MIB, 100))
    assert not checked(memory.leaking_in_xla(is_freed=True))
    assert not checked(memory.leaking_in_xla(thread="tf_data_iterator_resource"))


def test_an_error_has_the_request_the_line_and_what_held_the_rest():
    (error,) = checked(memory.failing_in_forward()).values()
    usage, failure, leak = error.evidence
    assert (str(error.source), leak) == ("model.py:41 in forward", None)
    assert (failure.requested_bytes, failure.used_bytes) == (64 * MIB, 156 * MIB)
    assert not failure.went_on
    assert usage.by_role(failure.moment) == {
        Role.activation: 12 * ACTIVATION,
        Role.optimizer: 2 * LAYERS * WEIGHT,
        Role.parameter: LAYERS * WEIGHT,
    }
    saved = savings.at(usage, failure.moment)
    assert (saved.recomputation.freed_bytes, saved.half_batch_bytes) == (99 * MIB, 60 * MIB)


@pytest.mark.parametrize("max_entries", [0, 555])
def test_an_error_that_a_leak_caused_has_that_leak(max_entries):
    found = checked(memory.failing_after_a_leak(max_entries))
    assert list(found) == ["out_of_memory", "leak"]
    usage, _, leak = found["out_of_memory"].evidence
    assert str(usage.locate(leak.caller)) == "train.py:31 in validate"
    assert leak.kept["bytes"].sum() == 20 * LAYERS * ACTIVATION


def test_an_error_has_the_figures_of_pytorchs_message_beside_those_requested():
    # What blocks hold beyond their requests is not free, so this is no fragmentation.
    (error,) = checked(memory.failing_with_rounded_blocks()).values()
    usage, failure, _ = error.evidence
    assert (failure.requested_bytes, failure.tried_bytes) == (4 * MIB, 20 * MIB)
    assert failure.used_bytes == usage.allocator.peak_allocated_bytes == 120 * MIB
    assert usage.allocator.bytes_in_use[failure.moment] == usage.allocator.peak_bytes == 110 * MIB


def test_a_little_slack_is_no_fragmentation():
    job = Job().run(1)
    job.forward(TRAIN, layers=40)
    job.fail(2 * MIB, MAIN, TRAIN)
    assert sum(job.segments.values()) - job.used > 2 * MIB
    assert list(of(job)) == ["out_of_memory"]


def test_the_largest_free_piece_and_the_line_that_pins_it():
    # Segments of 300 MiB each hold a block of 160 MiB.
    found = claims(recorded.planted("gpu_memory/memory_fragmented.pickle.gz"))
    assert found["fragmentation"].evidence.largest_free_bytes == 140 * MIB
    assert str(found["fragmentation"].source) == "record_memory.py:46 in fragment"
    assert str(found["out_of_memory"].source) == "record_memory.py:47 in fragment"


def test_a_reserve_that_fills_the_device_for_nothing_is_fragmentation():
    assert list(checked(memory.reserving(115 * MIB))) == ["fragmentation"]
    assert not checked(memory.reserving(200 * MIB))


def test_a_workspace_that_cudnn_does_without_is_no_error():
    job, convolution = Job(), (MAIN, CALL, f"{TORCH}/nn/modules/conv.py:543:_conv_forward")
    job.fail(9000 * MIB, *convolution)
    job.free(job.alloc(MIB, *convolution))
    assert not of(job.run(1))
    job.fail(9000 * MIB, MAIN, TRAIN)
    assert of(job.run(1))["out_of_memory"].evidence.failure.went_on


def test_when_nearly_full_the_savings_follow_the_roles():
    def saved(run):
        usage = checked(run)["memory"].evidence.usage
        return savings.at(usage, usage.allocator.peak)

    job = Job().run(2)
    assert not of(job, capacity=2 * job.peak)
    assert saved(memory.nearly_full()).recomputation.freed_bytes == (LAYERS - 1) * 9 * MIB
    with_states = saved(memory.nearly_full(more_states=60))
    assert with_states.state_bytes == 60 * 9 * MIB + 2 * LAYERS * WEIGHT
    assert with_states.recomputation is None
