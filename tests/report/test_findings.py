"""The words of each kind of finding, and of each branch of its advice."""

import re

import pytest
from gpu_support import Job
from jobs import evidence, host, kernels, lines, memory, over_time, recorded, serving, waste
from jobs.recorded import generated, planted
from ranks_support import (
    World,
    computing,
    hanging,
    logging,
    on_one_host,
    slow_device,
    slow_input,
    transferring,
)

from nbprofile import load
from nbprofile.report import cures
from nbprofile.report.findings import phrases, telling
from nbprofile.run import profile_of

FRAGMENTED = "gpu_memory/memory_fragmented.pickle.gz"


def ranks(step, size=4, count=12):
    return load(World(size).steps(step, count).files())


def late(is_late, size=4):
    return ranks(logging(lambda rank, step: 6000 * is_late(rank, step)), size)


def compiling(world, _):
    world.ranks[1].host("backend_compile", 6000, "")
    world.compute()
    world.meet()


def tiny_messages(world, _):
    world.compute()
    world.meet(transfer=3000, args={"In msg nelems": 1, "Out msg nelems": 1})


def with_a_rank_missing():
    first, _, *rest = World(4).steps(logging(lambda rank, _: 3000 * (rank == 1))).files()
    return load([first, *rest])


def hung():
    return load(World(4).steps(logging(lambda *_: 0), 6).steps(hanging, 1).files())


# By the type of the evidence: a job, a part of the finding's title with its gain, and parts of its
# advice. "…" stands for any text, and a part that begins with "!" must be absent.
TOLD = {
    "HostInput": [
        (host.loading,
         "Input-bound: steps wait 75% of their time for DataLoader; up to 4.…× faster",
         "num_workers=0", "num_workers=4,"),
        (lambda: host.loading(workers=True), "Input-bound", "workers cannot keep up",
         "os.cpu_count()"),
        (lambda: planted("loops/jax_grain.xplane.pb.gz"), "Input-bound", "is in decode_record",
         "grain.ReadOptions"),
        (lambda: planted("loops/jax_generator.xplane.pb.gz"), "for augment (in the batch iterator)",
         "Make batches ahead of time"),
    ],
    "Collections": [
        (over_time.collecting, "Every 4th step stalls for 40 ms in Python's garbage collector, "
         "mostly set off in train (fit.py:30)", "gc.set_threshold"),
        (lambda: over_time.collecting(explicit=1, every=1), "Each step spends 40 ms in "
         "gc.collect() in train (fit.py:30)", "Take it out of the loop", "gc.freeze()"),
        (lambda: over_time.collecting(every=11), "nearly all in one collection", "more steps"),
    ],
    "HeldGil": [
        (over_time.behind_a_thread, "waits for the GIL for …, while the thread poller holds it in "
         "poll (fit.py:50), calling Queue.empty", "block on an Event"),
    ],
    "NoCore": [
        (over_time.preempted, "other work has the cores", "No line of the job is at fault"),
        (lambda: over_time.preempted(throttled_us=50_000), "its container is throttled",
         "quota of its 2 cores"),
    ],
    "TooManyThreads": [
        (lambda: over_time.preempted(**over_time.CROWDED), "32 threads take turns on 2 cores",
         "OMP_NUM_THREADS=2"),
    ],
    "Growth": [
        (over_time.more_ops, "Steps get slower, from … over … steps, mostly in hook (fit.py:40)",
         "Each step runs 2 more ops", "remove()"),
        (lambda: over_time.lasting(range(1000, 13_000, 1000)), "Steps get slower", "a history"),
    ],
    "Stall": [
        (lambda: over_time.stalling(skip=1)[0], "stall… in save (…), calling time.sleep",
         "No traced step has it"),
    ],
    "Task": [
        (host.in_a_span, "Each step spends 9.3 ms in send_report: 93% of step time. 14",
         "Record with Python stacks"),
        (host.saving, "Every 4th step stalls for 12 ms in save, called from train_step (fit.py:1)",
         "Saving blocks", "async_save", "!with_stack"),
        (lambda: host.calling("<built-in function sleep>", "geometric_augment"),
         "Each step spends 3 ms in geometric_augment (track.py:5)", "No cure is known",
         "!metrics"),
        (lambda: host.calling("<built-in function sleep>", "sync_latest_weights"),
         "in sync_latest_weights", "No cure is known", "!validation"),
        (lambda: host.calling("<built-in function collect>"), "", "garbage collector",
         "gc.freeze()"),
        (lambda: host.calling("torchmetrics/metric.py(9): compute"), "", "once an epoch"),
        (lambda: host.calling("wandb/sdk/wandb_run.py(9): log"), "", "Logging blocks"),
        (lambda: host.calling("tokenizers/base.py(9): encode"), "", "Tokenize once"),
        (lambda: host.calling("PIL/Image.py(9): rotate"), "", "cache the result"),
        (lambda: host.tracing(is_new=False), "!compiled", "builds a tf.data pipeline",
         "predict_on_batch"),
        (host.preprocessing, "on the CPU in aten::upsample_bilinear2d, which costs",
         "host's memory"),
        (host.offloading, "on the CPU in aten::addcdiv_ and 1 other op",
         "optimizer runs on the CPU"),
        (lambda: host.slow_call("cudaHostAlloc"), "60 ms inside cudaHostAlloc,",
         "longer than a launch"),
        (host.pausing, "Each step spends", "does not show why", "!less often", "!seen once"),
        (lambda: host.pausing(1), "The only step spends", "does not show why", "seen once"),
        (lambda: host.pausing(1, before_us=10), "% of the run."),
        (lambda: host.pausing(1, before_us=90_000), "% of the time from the first op to the last."),
        (lambda: planted("loops/torch_checkpoint_no_stacks.json.gz"),
         "Every 5th step…before the DataLoader", "with_stack=True"),
        (lambda: planted("loops/torch_validation.json.gz"), "validate", "If it is validation",
         "!profiler may be"),
        (lambda: generated("calls_stacks"), "Between one call and the next, the host spends 50"),
        (lambda: generated("slow_streamer"), "detokenize", "stream on another thread"),
    ],
    "FirstUse": [
        (host.starting, "First use takes 300 ms, once, mostly in cudaFree", "before recording"),
    ],
    "Compiling": [
        (lambda: host.tracing(is_new=True),
         "predict_step is compiled again in 10 of 10 steps, for 60 ms: 60%", "tf.constant"),
        (lambda: planted("loops/jax_recompiles.xplane.pb.gz"), "update is compiled again",
         "jax_explain_cache_misses"),
        (host.compiling_once, "Compiling takes 300 ms, once", "does not slow later steps",
         "TORCHINDUCTOR_CACHE_DIR"),
        (host.tuning, "cuDNN benchmarks new shapes…in 6 of 12 steps", "cudnn.benchmark = False"),
        (serving.compiling, "is compiled again", "generate once before serving"),
    ],
    "Allocations": [
        (lambda: planted("gpu/gpt_empty_cache.json.gz"), "Allocating and freeing", "empty_cache()"),
    ],
    "Waiting": [
        (host.reading, "times a step…mostly in aten::item in log_norms (fit.py:6)",
         "loss.detach()"),
        (host.sending, "mostly in aten::copy_", "non_blocking=True", "!loss.detach()"),
        (serving.reading, "The host waits", "waits for each token", "--disable-overlap-schedule"),
    ],
    "Launches": [
        (lambda: host.launching(100, 5, 30), "Launch-bound…600 kernels of about 5 µs",
         "reduce-overhead"),
        (host.graph_breaks, "Launch-bound", "3 separate graphs", "fullgraph=True"),
        (lambda: host.launching(3, 100, 400), "The host's ops keep", "Use larger batches"),
        (lambda: planted("gpu/mlp_small_kernels.json.gz"), "Launch-bound", "profiler may be"),
        (serving.launch_bound, "Launch-bound", "--cuda-graph-max-bs-decode "),
        (lambda: serving.launch_bound(serving.vllm(0, 1)), "Launch-bound", "enforce_eager=False"),
    ],
    "TinyOps": [
        (host.tiny_ops, "Starting 29… ops a step of about 4 µs costs more than their computing",
         "Vectorise it"),
    ],
    "Model": [
        (lambda: lines.without_framework((5, 9000, "tree.fit(x, y)", "sklearn: Ridge.fit")),
         "Most time is spent in train (fit.py:5), calling Ridge.fit: 100% of the run.",
         "no gain is forecast"),
    ],
    "Owner": [
        (host.in_an_unknown_call, "is idle for…while the host is in PjitFunction(f)",
         "No cure is known"),
    ],
    "Gaps": [
        (host.with_gaps, "is idle for 50% of step time, with work already queued.",
         "launched in time"),
        (lambda: host.with_gaps(are_lost=True), "the profile does not say why",
         "were not recorded"),
    ],
    "UnusedGpu": [
        (lambda: host.on_the_cpu(**host.A100),
         "runs on the CPU, for 100% of step time…A100-SXM4-40GB is unused", 'model.to("cuda")'),
    ],
    "ThirtyTwoBits": [
        (kernels.in_float32, "Matmuls run in float32, without Tensor Cores", "16 times as fast",
         "torch.bfloat16", "TF32 takes one line", "!GradScaler"),
        (lambda: kernels.in_float32("Tesla T4"), "", "torch.float16", "GradScaler", "!TF32"),
        (lambda: kernels.in_float32("NVIDIA GeForce RTX 4090"), "", "torch.bfloat16", "!TF32"),
        (lambda: kernels.in_float32("NVIDIA Z9000"), "faster or more", "torch.bfloat16",
         "!times as fast"),
        (kernels.in_tf32, "Convolutions run in TF32", "channels_last"),
        (kernels.partly_in_float32, "", "outside autocast"),
        (lambda: planted("gpu/jax_highest_precision.xplane.pb.gz"), "in loss", "jnp.bfloat16",
         "!autocast"),
        (lambda: serving.in_float32("NVIDIA H200"), "", 'LLM(..., dtype="bfloat16")'),
        (lambda: serving.in_float32("Tesla T4"), "", 'LLM(..., dtype="float16")'),
    ],
    "WrittenScores": [
        (lambda: planted("gpu/gpt_attention_by_hand.json.xz"), "Attention in forward",
         "F.scaled_dot_product_attention("),
        (kernels.falling_back, "writes its scores", "falls back on plain ops"),
    ],
    "NoCache": [
        (lambda: generated("no_cache"), "No KV cache", "use_cache=True"),
    ],
    "Misaligned": [
        (lambda: kernels.of_width(4875), "A size of 4,875…faster padded to 4,928",
         "Pad 4,875 to 4,928", "nn.Linear(hidden, 4928)"),
        (lambda: Job().steps(kernels.misaligned), "no multiple of 8", "record_shapes=True"),
    ],
    "Transposes": [
        (lambda: planted("gpu/resnet_channels_first.json.xz"), "NCHW and NHWC",
         "torch.channels_last"),
    ],
    "Chains": [
        (kernels.chained, "Chains of up to 4 elementwise kernels", "torch.compile(model)"),
    ],
    "Unfused": [
        (lambda: kernels.updating("AdamW"), "in 40 kernels a step",
         "torch.optim.AdamW(model.parameters(), fused=True)"),
        (lambda: kernels.updating("Lion"), "Lion updates", "torch.compile(optimizer.step)"),
    ],
    "LeadingOp": [
        (lambda: kernels.led_by("sort"), "One op, sort, takes 70%…if it took half as long",
         "shapes"),
    ],
    "Switch": [
        (waste.blocking, "CUDA_LAUNCH_BLOCKING seems to be on", 'os.environ.pop("CUDA_LAUNCH'),
    ],
    "Unused": [(waste.not_frozen, "(train.py:9) computes gradients for 1,000 parameters",
                "requires_grad_(False)")],
    "UnusedGraph": [(waste.inferring, "no backward pass in the recording", "torch.no_grad()")],
    "DenseUpdate": [(waste.dense, "all 100,000 rows…at most 125", "SparseAdam", "momentum")],
    "Recomputed": [
        (waste.recomputing, "faster without it, if memory allows", "a trade", "!Try"),
        (lambda: waste.recomputing(2**32), "faster without it.", "turn checkpointing off", "Try"),
        (lambda: waste.recomputing(2**30), "again: 25% of step time.", "keep it", "!Try"),
    ],
    "Padded": [
        (waste.padded, "80% of each batch…padded to the longest", "pad_sequence", "!like length"),
        (lambda: waste.padded(100), "faster in buckets by length", "sorted(rows, key=len)"),
    ],
    "Float64": [(waste.in_float64, "float64…or more in float32", "model.float()")],
    "Subnormals": [
        (lambda: waste.subnormal(4), "4.0× slower on this CPU…flushed", "set_flush_denormal"),
        (lambda: waste.subnormal(1.04), "cost this CPU next to nothing", "set_flush_denormal"),
    ],
    "Copies": [
        (lambda: kernels.copying("HtoD (Pageable -> Device)"), "from pageable memory",
         "pin_memory=True"),
        (lambda: kernels.copying("HtoD (Pinned -> Device)"), "from pinned memory", "already pinned",
         "!pin_memory=True"),
        (lambda: kernels.copying("DtoH (Device -> Pageable)"), "to the host",
         "fetch them less often"),
        (lambda: kernels.copying("DtoD"), "within the device…faster if they took no time",
         "in place", "!batch"),
    ],
    "Straggler": [
        (lambda: late(lambda r, _: r == 2),
         "rank 2 holds the others back by 6…in write_logs (train.py:9)", "Every rank waits"),
        (lambda: late(lambda r, _: r > 0), "rank 1, rank 2 and rank 3 hold the others back"),
        (lambda: late(lambda r, _: r > 0, 8), "rank 3 and 4 more hold"),
        (lambda: late(lambda r, s: r == 1 and s % 4 == 2), "in every 4th step"),
        (lambda: late(lambda r, s: r == 1 and s in (3, 4, 9)), "in 3 of 12 steps"),
        (lambda: late(lambda r, s: r == s % 4), ("The ranks take turns", "!rank ")),
        (lambda: ranks(slow_input), "waiting for input", "its shard of the data"),
        (lambda: ranks(computing(duration=22_000), 2),
         "slower kernels: on the same shapes they take 22× as long, gemm", "clock rates"),
        (lambda: ranks(computing(duration=2000, grid=16), 2),
         "more work: its kernels have other shapes", "Share the work out"),
        (lambda: ranks(computing(calls=8), 2), "more work: 2.0× as many calls of gemm",
         "Share the work out"),
        (lambda: load(on_one_host(World(3).steps(slow_device))), "12 holds the others back"),
        (lambda: ranks(compiling), "rank 1 holds the others back…compiling", "Pad the batches"),
    ],
    "Hang": [
        (hung, "rank 2 never joins the all_reduce…in evaluate (train.py:20)",
         "TORCH_DISTRIBUTED_DEBUG"),
    ],
    "Transfers": [
        (lambda: ranks(transferring(3000), count=8),
         "8 all_reduce calls of 3.81 MiB, at a bus bandwidth of 2 GB/s.…if compute overlapped",
         "Start them earlier", "no_sync()", "!slower rank"),
        (lambda: ranks(transferring(16_000)), "375 MB/s.…if they took no time",
         "too little compute"),
        (lambda: ranks(transferring(3000, trains=False)), "Transfers", "fewer devices",
         "!gradient"),
        (with_a_rank_missing, "at least", "may be waiting for a slower rank"),
        (lambda: ranks(tiny_messages), "calls of 4 B, which take 3 ms each", "cost latency"),
    ],
    "OutOfMemory": [
        (memory.failing_in_forward,
         "Out of memory on cuda:0: a request for 64 MiB in forward (model.py:41) failed. 156 "
         "MiB was in use, with 120 MiB of activations, 24 MiB of optimizer state and 12 MiB of "
         "parameters; 108 MiB of it comes from model.py:12 in forward.",
         "Recomputing the activations of the module at model.py:12–13 would free about 99 MiB. "
         "Halving the batch would free about 60 MiB. An optimizer with 8-bit state would free "
         "about 18 MiB.\n"),
        (memory.failing_after_a_leak, "A leak in validate (train.py:31) held 800 MiB",
         "Cure the leak first"),
        (memory.failing_with_rounded_blocks,
         "a request for 4 MiB…(PyTorch tried to allocate 20 MiB for it). "
         "120 MiB (110 MiB as requested) was in use"),
        (memory.going_on_after_an_error, "and the job went on", "check that tensor's shape"),
        (lambda: planted(FRAGMENTED), "not in one piece", "Cure the fragmentation first",
         "a limit on the process"),
        (lambda: planted("gpu_memory/memory_out_of_memory.json.gz"), "", "a limit on this one",
         "with_stack=True"),
    ],
    "Fragmented": [
        (lambda: planted(FRAGMENTED), "The largest was 140 MiB", "expandable_segments:True"),
        (lambda: memory.reserving(115 * 2**20),
         "its reserve grew to 110 MiB of the device's 115 MiB"),
    ],
    "Leaking": [
        (memory.leaking, ": 40 MiB more is kept…will be full in about 100 steps",
         "results.append(output.detach().cpu())"),
        (lambda: planted("gpu_memory/memory_leak.pickle.gz"), "will double", "torch.no_grad()"),
        (lambda: planted("memory/memory_leak.json.gz"), "keep_predictions", "deque"),
        (memory.leaking_in_xla,
         "kept on GPU 0 after each step. Its 106 MiB will be full in about 100 steps",
         "float(loss)"),
    ],
    "NearlyFull": [
        (memory.nearly_full, "Memory is nearly full",
         "A slightly larger batch may fail. Recomputing the activations of the module at "
         "model.py:12–13 would free about 27 MiB."),
        (lambda: memory.nearly_full(more_states=60), "",
         "An optimizer with 8-bit state would free about 423 MiB", "!Recomputing"),
    ],
}  # fmt: skip


def told(run, name):
    """The title and the advice of the first finding with that type of evidence."""
    profile = profile_of(run)
    by_type = {type(each.claim.evidence).__name__: each for each in reversed(profile.findings)}
    words = telling.tell(profile, by_type[name])
    return telling.with_gain(words, by_type[name]), words.advice.as_text()


def check(text, parts):
    for part in [parts] if isinstance(parts, str) else parts:
        pattern = ".*".join(map(re.escape, part.removeprefix("!").split("…")))
        assert bool(re.search(pattern, text)) != part.startswith("!"), (part, text)


def test_every_teller_is_in_the_table():
    assert set(TOLD) == {each.__name__ for each in telling._BY_EVIDENCE}


@pytest.mark.parametrize(
    ("name", "row"), [(name, row) for name, rows in TOLD.items() for row in range(len(rows))]
)
def test_what_is_told(name, row):
    job, in_title, *in_advice = TOLD[name][row]
    title, advice = told(job(), name)
    assert any(map(str.isdigit, title)) and advice
    check(title, in_title)
    check(advice, in_advice)


@pytest.mark.parametrize(
    ("job", "jax", "tensorflow"),
    [
        (host.saving, "orbax.checkpoint", "tf.train.CheckpointOptions"),
        (host.compiling_once, "jax_compilation_cache_dir", "TF_XLA_FLAGS"),
        (host.reading, "jax.device_get", "metric.update_state"),
        (host.pausing, "python_tracer_level=1", "python_tracer_level=1"),
        (lambda: host.launching(100, 5, 30), "jax.jit(", "jit_compile=True"),
        (lambda: host.launching(3, 100, 400), "jax.lax.scan", "steps_per_execution"),
        (lambda: host.on_the_cpu(**host.A100), "jax.devices()", "list_physical_devices"),
        (kernels.in_float32, "jnp.bfloat16", '"mixed_bfloat16"'),
        (
            lambda: planted("gpu/gpt_attention_by_hand.json.xz"),
            "jax.nn.dot_product_attention",
            "jit_compile=True",
        ),
        (lambda: kernels.of_width(4875), "nn.Dense(4928)", "keras.layers.Dense(4928)"),
        (lambda: planted("gpu/resnet_channels_first.json.xz"), '"NHWC"', "set_image_data_format"),
        (kernels.chained, "jax.jit(", "jit_compile=True"),
        (lambda: kernels.copying("HtoD"), "jax.device_put", "prefetch_to_device"),
        (lambda: ranks(transferring(3000)), "optax.MultiSteps", "gradient_accumulation_steps"),
    ],
)
def test_the_code_fits_the_framework(job, jax, tensorflow, monkeypatch):
    run = job()
    name = type(evidence(run)).__name__
    for framework, code in (("jax", jax), ("tensorflow", tensorflow)):
        for module in phrases, cures:
            monkeypatch.setattr(module, "framework_of", lambda _, framework=framework: framework)
        check(told(run, name)[1], [code, "!torch"])


@pytest.mark.parametrize(
    ("step", "ours", "theirs"),
    [
        (host.pause, "stacks=True", "with_stack=True"),
        (kernels.misaligned, "shapes=True", "record_shapes=True"),
    ],
)
def test_advice_to_record_again_names_the_option_of_what_recorded(step, ours, theirs, tmp_path):
    job = Job()
    assert f"Record with {theirs} " in job.steps(step).findings.advice[0]
    assert f"Record with {ours} " in host.recorded_by_nbprofile(job, tmp_path).findings.advice[0]


@pytest.mark.parametrize(
    ("name", "kind", "said"),
    [
        (
            "public/torch_resnet50_workers0.pt.trace.json.gz",
            "precision",
            "Once it does, this gains",
        ),
        ("recorded/llama_generate_h200.json.gz", "launch", 'cache_implementation="static"'),
    ],
)
def test_the_advice_for_larger_recordings(samples, name, kind, said):
    assert said in recorded.load(samples / name).findings.set_index("kind").advice[kind]
