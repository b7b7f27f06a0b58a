"""Joining events with instructions, and instructions with lines of Python."""

import json
import linecache
import os

import pytest

import nbprofile
from nbprofile.hlo import sources
from nbprofile.hlo.model import Frame


def totals(run):
    events = run.hlo.events
    rows = zip(events.calls.tolist(), (events.total_self_ps / 1e6).tolist(), strict=True)
    return dict(zip(zip(events.module, events.instruction, strict=True), rows, strict=True))


def device_trace(process, lines):
    """JSON as XLA's profiler writes it. A line is a list of (name, start, duration, args)."""
    records = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": process}},
        {"ph": "M", "pid": 701, "name": "process_name", "args": {"name": "/host:CPU"}},
    ]
    for tid, (line, events) in enumerate(lines.items()):
        place = {"pid": 1, "tid": tid}
        records.append({"ph": "M", **place, "name": "thread_name", "args": {"name": line}})
        for name, ts, dur, args in events:
            records.append({"ph": "X", **place, "name": name, "ts": ts, "dur": dur, "args": args})
    return nbprofile.load(json.dumps({"traceEvents": records}).encode())


@pytest.mark.parametrize("file", ["jax_gpu_conv", "tpu_inference"])
def test_times_agree_with_xprof(samples, expected, file):
    run = nbprofile.load(samples / f"public/{file}.xplane.pb")
    busiest = max(run.hlo.values(), key=lambda module: module.instructions.self_us.sum())
    rows = busiest.instructions.set_index("name")
    for op in expected[f"public/{file}.xplane.pb"]["top_hlo_ops"]:
        assert rows.calls[op["name"]] == op["calls"]
        assert rows.self_us[op["name"]] == pytest.approx(op["self_us"], rel=1e-6)
    assert not run.hlo._join_problems()


def test_json_gives_the_ops_of_its_xspace_and_says_that_it_has_no_hlo(samples):
    xspace = nbprofile.load(samples / "recorded/jax_train.xplane.pb")
    as_json = nbprofile.load(samples / "recorded/jax_train.trace.json.gz")
    found = {name: total for (_, name), total in totals(as_json).items()}
    assert found == {name: pytest.approx(total) for (_, name), total in totals(xspace).items()}
    with pytest.raises(KeyError, match=r"does not embed \(jit_train_step\).*xplane\.pb"):
        as_json.hlo["jit_train_step"]


def test_cpu_ops_join_on_program_and_name(jax_run):
    # The programs share instruction names. The loop ran 5 steps, the sharded one on 4 devices.
    scan, sharded = (jax_run.hlo[name].instructions for name in ("jit_scan", "jit_sharded"))
    assert scan.calls[scan.name == "ynn_fusion"].item() == 3 * 5
    assert sharded.calls[sharded.name == "ynn_fusion"].item() == 3 * 4
    args = jax_run.args(keys=["hlo_op", "hlo_module"])
    ran = jax_run.events[(args.hlo_module == "jit_scan") & (args.hlo_op == "ynn_fusion")]
    assert scan.self_us[scan.name == "ynn_fusion"].item() == pytest.approx(ran.duration_us.sum())
    assert jax_run.hlo.events.of("jit_scan(34)", ["ynn_fusion"]).tolist() == ran.index.tolist()


def test_a_description_leaves_out_a_loops_body(jax_run):
    product = jax_run.hlo.describe("jit_scan(34)", "ynn_fusion")
    assert (product.category, product.flops) == ("matmul and convolution", 2 * 8 * 32 * 32)
    assert jax_run.hlo.describe("jit_scan(34)", "while.6").flops == 0
    assert jax_run.hlo.describe("jit_scan(34)", "absent") is None
    assert jax_run.hlo.describe("absent", "while.6") is None


def test_tpu_ops_nest_and_take_the_module_that_encloses_them():
    ops = [
        ("while.1", 0, 10, {}),
        ("%fusion.2 = f32[] fusion()", 1, 4, {}),
        ("fusion.2", 21, 2, {}),
    ]
    modules = [("jit_f(7)", 0, 11, {}), ("jit_g(8)", 20, 5, {})]
    run = device_trace("/device:TPU:0", {"XLA Modules": modules, "XLA Ops": ops})
    assert totals(run) == {
        ("jit_f(7)", "while.1"): (1, 6),
        ("jit_f(7)", "fusion.2"): (1, 4),
        ("jit_g(8)", "fusion.2"): (1, 2),
    }


def test_gpu_kernels_count_once_and_command_buffers_are_explained():
    kernels = [
        ("k1", 0, 3, {"hlo_op": "while.1::fusion.2", "hlo_module": "jit_f", "program_id": 7}),
        ("k2", 5, 9, {"hlo_op": "command_buffer_1", "hlo_module": "jit_f", "program_id": 7}),
        ("not_xla", 20, 1, {}),
    ]
    lines = {"Stream #7(Compute)": kernels, "XLA Ops": [("fusion.2", 0, 3, {})]}
    run = device_trace("/device:GPU:0", lines)
    assert totals(run) == {
        ("jit_f(7)", "fusion.2"): (1, 3),
        ("jit_f(7)", "command_buffer_1"): (1, 9),
    }
    buffers, absent = run.hlo._join_problems()
    assert buffers.startswith("75%") and "--xla_gpu_enable_command_buffer=" in buffers
    assert absent.startswith("25%") and "enable_hlo_proto" in absent


def test_a_module_that_was_not_timed_says_so(data):
    assert "no measured times" in repr(nbprofile.load(data / "tf_2.13.xplane.pb.gz").hlo)


def test_time_by_line_adds_up(jax_run):
    module = jax_run.hlo["jit_conv"]
    lines = sources.by_line(module._measures)
    wanted = module.instructions.groupby("source").self_us.sum()
    found = {str(line.frame or ""): line.self_ps / 1e6 for line in lines if line.self_ps}
    assert found == pytest.approx(wanted[wanted > 0].to_dict())
    assert next(iter(found)) == wanted.idxmax()


def test_the_users_line_is_preferred_to_a_librarys():
    instruction = nbprofile.load_hlo("ENTRY e {\n x = f32[] parameter(0)\n}")._program.entry.root
    mine = Frame("train.py", 7)
    instruction.frame = Frame("/env/lib/site-packages/flax/linear.py", 200, "call", mine)
    assert sources.own_frame(instruction) is mine


def test_source_text_comes_only_from_python_files_and_cells(tmp_path, monkeypatch):
    for name in ("model.py", "notes.txt"):
        (tmp_path / name).write_text("first\n    y = x @ w\n")
    (tmp_path / "link.py").symlink_to(tmp_path / "notes.txt")
    os.mkfifo(tmp_path / "pipe.py")
    monkeypatch.setitem(linecache.cache, "<cell 3>", (9, None, ["a\n", "b = 2\n"], "<cell 3>"))
    assert sources.line_text(Frame(str(tmp_path / "model.py"), 2)) == "y = x @ w"
    assert sources.line_text(Frame("<cell 3>", 2)) == "b = 2"
    for name in ("notes.txt", "link.py", "pipe.py", "absent.py", "nul\0.py"):
        assert sources.line_text(Frame(str(tmp_path / name), 2)) == ""
    for line in (0, -1, 3):
        assert sources.line_text(Frame(str(tmp_path / "model.py"), line)) == ""
