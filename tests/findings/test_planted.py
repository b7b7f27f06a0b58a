"""Real jobs with one planted cause or none, against the gain that was timed with the cure made."""

import json
import lzma
import pickle

import pytest
from jobs import evidence, recorded
from jobs.recorded import PLANTED

import nbprofile
from nbprofile.report.headline import headline
from nbprofile.run import profile_of

EXPECTED = recorded.expected("planted")
KERNEL_KINDS = {"precision", "attention", "alignment", "layout", "optimizer", "fusion"}
# The cause is named in these, but the forecast is off by more: see docs/accuracy.md.
MISSED = ("gpt_collect_garbage", "jax_no_jit", "mlp_recompiles")


def check(folder, name, planted):
    run = recorded.load(folder / name)
    if not planted["causes"]:
        assert run.findings.empty, name
        assert headline(profile_of(run)).tone == "good", name
        return
    first = run.findings.iloc[0]
    assert first.kind in planted["causes"][0].split("|"), name
    seen = evidence(run)
    # Besides the line, a finding may know the function around it, or the one that is compiled.
    outer = getattr(seen, "outer", None)
    named = [first.source, outer.name if outer else "", getattr(seen, "function", "")]
    assert any((planted["function"] or "") in each for each in named), name
    if not any(each in name for each in MISSED):
        before, after = planted["step_us"]
        assert first.speedup == pytest.approx(
            before / after, rel=0.25 if "gpu/" in name else 0.15
        ), name


@pytest.mark.parametrize("name", EXPECTED)
def test_the_first_finding_is_the_planted_one(name):
    check(PLANTED, name, EXPECTED[name])


def test_the_larger_planted_jobs(samples):
    copied, checked = {name.partition(".")[0] for name in EXPECTED}, 0
    for name, planted in json.loads((samples / "planted/expected.json").read_text()).items():
        is_one_host = name.startswith(("gpu/", "loops/"))
        if is_one_host and name.partition(".")[0] not in copied and len(planted["causes"]) < 2:
            check(samples / "planted", name, planted)
            checked += 1
    assert checked >= 10


@pytest.mark.once
def test_a_cured_job_is_not_accused(samples):
    cured = list(samples.glob("planted/gpu/*_cured.*"))
    expected = json.loads((samples / "planted/expected.json").read_text())
    assert len(cured) > 10
    for path in cured:
        run, name = recorded.load(path), f"gpu/{path.name.replace('_cured', '')}"
        assert set(run.findings.kind) <= {"launch"}, path.name
        # Launching may be next in line, but only where the job left its GPU idle unprofiled too.
        if len(run.findings):
            assert expected[name]["step_us"][1] > 1.2 * run.steps.compute_us.median(), path.name


def test_both_of_two_faults_are_found(samples):
    run = recorded.load(samples / "planted/gpu/vit_float32_no_workers.json.gz")
    found = run.findings
    assert found.kind.tolist() == ["input", "precision"]
    # Its loader takes three quarters of the step, so faster kernels alone cannot gain more.
    assert found.speedup[1] < 4 / 3


def test_the_second_has_what_it_gains_once_the_first_is_cured(samples):
    run = recorded.load(samples / "planted/gpu/vit_float32_no_workers.json.gz")
    assert profile_of(run).findings[1].later_speedup > run.findings.speedup[1]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("torch_resnet50_workers4.pt.trace.json.gz", {"precision"}),
        ("torch_h100_timesformer.json.gz", {"attention"}),
        ("torch_h100_bert.json.gz", set()),
    ],
)
def test_the_kernels_of_the_public_jobs(samples, name, kinds):
    assert set(recorded.load(samples / "public" / name).findings.kind) & KERNEL_KINDS == kinds


@pytest.mark.parametrize(
    "job", ["gpt_float32", "gpt_attention_by_hand", "gpt_odd_vocabulary", "gpt_unfused_activation"]
)
def test_kernel_names_are_enough(job):
    name = f"gpu/{job}.json.xz"
    trace = json.loads(lzma.decompress((PLANTED / name).read_bytes()))
    for event in trace["traceEvents"]:
        for key in ("Input Dims", "Input type", "Concrete Inputs"):
            event.get("args", {}).pop(key, None)
    first = nbprofile.load(json.dumps(trace).encode()).findings.iloc[0]
    before, after = EXPECTED[name]["step_us"]
    assert [first.kind] == EXPECTED[name]["causes"]
    assert first.speedup == pytest.approx(before / after, rel=0.25)


def test_a_finding_has_the_size_and_the_line():
    vocabulary = evidence(recorded.planted("gpu/gpt_odd_vocabulary.json.xz"))
    assert (vocabulary.size, vocabulary.padded_size) == (50_257, 50_304)
    for name, function in [
        ("gpu/gpt_attention_by_hand.json.xz", "forward"),
        ("gpu/jax_highest_precision.xplane.pb.gz", "loss"),
    ]:
        assert recorded.planted(name).findings.source[0].endswith(f" in {function}")


def test_a_stall_without_stacks_has_its_period_and_its_neighbour():
    run = recorded.planted("loops/torch_checkpoint_no_stacks.json.gz")
    task = evidence(run)
    assert (run.findings.source.tolist(), task.recurrence.period) == ([""], 5)
    assert run.events.name[task.neighbours[1]].startswith("enumerate(DataLoader)")


@pytest.mark.parametrize("name", ["loops/jax_grain.xplane.pb.gz", "gpu/mlp_small_kernels.json.gz"])
def test_a_run_pickles_whatever_has_been_computed(name):
    run = nbprofile.load(PLANTED / name)
    frames = ["findings", "critical_path", "functions", "ops", "kernels", "scopes", "flows"]
    frames += ["efficiency", "devices"]
    before = [getattr(run, each) for each in frames]
    run._repr_html_()
    again = pickle.loads(pickle.dumps(run))
    assert all(
        getattr(again, each).equals(frame) for each, frame in zip(frames, before, strict=True)
    )
    assert again.what_if(0) == run.what_if(0)
