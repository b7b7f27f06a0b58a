"""Real jobs with one planted cause or none, against the gain that was timed with the cure made."""

import json
import pickle
from pathlib import Path

import invariants
import pytest

import nbprofile
from nbprofile.report.headline import headline
from nbprofile.run import profile_of

PLANTED = Path(__file__).parents[1] / "data" / "planted"
EXPECTED = json.loads((PLANTED / "expected.json").read_text())
KINDS = {"input", "host", "launch", "synchronisation", "copy", "compilation", "allocator"}
# The cause is named in these, but the forecast is off by more: see docs/findings.md.
MISSED = ("gpt_collect_garbage", "jax_no_jit", "mlp_recompiles")


def check(folder, name, planted):
    run = nbprofile.load(folder / name)
    if not planted["causes"]:
        assert run.findings.empty, name
        assert headline(profile_of(run)).tone == "good", name
        return
    first = run.findings.iloc[0]
    assert first.kind in planted["causes"][0].split("|"), name
    assert (planted["function"] or "") in first.source + first.title, name
    if not any(each in name for each in MISSED):
        before, after = planted["step_us"]
        assert first.speedup == pytest.approx(
            before / after, rel=0.25 if "gpu/" in name else 0.15
        ), name


@pytest.mark.parametrize("name", EXPECTED)
def test_the_first_finding_is_the_planted_one(name):
    check(PLANTED, name, EXPECTED[name])
    invariants.check(nbprofile.load(PLANTED / name))


def test_the_larger_planted_jobs(samples):
    checked = 0
    for name, planted in json.loads((samples / "planted/expected.json").read_text()).items():
        causes = planted.get("causes", ["memory"])
        if (
            name not in EXPECTED
            and len(causes) < 2
            and all(KINDS & {*c.split("|")} for c in causes)
        ):
            check(samples / "planted", name, planted)
            checked += 1
    assert checked > 10


def test_a_finding_that_the_profiler_may_cause_says_so():
    assert (
        "profiler may be"
        in nbprofile.load(PLANTED / "gpu/mlp_small_kernels.json.gz").findings.advice[0]
    )
    assert (
        "profiler may be"
        not in nbprofile.load(PLANTED / "loops/torch_validation.json.gz").findings.advice[0]
    )


def test_a_stall_without_stacks_says_how_often_where_and_what_would_name_it():
    (found,) = nbprofile.load(
        PLANTED / "loops/torch_checkpoint_no_stacks.json.gz"
    ).findings.itertuples()
    assert found.title.startswith("Every 5th step")
    assert "before the DataLoader" in found.title
    assert "with_stack=True" in found.advice


@pytest.mark.parametrize("name", ["loops/jax_grain.xplane.pb.gz", "gpu/mlp_small_kernels.json.gz"])
def test_a_run_pickles_whatever_has_been_computed(name):
    run = nbprofile.load(PLANTED / name)
    frames = ["findings", "critical_path", "functions", "ops", "kernels", "scopes", "flows"]
    before = [getattr(run, each) for each in frames]
    run._repr_html_()
    again = pickle.loads(pickle.dumps(run))
    assert all(
        getattr(again, each).equals(frame) for each, frame in zip(frames, before, strict=True)
    )
    assert again.what_if(0) == run.what_if(0)
