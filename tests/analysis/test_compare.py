"""`compare`, on traces with planted costs and on real pairs."""

import gzip
import json
import math
from collections import Counter

import numpy as np
import pytest
from compare_support import (
    OPS,
    allocating,
    as_hlo,
    event,
    layers,
    plain,
    run,
    scaled,
    shaped,
    trace,
    without_and_with_hlo,
)
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from jobs import memory, recorded
from snapshot_support import MIB, planted

import nbprofile
from nbprofile import ProfileError, compare


def row(frame, name, column="name"):
    (found,) = frame[frame[column] == name].itertuples()
    return found


def leader(found, table):
    """The name that changed most, and by how much."""
    first = found._outcome.table(table).iloc[0]
    return first["name"], pytest.approx(first["delta"], rel=0.005)


def as_kernel(name, start, duration):
    return [
        event("aten::mm", start, 2),
        event("cudaLaunchKernel", start, 1, "cuda_runtime", correlation=start),
        event(name, start + 2, duration - 2, "kernel", pid=0, tid=7, correlation=start),
    ]


def hlo_pairs(base, new):
    ops = compare(run(base, make=as_hlo), run(new, make=as_hlo)).ops.query("level == 'hlo'")
    return {(each.base_name, each.name, each.status): each.delta_us for each in ops.itertuples()}


def test_runs_of_different_lengths_compare_by_the_step():
    found = compare(run(steps=7), run(OPS | {"aten::add": 550}, steps=40))
    assert found.step_ratio == pytest.approx(1.3)
    assert found.regressed is True
    first = found.ops.iloc[0]
    assert first["name"] == "aten::add"
    assert list(first[["base_us", "new_us", "delta_us"]]) == pytest.approx([250, 550, 300])
    assert found.ops["delta_us"][1:].abs().max() < 1e-6
    assert not found._outcome.looks_like_machine


@pytest.mark.parametrize(
    "scale", [[30, 4] + [1] * 18, [1.4] + [1] * 19, [1] * 9 + [12] + [1] * 10, [1] * 19 + [0.1]]
)
def test_warm_up_and_one_offs_are_left_out(scale):
    found = compare(run(), run(scale=scale))
    assert found.step_ratio == pytest.approx(1)
    assert found.ops["delta_us"].abs().max() < 1e-6
    assert found._outcome.sides[1][0].counts.tolist() == [each == 1 for each in scale]


def test_a_stall_that_recurs_counts():
    found = compare(run(wait=10, steps=40), run(wait=[10, 10, 10, 2010] * 10, steps=40))
    assert found.step_ratio == pytest.approx(1510 / 1010)
    assert found.regressed
    assert (leader(found, "parts"), leader(found, "stages")) == (
        ("input", 500),
        ("DataLoader", 500),
    )


@pytest.mark.parametrize(
    ("extra", "threshold", "regressed"),
    [(30, 0.05, False), (80, 0.05, True), (80, 0.1, False), (30, 0, True), (-100, 0, False)],
)
def test_the_threshold(extra, threshold, regressed):
    new = run(OPS | {"aten::mm": 400 + extra}, jitter=0.005, seed=1)
    assert compare(run(jitter=0.005), new, threshold=threshold).regressed is regressed


def test_a_slowdown_within_the_noise_is_no_regression():
    new = run(OPS | {"aten::mm": 500}, scale=[0.8, 1.2] * 3, steps=6)
    found = compare(run(scale=[0.8, 1.2] * 3, steps=6), new)
    assert found.step_ratio == pytest.approx(1.1)
    assert not found.regressed
    assert found.interval[0] < 1


def test_the_interval_is_welchs():
    base, new = np.array([1, 1.02, 0.98, 1.04, 0.96]), np.array([2, 2.04, 1.96, 2.08, 1.92])
    found = compare(run({"op": 1e4}, 5, scale=base), run({"op": 1e4}, 5, scale=new))
    # Equal relative spreads give 8 degrees of freedom, for which tables have 2.306.
    margin = math.exp(2.306 * math.sqrt(2 * base.var(ddof=1) / 5))
    assert found.interval == pytest.approx((2 / margin, 2 * margin))


@pytest.mark.once
def test_the_interval_usually_holds_the_true_ratio():
    slower = OPS | {"aten::mm": 900}
    pairs = [(run(jitter=0.08, seed=i), run(slower, jitter=0.08, seed=100 + i)) for i in range(60)]
    intervals = [compare(*pair).interval for pair in pairs]
    assert sum(low < 1.5 < high for low, high in intervals) >= 52
    assert max(high / low for low, high in intervals) < 1.2


@pytest.mark.parametrize("factor", [1.25, 0.8])
def test_when_all_ops_move_alike_it_looks_like_the_machine(factor):
    options = {"jitter": 0.01, "shape": [64, 64]}
    found = compare(run(**options), run(scaled(factor), seed=1, **options))
    assert found._outcome.looks_like_machine
    assert found.interval[0] < 1 < found.interval[1]
    assert not found.regressed


def test_the_machine_does_not_excuse_everything():
    assert compare(shaped(1), shaped(2)).regressed
    assert compare(run(), run(scaled(1.35))).regressed, "without shapes, the inputs may be larger"
    consistent = compare([shaped(1), shaped(1.01)], [shaped(1.25), shaped(1.26)])
    assert consistent.regressed
    assert consistent._outcome.looks_like_machine


@pytest.mark.parametrize(
    "options",
    [
        {"ops": scaled(1.25), "shape": [80, 64]},
        {"ops": scaled(1.2) | {"aten::sort": 100}},
        {"ops": scaled(1.15), "wait": 150},
        {"ops": scaled(1.15) | {"aten::sum": 330}},
    ],
    ids=["shapes", "new op", "input", "one op"],
)
def test_a_changed_program_is_not_blamed_on_the_machine(options):
    found = compare(run(shape=[64, 64]), run(**{"shape": [64, 64]} | options))
    assert found.regressed
    assert not found._outcome.looks_like_machine


def test_reruns_give_the_noise():
    def rerun(factor, extra=0):
        return run(
            {name: cost * factor for name, cost in (OPS | {"aten::mm": 400 + extra}).items()}
        )

    assert compare(rerun(1), rerun(1, 150)).regressed
    noisy = compare([rerun(f) for f in (0.85, 1, 1.15)], [rerun(f, 150) for f in (0.85, 1, 1.15)])
    assert noisy.step_ratio == pytest.approx(1.15, abs=0.002)
    assert row(noisy.ops, "aten::mm").delta_us == pytest.approx(150, abs=1)
    assert not noisy.regressed
    quiet = compare([rerun(f) for f in (0.99, 1, 1.01)], [rerun(f, 150) for f in (0.99, 1, 1.01)])
    assert quiet.regressed


def test_one_step_proves_only_a_large_change():
    assert not compare(run(steps=1), run(OPS | {"aten::mm": 600}, steps=1)).regressed
    assert compare(run(steps=1), run(OPS | {"aten::mm": 1400}, steps=1)).regressed
    assert compare(run(jitter=0.01), run(OPS | {"aten::mm": 600}, steps=1)).regressed


def test_recordings_without_steps_compare_whole():
    found = compare(plain(100), plain(500))
    assert found.step_ratio == pytest.approx(3)
    assert leader(found, "owners") == ("parse", 400)
    assert not found._outcome.has_steps
    for frame in (found.ops, found.kernels, found.scopes):
        assert frame.empty
        assert {"base_us", "new_us", "delta_us"} <= set(frame)
    with pytest.raises(ProfileError, match=r"has steps and .* has none"):
        compare(run(), plain(100))


def test_the_slowest_host_sets_the_pace(tmp_path):
    for folder, costs in (("base", (400, 400)), ("new", (400, 900))):
        (tmp_path / folder).mkdir()
        for host, cost in zip("ab", costs, strict=True):
            (tmp_path / folder / f"{host}.trace.json").write_bytes(trace(OPS | {"aten::mm": cost}))
    found = compare(tmp_path / "base", tmp_path / "new")
    assert found.step_ratio == pytest.approx(1.5)
    assert row(found.ops, "aten::mm").new_us == pytest.approx(900)


def test_renumbered_instructions_are_matched_by_what_made_them():
    base = {"fusion.12 jit(f)/a/mul": 100, "fusion.14 jit(f)/b/add": 200, "dot.3 jit(f)/c/dot": 50}
    new = {"fusion.14 jit(f)/a/mul": 400, "fusion.12 jit(f)/b/add": 200, "dot.3 jit(f)/d/dot": 70}
    assert hlo_pairs(base, new) == pytest.approx(
        {
            ("fusion.12", "fusion.14", "matched"): 300,
            ("fusion.14", "fusion.12", "matched"): 0,
            ("", "dot.3", "new"): 70,
            ("dot.3", "dot.3", "vanished"): -50,
        }
    )


def test_with_no_metadata_instructions_are_matched_by_order_and_time():
    base = {"fusion.8": 100, "fusion.9": 900, "fusion.10": 30}
    new = {"fusion.8": 100, "fusion.9": 300, "fusion.10": 900, "fusion.11": 30}
    assert hlo_pairs(base, new) == pytest.approx(
        {
            ("fusion.8", "fusion.8", "matched"): 0,
            ("", "fusion.9", "new"): 300,
            ("fusion.9", "fusion.10", "matched"): 0,
            ("fusion.10", "fusion.11", "matched"): 0,
        }
    )


def test_layers_are_matched_when_a_model_is_built_again():
    base = layers({"net/dense": 100, "net/dense_1": 200})
    again = compare(base, layers({"net_1/dense_9": 100, "net_1/dense_10": 600}))
    assert row(again.scopes, "net_1/dense_10", "scope").base_scope == "net/dense_1"
    assert row(again.scopes, "net_1/dense_10", "scope").delta_us == pytest.approx(400)
    longer = compare(base, layers({"net/dense": 100, "net/dense_1": 900, "net/dense_2": 200}))
    assert row(longer.scopes, "net/dense_2", "scope").status == "new"


def test_kernels():
    base = run({"sgemm": 500, "fusion_3": 100, "old": 52}, make=as_kernel)
    found = compare(base, run({"sgemm": 800, "fusion_5": 110}, steps=9, make=as_kernel))
    assert found.kernels["name"].tolist() == ["sgemm", "old", "fusion_5"]
    assert found.kernels["delta_us"].tolist() == pytest.approx([300, -50, 10])
    assert found.kernels["status"].tolist() == ["matched", "vanished", "matched"]


def test_peak_memory():
    peaks = compare(allocating(MIB), allocating(3 * MIB))._outcome.table("memory")
    assert peaks[["base", "new"]].values.tolist() == [[MIB, 3 * MIB]]


def test_the_lines_that_account_for_a_change_in_peak():
    found = compare(*memory.before_and_after_a_cache())
    assert not found.regressed
    lines = found._outcome.table("peak_lines")
    assert lines[["base", "new"]].sum().tolist() == [81 * MIB, 131 * MIB]
    assert lines["name"][lines["delta"] != 0].tolist() == ["data.py:7 in cache"]


def test_a_real_leak_accounts_for_the_higher_peak():
    names = [f"memory/memory_{name}.json.gz" for name in ("steady", "leak")]
    found = compare(*map(recorded.planted, names))
    base, new = (planted()[name]["peak_bytes"] for name in names)
    assert found._outcome.table("memory")[["base", "new"]].values.tolist() == [[base, new]]
    assert leader(found, "peak_lines") == ("record_leaks.py:13 in keep_predictions", new - base)


@pytest.mark.parametrize(
    ("key", "is_resized"), [("grid", True), ("block", False), ("registers per thread", False)]
)
def test_only_a_kernels_grid_tells_of_other_shapes(key, is_resized):
    def launched(value):
        def make(*op):
            *host, kernel = as_kernel(*op)
            kernel["args"] |= {"grid": 8, "block": 128, "registers per thread": 32, key: value}
            return [*host, kernel]

        return run({"gemm": 400}, make=make)

    assert (
        compare(launched(16), launched(64))._outcome.table("kernels").is_resized.any() == is_resized
    )


@pytest.mark.parametrize("threshold", [-0.1, math.nan, math.inf, "5%", None, True])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(ProfileError, match=r"such as 0\.05"):
        compare(run(), run(), threshold=threshold)


def test_sides_that_cannot_be_compared_are_refused(tmp_path):
    with pytest.raises(ProfileError, match="list of new runs is empty"):
        compare(run(), [])
    with pytest.raises(ProfileError, match=r"gone\.json"):
        compare(tmp_path / "gone.json", run())
    with pytest.raises(ProfileError, match="no duration"):
        compare(run(), json.dumps([event("instant", 5, 0)]).encode())


def test_only_the_documented_members_are_public():
    public = {name for name in dir(compare(run(), run())) if name[0] != "_"}
    frames = {"lines", "settings", "ops", "kernels", "scopes"}
    assert public == {"step_ratio", "interval", "regressed", "summary", *frames}


def test_names_stay_text():
    found = compare(run(), run(OPS | {"<img src=x>\x1b[2J": 900}))
    assert "<img src=x>" not in found._repr_html_()
    assert "&lt;img src=x&gt;" in found._repr_html_()
    assert "\x1b" not in repr(found)


def test_as_a_cells_last_value_it_shows_one_widget_and_a_snapshot():
    shell = InteractiveShell.instance()
    try:
        shell.user_ns["found"] = compare(run(), run(OPS | {"aten::mm": 900}))
        with capture_output() as captured:
            shell.run_cell("found").raise_error()
        summary = shell.user_ns["found"].summary
    finally:
        InteractiveShell.clear_instance()
    snapshot, widget = (output.data for output in captured.outputs)
    assert "aten::mm" in snapshot["text/html"]
    assert snapshot["text/plain"].startswith(summary)
    assert "application/vnd.jupyter.widget-view+json" in widget


@pytest.fixture(scope="module")
def jax(samples):
    names = ("", "_rerun", "_busy_machine", "_wide_mlp")
    return [recorded.load(samples / f"recorded/jax_train{name}.xplane.pb") for name in names]


def test_real_reruns_are_no_regression(jax):
    first, rerun, busy, _ = jax
    assert not compare(first, rerun).regressed
    for pair in ((first, busy), (busy, rerun), ([first, rerun], busy)):
        found = compare(*pair)
        assert not found.regressed
        assert found._outcome.looks_like_machine


def test_a_wider_mlp_is_a_regression(jax):
    *reruns, wide = jax
    for base in (*reruns, reruns, reruns[1:]):
        found = compare(base, wide)
        assert found.regressed
        assert found.scopes["scope"][0] == "mlp"


def test_workers_are_a_gain_in_input(samples):
    files = [samples / f"public/torch_resnet50_workers{n}.pt.trace.json.gz" for n in (0, 4)]
    none, four = map(recorded.load, files)
    found = compare(none, four)
    assert found.interval[1] < 1
    assert (leader(found, "parts")[0], leader(found, "stages")[0]) == ("input", "DataLoader")
    assert compare(four, none).regressed

    totals = Counter()
    for each in json.loads(gzip.decompress(files[0].read_bytes()))["traceEvents"]:
        if each.get("cat") == "Kernel":
            totals[each["name"]] += each["dur"]
    for name, total_us in totals.most_common(5):
        assert row(found.kernels, name).base_us == pytest.approx(total_us / 6)


def test_different_frameworks_compare_by_step_time():
    keras, torch = nbprofile.example("keras"), nbprofile.example("torch")
    found = compare(keras, torch)
    medians = [each.steps["duration_us"].median() for each in (keras, torch)]
    assert found.step_ratio == pytest.approx(medians[1] / medians[0], rel=0.05)
    assert set(found.ops.status) == {"new", "vanished"}


def test_a_side_without_hlo_does_not_make_the_other_sides_scopes_new():
    bare, whole = without_and_with_hlo()
    result = compare(bare, whole)
    assert result.scopes.empty
    assert set(result.ops.status) == {"matched"}
    assert result._outcome.one_side_lacks_hlo
    assert not compare(whole, whole)._outcome.one_side_lacks_hlo
