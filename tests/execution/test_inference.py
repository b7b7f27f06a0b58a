"""Prefill and decode steps, and the time to the first token and per token."""

import invariants
import pytest
from gpu_support import Job
from jobs import evidence, recorded, serving
from jobs.recorded import generated, load
from jobs.serving import served, vllm
from json_support import loaded, x
from nsight_support import from_pytorch

import nbprofile
from nbprofile.findings.rules.waste.kv_cache import NoCache
from nbprofile.frameworks.inference import decoding
from nbprofile.frameworks.inference.serving import SGLANG, VLLM
from nbprofile.run import profile_of

MEASURED = recorded.expected("generate")


def engine(run):
    return profile_of(run).execution.host_steps[0].passes.engine


@pytest.mark.parametrize("name", sorted(set(MEASURED) - {"classifier", "drafts"}))
def test_each_token_is_a_step_that_takes_as_long_as_the_clock_says(name):
    run, measured = generated(name), MEASURED[name]
    steps = run.steps
    assert steps.phase.tolist() == [
        phase
        for count in measured["new_tokens"]
        for phase in ["prefill", *["decode"] * (count - 1)]
    ]
    assert steps.tokens.isna().all() or steps.tokens.tolist() == measured["tokens"]
    # The clock was read before the token is chosen and streamed, which takes that job 20 ms.
    first_us = steps.first_token_us.dropna() - 20_000 * (name == "slow_streamer")
    assert first_us.tolist() == pytest.approx(measured["first_token_us"], abs=1500)
    assert steps.per_token_us.dropna().tolist() == pytest.approx(measured["per_token_us"], abs=1200)
    prefills = steps[steps.phase == "prefill"]
    assert not (prefills.warmup | prefills.outlier).any()


@pytest.mark.parametrize("name", ["greedy", "sampling_batch", "experts", "marked_calls"])
def test_prefill_is_no_stall(name):
    steps = generated(name).steps
    assert steps.duration_us[0] > 4 * steps.per_token_us.median()
    assert generated(name).findings.empty


def test_time_between_calls_is_named_but_is_no_part_of_the_first_token():
    run = generated("calls_stacks")
    (finding,), task = run.findings.itertuples(), evidence(run)
    assert "load_next_prompt" in finding.source
    assert task.recurrence.each_ps == pytest.approx(50e9, rel=0.02)
    between_calls = profile_of(run).execution.host_steps[0].between_calls
    assert (task.task.stretches - between_calls).total_ps == 0


def test_a_slow_streamer_is_found():
    (finding,) = generated("slow_streamer").findings.itertuples()
    assert finding.kind == "host"
    assert "detokenize" in finding.source


def test_decoding_without_a_cache_is_found():
    found = evidence(generated("no_cache"))
    assert isinstance(found, NoCache)
    assert found.tokens > found.new_tokens


def test_a_classifier_generates_nothing():
    assert not generated("classifier").steps.phase.any()


def test_speculative_decoding_has_steps_but_no_latency():
    steps = generated("drafts").steps
    assert len(steps) == len(MEASURED["drafts"]["tokens"])
    assert steps[["first_token_us", "per_token_us"]].isna().all(axis=None)
    assert not steps.warmup.any()


def test_vllm():
    run = serving.three_prompts()
    steps = run.steps
    assert "".join(phase[0] for phase in steps.phase) == "pdddmdddpddd"
    assert steps.tokens.tolist()[:5] == [900, 1, 1, 1, 401]
    assert steps.first_token_us.dropna().tolist() == [30_160, 15_160, 28_160]
    # The half second with no requests is no step's time.
    assert steps.per_token_us.dropna().max() == 15_160
    assert steps.per_token_us.median() == 2160
    assert not (steps.warmup | steps.outlier | steps.inferred).any()
    assert run.findings.empty
    invariants.check(run)


def test_a_server_with_no_requests_takes_no_steps():
    job = Job()
    for name in (vllm(0, 2), vllm(0, 2), vllm(0, 0), vllm(0, 0), vllm(0, 2)):
        job.events.append(x(name, job.now, 100, "user_annotation"))
        if name != vllm(0, 0):
            job.launch("gemm", 80)
        job.now += 100 if name != vllm(0, 0) else 50_000
    assert loaded(job.events).steps.duration_us.tolist() == [110, 100, 100]


def sglang_calls(*calls):
    worker = "sglang/srt/managers/tp_worker.py(7): forward_batch_generation"
    frames = [f"sglang/srt/model_executor/{each}" for each in calls]
    return *frames, {"category": "python_function", "inner": worker}


@pytest.mark.parametrize(
    ("prefill", "decode", "options"),
    [
        ("step[EXTEND bs=2 toks=64]", "step[DECODE bs=2]", {}),
        ("step[EXTEND bs=2 toks=64]", "step[TARGET_VERIFY bs=2]", {}),
        ("execute_new_1_cached_0", "execute_new_0_cached_1", {}),
        ("prefill", "decode_step", {}),
        ("step[EXTEND bs=1 toks=9]", "step[VERIFY bs=1]", {}),
        sglang_calls("model_runner.py(9): forward_extend", "cuda_graph_runner.py(9): replay"),
        sglang_calls(
            "runner/eager_runner.py(257): _execute_extend",
            "runner/eager_runner.py(228): _execute_decode",
        ),
        sglang_calls(
            "runner/prefill_cuda_graph_runner.py(2743): execute",
            "runner/decode_cuda_graph_runner.py(2073): execute",
        ),
    ],
)
def test_the_phases_that_other_marks_state(prefill, decode, options):
    run = served([(prefill, 20_000), *[(decode, 2000)] * 5] * 2, **options)
    assert run.steps.phase.tolist() == ["prefill", *["decode"] * 5] * 2
    assert run.steps.compute_us.tolist() == [20_000, *[2000] * 5] * 2
    assert not (run.steps.warmup | run.steps.outlier).any()
    assert run.findings.empty


def test_steps_of_unknown_phase_are_not_set_apart():
    frame = "vllm/v1/worker/gpu_model_runner.py(3380): execute_model"
    steps = served([(frame, 20_000), *[(frame, 2000)] * 5], "python_function").steps
    assert steps.duration_us.tolist()[:5] == [20_160, *[2160] * 4]
    assert not (steps.warmup | steps.outlier).any() and not steps.phase.any()


def test_a_launch_bound_server_is_known_by_its_engine():
    run = serving.launch_bound()
    assert (run.findings.kind.tolist(), engine(run)) == (["launch"], SGLANG)


@pytest.mark.parametrize(("model", "dtype"), [("NVIDIA H200", "bfloat16"), ("Tesla T4", "float16")])
def test_a_server_in_float32_has_the_16_bits_of_its_device(model, dtype):
    run = serving.in_float32(model)
    assert (run.findings.kind[0], engine(run)) == ("precision", VLLM)
    assert evidence(run).peaks.half_dtype == dtype


def test_a_model_that_also_learns_keeps_its_training_steps():
    def step(job):
        for name in ("prefill", "decode", "decode", "Optimizer.step#AdamW.step"):
            job.host(name, 100, "user_annotation")

    steps = Job().steps(step, 3).steps
    assert len(steps) == 3 and not steps.phase.any()


def test_generate_on_a_gpu(samples, expected, tmp_path):
    name = "recorded/llama_generate_h200.json.gz"
    run = load(samples / name)
    phases = ["prefill", *["decode"] * (expected[name]["tokens"] - 1)]
    assert run.steps.phase.tolist() == phases
    assert run.steps.tokens.tolist() == [4 * 512, *[4] * 11]
    assert run.findings.kind[0] == "launch"
    assert engine(run) == decoding.ENGINE

    # Nsight Systems would have recorded no ops, but the kernels tell the same.
    bare = nbprofile.load(from_pytorch(samples / name, False).write(tmp_path / "report.sqlite"))
    assert bare.steps.phase.tolist() == phases
    assert bare.steps.duration_us[1:].tolist() == pytest.approx(run.steps.duration_us[1:], rel=0.01)


def test_a_vllm_step_begins_when_the_unrecorded_one_before_it_ends(samples):
    run = load(samples / "public/vllm_piecewise.json.gz")
    (step,) = run.steps.itertuples()
    assert (step.phase, step.tokens) == ("mixed", 8155 + 37)
    kernels = run.events[run.events.category == "kernel"]
    assert step.duration_us == pytest.approx(kernels.duration_us.sum(), rel=0.02)
    assert run.what_if(kernels, 0.5).speedup == pytest.approx(2, rel=0.05)
    assert "idle" not in set(run.findings.kind)


def test_a_single_forward_pass_is_no_generation(samples):
    assert load(samples / "public/torch_h100_qwen.json.gz").steps.phase.tolist() == [""]
