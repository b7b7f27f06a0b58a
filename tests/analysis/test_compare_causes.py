"""What `compare` counts as a change, and what it blames for one."""

import json
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from compare_support import OPS, event, run, scaled, trace
from jobs import recorded

import nbprofile
from nbprofile import compare
from nbprofile.execution.history import History
from nbprofile.frameworks.recorders import RECORDING
from nbprofile.run import profile_of


def test_the_parts_add_up_to_the_change():
    found = compare(*(recorded.planted(f"loops/torch_{n}.json.gz") for n in ("healthy", "metrics")))
    parts = found._outcome.table("parts")
    assert parts["new"].sum() / parts["base"].sum() == pytest.approx(found.step_ratio)
    assert found.lines["function"][0] == "update_metrics"


@pytest.mark.parametrize(
    ("base", "new", "function"),
    [
        ("torch_healthy.json.gz", "torch_validation.json.gz", "validate"),
        ("jax_healthy.xplane.pb.gz", "jax_generator.xplane.pb.gz", "augment"),
        ("jax_healthy.xplane.pb.gz", "jax_recompiles.xplane.pb.gz", "update"),
    ],
)
def test_a_planted_function_is_named_both_ways(base, new, function):
    base, new = (recorded.planted(f"loops/{name}") for name in (base, new))
    assert compare(base, new).regressed and function in compare(base, new).summary
    assert (
        compare(new, base).summary.startswith("Faster") and function in compare(new, base).summary
    )


@pytest.mark.once
def test_every_planted_cure_is_a_regression_when_undone(samples):
    planted, count = samples / "planted", 0
    for name, right in json.loads((planted / "expected.json").read_text()).items():
        if not right.get("causes") or right["step_us"][0] < 1.25 * right["step_us"][1]:
            continue
        cured = {
            "gpu": name.replace(".", "_cured.", 1),
            "loops": "loops/jax_healthy.xplane.pb.gz"
            if "jax" in name
            else "loops/torch_healthy.json.gz",
            "ranks": "ranks/ranks_healthy",
        }[name.partition("/")[0]]
        found = compare(recorded.load(planted / cured), recorded.load(planted / name))
        named = [right["function"] or "", *right.get("stragglers", [])]
        assert found.regressed and all(each in found.summary for each in named), found.summary
        assert "Profiler" not in found.summary and "sets the pace" not in repr(found)
        count += 1
    assert count > 25


def test_a_lone_recompilation_is_no_one_off():
    slow = recorded.planted("gpu/jax_recompiles.xplane.pb.gz")
    (sample,) = compare(slow, slow)._outcome.sides[0]
    assert sample.timing.step_us == pytest.approx(slow.steps["duration_us"].mean())


def test_nor_is_a_stall_that_a_finding_blames():
    stalled = run(wait=[10] * 9 + [30_010] + [10] * 10)
    assert stalled.findings["kind"].tolist() == ["input"]
    found = compare(run(wait=10), stalled)
    assert found.regressed and found.step_ratio == pytest.approx(2510 / 1010)


RANDOM = np.random.default_rng(0).uniform(0, 1, 8) ** 4 * 30 + 1


@pytest.mark.parametrize(
    ("base", "new"),
    [([1, 1, 9] * 3, [1, 1, 9] * 3), ([1, 1, 9] * 3, [1, 9, 1] * 4), (RANDOM, RANDOM)],
    ids=["every third", "out of step", "the same batches"],
)
def test_steps_that_all_differ_hide_no_doubling(base, new):
    def of(scale, factor, seed):
        return run(scaled(factor), len(scale), scale=scale, jitter=0.02, seed=seed)

    assert compare(of(base, 1, 0), of(new, 2, 1)).regressed
    assert not compare(of(base, 1, 0), of(new, 1, 1)).regressed


def test_a_window_that_catches_one_more_stall_is_no_regression():
    base, new = (run(steps=count, scale=([1, 1, 1, 19] * 4)[:count]) for count in (15, 16))
    found = compare(base, new)
    assert found.step_ratio > 1.15 and not found.regressed


def generating(slower, tokens):
    """A prefill of 180 ms, and as many of its eleven tokens of 3 ms as are asked for."""
    whole = nbprofile.load(path := recorded.DATA / "field/faster_decode/after.json")
    events, starts = json.loads(path.read_text())["traceEvents"], whole.steps["start_us"].tolist()
    zero = min(each["ts"] for each in events if "dur" in each)
    edge = zero + starts[1]
    events = [e for e in events if e.get("ts", 0) < zero + [*starts, 1e12][tokens + 1]]
    for each in (each for each in events if each.get("ts", 0) >= edge):
        each.update(ts=edge + (each["ts"] - edge) * slower, dur=each.get("dur", 0) * slower)
    return nbprofile.load(json.dumps({"traceEvents": events}).encode())


def test_each_phase_is_compared_with_itself():
    assert compare(generating(1, 11), generating(1, 5)).step_ratio == pytest.approx(1, abs=0.01)
    found = compare(generating(1, 5), generating(1.5, 5))
    assert found.step_ratio < 1.05 and found.regressed
    assert "a token takes 50% longer" in found.summary


def with_history(traced, untraced_us=(), wait_us=0):
    """As if `record()` had made it, and gone on for more steps."""
    steps = traced.steps
    times_ps = (np.append(steps["duration_us"], untraced_us) * 1e6).astype(int)
    number, none = np.arange(len(times_ps)), np.zeros(len(times_ps), int)
    stored = SimpleNamespace(facts=SimpleNamespace(is_by_time=False, source={}))
    columns = number, times_ps.cumsum() - times_ps, times_ps, number < len(steps)
    history = History(*columns, none, none + wait_us * 10**6, none, none, stored)
    history.lines = lambda *_: {}
    profile_of(traced).execution.history = lambda _: history
    return traced


def test_untraced_steps_give_the_speed_where_both_sides_have_them():
    base, new = with_history(run(), [800] * 30), with_history(run(scaled(1.5)), [800] * 30)
    assert compare(base, new).step_ratio == pytest.approx(1)
    assert compare(run(), new).step_ratio == pytest.approx(1.5)


def test_waiting_for_a_core_is_the_machine():
    slower = OPS | {"aten::mm": 1400}
    found = compare(with_history(run()), with_history(run(slower), wait_us=1000))
    assert not found.regressed and "waiting for a core" in found.summary
    assert compare(with_history(run()), with_history(run(slower), wait_us=400)).regressed


def test_so_is_a_pool_that_waits_for_cores_to_do_the_same_work():
    def of(factor, wait_us, shape):
        made = run(scaled(factor), shape=shape)
        trace, load = profile_of(made).trace, {"wall_us": 1000, "core_wait_us": wait_us}
        trace.properties[trace.hosts[0], RECORDING] = {"load": load, "settings": {"cores": 2}}
        return made

    assert not compare(of(1, 0, [8, 8]), of(2, 1000, [8, 8])).regressed
    assert compare(of(1, 1000, [8, 8]), of(2, 1000, [8, 8])).regressed
    assert compare(of(1, 0, None), of(2, 1000, None)).regressed


def test_so_is_one_ops_change_where_the_same_code_ran_on_the_same_shapes():
    def of(mm_us):
        return run(OPS | {"aten::mm": mm_us}, shape=[64, 64])

    assert compare(of(400), of(700)).regressed
    found = compare(with_history(of(400)), with_history(of(700)))
    assert not found.regressed and "machine" in found.summary
    found = compare(with_history(of(400)), with_history(of(2400)))
    assert found.regressed and "aten::mm" in found.summary


def test_other_threads_are_no_cause():
    def beside(ops):
        events = json.loads(trace(ops))["traceEvents"]
        length = sum(ops.values())
        polls = (
            event("epoll", 1000 + i * length, length, "python_function", tid=7) for i in range(20)
        )
        return json.dumps([*events, *polls]).encode()

    assert "epoll" not in repr(compare(beside(OPS), beside(OPS | {"aten::mm": 900})))


def feeding(shape, dtype="float", **header):
    def make(name, start, duration):
        is_lookup = name == "aten::embedding"
        dims = [[99, 8], shape] if is_lookup else [[shape[0] * shape[1], 8], [8, 8]]
        types = [dtype, "long int" if is_lookup else dtype]
        return [event(name, start, duration, **{"Input Dims": dims, "Input type": types})]

    costs = {"aten::embedding": 100, "aten::mm": shape[0] * shape[1]}
    return json.dumps(json.loads(trace(costs, make=make)) | header).encode()


@pytest.mark.parametrize(
    ("new", "row", "said"),
    [
        (feeding([32, 50]), ["batch size", "16", "32"], "A sample takes 6% less time."),
        (feeding([16, 64]), ["sequence length", "50", "64"], "sequence length from 50 to 64"),
        (feeding([16, 50], "double"), ["dtype", "float32", "float64"], "float32 to float64"),
        (feeding([16, 50], with_stack=1), ["record.stacks", "False", "True"], "options: stacks"),
    ],
    ids=["batch", "length", "dtype", "option"],
)
def test_what_was_set_otherwise(new, row, said):
    found = compare(feeding([16, 50]), new)
    assert found.settings.to_numpy().tolist() == [row] and said in found.summary
    assert compare(new, new).settings.empty


JOB = """import time, nbprofile
def train(count):
    for number in nbprofile.batches(range(count)):
{}        time.sleep(0.004)
"""


def watched(tmp_path, added, count, **options):
    (path := tmp_path / f"job{len(added)}.py").write_text(JOB.format(added))
    train = runpy.run_path(str(path))["train"]
    with nbprofile.record(framework="none", **options) as recording:
        train(count)
    return recording.run


def test_lines_match_by_their_text_though_an_edit_moved_them(tmp_path):
    found = compare(watched(tmp_path, "", 8), watched(tmp_path, "        time.sleep(0.1)\n", 8))
    lines = found.lines.set_index("text")[["line", "base_line", "status"]]
    assert lines.index[0] == "time.sleep(0.1)"
    assert lines.loc["time.sleep(0.1)"].tolist() == [4, 0, "new"]
    assert lines.loc["time.sleep(0.004)"].tolist() == [5, 4, "matched"]
    assert found.regressed and ".py:4" in found.summary


def test_a_line_that_turns_slow_after_the_trace_is_named(tmp_path):
    late = "        time.sleep(0.1 * (number > 4))\n"
    found = compare(*(watched(tmp_path, added, 14, steps=4) for added in ("", late)))
    assert found.regressed and found.lines["line"][0] == 4 and ".py:4" in found.summary
