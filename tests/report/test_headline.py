import json
import re

import pytest
from gpu_support import LOADER, Job
from jobs import host, memory, recorded, serving
from jobs.recorded import DATA, PLANTED
from json_support import dumped, loaded, x
from xspace_support import host as xspace_host
from xspace_support import space

import nbprofile
from nbprofile import cli
from nbprofile.report.headline import headline
from nbprofile.report.memory import peak_sentence
from nbprofile.report.tables.dock import dock_tables
from nbprofile.run import profile_of
from nbprofile.widget import panels

CUPTI_ERROR = "CUPTI initialization failed: CUPTI_ERROR_NOT_INITIALIZED"


def busy(job):
    job.host(LOADER.replace("SingleProcess", "MultiProcessing"), 30, "user_annotation")
    job.layers()
    job.sync()


def test_it_is_green_when_the_hardware_is_busy():
    profile = profile_of(Job().steps(busy))
    assert headline(profile).tone == "good"
    assert "led by matmuls" in headline(profile).text
    assert "keeps up" in dock_tables(profile)["bottlenecks"].frame.advice[0].text


def test_attention_is_not_called_a_matmul():
    run = Job().steps(lambda job: job.launch("flash_fwd_kernel", 5000))
    assert "led by attention" in run.summary


def test_time_that_nothing_explains_is_not_green_and_says_what_would_explain_it():
    events = [x(f"ProfilerStep#{i}", i * 900, 900, "user_annotation") for i in range(5)]
    events += [x(LOADER, i * 900, 5, "user_annotation") for i in range(5)]
    events += [x("aten::mm", i * 900 + 5, 45) for i in range(5)]
    text, _, tone = headline(profile_of(loaded(events)))
    assert tone == "plain"
    assert re.search(r"7\d% between ops and 1\d% unexplained", text)
    assert "with_stack=True" in text


def test_missing_events_come_first_in_the_widget_and_on_the_command_line(tmp_path, capsys):
    job = Job()
    job.steps(busy, 20)
    (tmp_path / "cut.json").write_bytes(dumped(job.events)[:20_000])
    opening = nbprofile.show(nbprofile.load(tmp_path))._opening["headline"]
    assert opening["text"].startswith(
        "Events are missing: the file is cut short. Of what is there:"
    )
    assert opening["tone"] == "bad"
    cli.main(["summary", str(tmp_path)])
    assert capsys.readouterr().out.splitlines()[1].startswith("Events are missing")


def test_missing_events_come_with_the_verdict_on_what_is_there():
    whole = Job().steps(host.pause)
    text, _, tone = headline(profile_of(Job().steps(host.pause, ERROR=[CUPTI_ERROR])))
    assert tone == "bad"
    assert text == (
        "Events are missing: the profiler reported an error. Of what is there: "
        + headline(profile_of(whole)).text
    )


@pytest.mark.parametrize(("error", "tone"), [(CUPTI_ERROR, "good"), ("The buffer is full", "bad")])
def test_a_job_on_the_cpu_misses_nothing_when_the_gpus_tracer_fails(error, tone):
    run = host.on_the_cpu(ERROR=[error])
    assert run.notices.kind.tolist() == ["profiler_error"]
    assert headline(profile_of(run)).tone == tone
    assert ("Events are missing" in run.summary) == (tone == "bad")
    assert "The model's ops take 100% of step time on the CPU" in run.summary


@pytest.mark.parametrize(
    ("job", "begins"),
    [
        (lambda: host.on_the_cpu(**host.A100), "The model runs on the CPU"),
        (host.without_device_activity, "Events are missing: none of the GPU's work was recorded."),
        (
            host.on_an_untraced_device,
            "Events are missing: the host waits for a device whose work was not recorded. Of what "
            "is there: The host waits for the device for ",
        ),
    ],
)
def test_a_trace_without_a_devices_work_says_why(job, begins):
    assert job().summary.startswith(begins)


def test_a_job_on_an_unrecorded_gpu_is_not_said_to_run_on_the_cpu():
    assert "on the CPU" not in host.without_device_activity().summary


@pytest.mark.parametrize(
    "name",
    ["long_shuffle_fill", "cache_first_pass", "cache_first_epoch", "distributed_healthy"],
)
def test_a_pipeline_that_keeps_up_leads_with_that(name):
    assert recorded.load(DATA / f"tf_data/2.22/{name}.xplane.pb.gz").summary.startswith("Not input")


@pytest.mark.parametrize("name", ["prefetch", "no_markers", "after_shuffle_fill"])
def test_so_do_the_healthy_samples(samples, name):
    summary = recorded.load(samples / f"tfdata/healthy_{name}.xplane.pb").summary
    assert summary.startswith("Not input-bound") and "unexplained" not in summary


def test_a_pipeline_whose_loop_is_not_recorded_is_not_unexplained():
    events = [("Iterator::Root", 10_000 * step, 200, {"id": 1}) for step in range(30)]
    text, _, tone = headline(profile_of(nbprofile.load(xspace_host({"python": events}))))
    assert (text, tone) == ("Not input-bound: steps wait 2% of their time for input.", "plain")


@pytest.mark.parametrize("faulty", [0, 1])
def test_the_step_time_is_that_of_the_host_that_is_named(faulty, tmp_path):
    """The host with the fault is the faster of the two, and they do not wait for each other."""
    steps = [lambda job: (job.layers(40), job.sync())] * 2
    steps[faulty] = lambda job: (job.host(LOADER, 6990), job.layers(), job.sync())
    for name, step in zip(("a", "b"), steps, strict=True):
        job = Job()
        job.steps(step)
        (tmp_path / f"{name}.pt.trace.json").write_bytes(dumped(job.events, host_name=name))
    text, more, _ = headline(profile_of(nbprofile.load(sorted(tmp_path.iterdir()))))
    assert f"steps on {'ab'[faulty]} wait" in text
    assert more.startswith("6 steps of about 10 ms.")


def without_steps():
    """One pass of 9 ms. CUPTI records its wait on the thread, and again on the stream."""
    job = Job()
    job.layers(3, 3000)
    start = job.now
    host.within(job, "aten::item", job.sync, "cpu_op")
    job.events.append(x("Stream Sync", start + 1, job.now - start - 2, "cuda_sync", 0, 7))
    return loaded(job.events)


def test_a_run_without_steps_has_a_verdict():
    text, more, tone = headline(profile_of(without_steps()))
    assert text.startswith("The accelerator computes for 100% of the run")
    assert (more, tone) == (
        "No steps were found. Checked: stalls, compiling, launching and kernels.",
        "good",
    )


def test_its_table_counts_each_moment_once():
    table, *_ = dock_tables(profile_of(without_steps()), with_path=True).values()
    spent_us = table.frame.set_index("name").per_step_us
    assert spent_us.sum() == pytest.approx(9000, rel=0.005)
    assert spent_us[["gemm0", "gemm1", "gemm2"]].tolist() == pytest.approx([3000] * 3, rel=0.005)


def test_a_real_run_without_steps(samples):
    run = recorded.load(samples / "public/nsight_2gpu_nccl.sqlite.gz")
    assert run.steps.empty
    assert "%" in headline(profile_of(run)).text
    table, *_ = dock_tables(profile_of(run), with_path=True).values()
    assert 0 < table.frame.filter(like="share").sum().item() <= 1 + 1e-9


def test_the_profilers_own_cost_is_said_to_be_left_out():
    assert "the profiler's own cost" in host.launching(200, kernel_us=10, launch_us=17).summary


def test_what_ended_the_job_is_the_whole_headline():
    run = recorded.planted("gpu_memory/memory_out_of_memory.json.gz")
    assert headline(profile_of(run)).text == run.findings.title[0]
    profile = profile_of(memory.failing_with_rounded_blocks())
    assert "peaks at 120 MiB (110 MiB as requested)" in peak_sentence(profile)


def test_the_latency_is_shown_everywhere(capsys):
    run, path = recorded.generated("greedy"), str(DATA / "generate/greedy.json.gz")
    first, later = f"{run.steps.first_token_us[0] / 1000:.1f} ms", "3.97 ms"
    sentence = f"1 prefill and 5 decode steps: time to first token {first}, then {later} per token."
    assert sentence in headline(profile_of(run)).more
    assert sentence in repr(run)
    figures, _, *_, table = panels.build(panels.Shown(profile_of(run)), "steps")
    assert {("to the first token", first), ("per token", later)} <= set(figures.values)
    assert {"phase", "first_token_us"} <= set(table.columns)

    cli.main(["summary", path])
    assert "Time to first token" in capsys.readouterr().out
    cli.main(["summary", "--json", path])
    (said,) = json.loads(capsys.readouterr().out)["latency"]
    assert said["per_token_us"] == pytest.approx(3970, abs=10)


def test_a_servers_time_to_the_first_token_is_a_lower_bound():
    assert "first token at least 28.2 ms, then 2.16 ms per token" in repr(serving.three_prompts())


def test_the_summary_has_the_gain_and_the_users_functions(capsys):
    cli.main(["summary", str(PLANTED / "loops/torch_validation.json.gz")])
    text = capsys.readouterr().out
    assert "× faster without it" in text.splitlines()[1]
    assert "validate" in text.partition("Your functions")[2].partition("\n\n")[0]


def test_each_map_has_its_own_name_and_share():
    names = ["Iterator::Root" + "::Map" * depth for depth in range(4)]
    lengths = [1000, 1000, 750, 100]
    events = [
        (name, step * 1100, length, {"id": depth + 1, **({"parent_id": depth} if depth else {})})
        for step in range(30)
        for depth, (name, length) in enumerate(zip(names, lengths, strict=True))
    ]
    profile = profile_of(nbprofile.load(xspace_host({"python": events})))
    rows = dock_tables(profile)["bottlenecks"].frame
    assert rows.name.tolist() == ["Map 2 of 3", "Map 3 of 3", "Map 1 of 3"]
    assert "91% of their time for input, 59% for Map 2 of 3" in headline(profile).text


def test_the_profilers_own_span_does_not_lead_the_names():
    run = loaded([x("PyTorch Profiler (0)", 0, 100, "Trace", 2), x("work", 5, 10, "other")])
    assert dock_tables(profile_of(run))["names"].frame.name.tolist() == ["work"]


def test_a_gap_is_framed():
    run = recorded.planted("loops/torch_checkpoint_no_stacks.json.gz")
    start, end = dock_tables(profile_of(run))["findings"].frame.go[0]["window"]
    assert end - start > 50_000
    assert run.events.query("@start < start_us < @end and duration_us < 50_000").shape[0] < 50


def test_device_work_that_names_no_op_has_a_row():
    ops = [("dot.1", 0, 3, {"tf_op": "jit(f)/dot_general"}), ("copy.2", 3, 97)]
    run = nbprofile.load(space({"/device:TPU:0": {"XLA Ops": ops}}).SerializeToString())
    (table,) = panels.build(panels.Shown(profile_of(run)), "ops:Device ops")
    assert table.frame.share.tolist() == pytest.approx([0.97, 0.03])
    assert run.events.name[table.events(0)].tolist() == ["copy.2"]


def test_kernels_go_by_name_with_their_shapes_beneath():
    def step(job):
        job.launch("once", 300, grid=[1, 1, 1])
        for size in range(4):
            job.launch("often", 100, grid=[size, 1, 1])

    by_class, by_name, by_shape = panels.build(
        panels.Shown(profile_of(Job().steps(step))), "ops:Kernels"
    )
    assert by_class.frame[["kind", "share", "calls"]].values.tolist() == [["other", 1, 30]]
    assert by_name.frame[["name", "shapes"]].values.tolist() == [["often", 4], ["once", 1]]
    assert len(by_name.events(0)) == 24
    assert by_shape.frame.name.tolist() == ["often"] * 4 + ["once"]


def test_kernels_that_were_all_left_out_get_no_view():
    def views(kernel_ts):
        kernel = x("gemm", 0, 5, "kernel", 0, 7) | {"ts": kernel_ts}
        return repr(
            panels.build(
                panels.Shown(profile_of(loaded([x("aten::mm", 0, 9, "cpu_op"), kernel]))), "ops"
            )
        )

    assert "ops:Kernels" in views(3)
    assert "ops:Kernels" not in views("lost")
