"""Every form of a module gives one model, whose figures agree with XLA's own."""

import gzip
import importlib.util
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import nbprofile
from nbprofile import ProfileError, load_hlo
from nbprofile.run import profile_of

SHARED = ["computation", "opcode", "shape", "operands", "op_name", "source", "stack", "flops"]


def by_name(module):
    return module.instructions.set_index("name").sort_index()


def count_instructions(text):
    return len(re.findall(r"^  (?:ROOT )?%?[\w.-]+ = ", text, re.MULTILINE))


def test_proto_and_text_give_one_model(jax_run, text_of, program):
    text = text_of(f"{program}.hlo")
    embedded, parsed = by_name(jax_run.hlo[f"jit_{program}"]), by_name(load_hlo(text))
    assert len(parsed) == count_instructions(text)
    pd.testing.assert_frame_equal(embedded[SHARED], parsed[SHARED])
    # Of a custom call's attributes, the proto reader leaves out the calling convention.
    usual = parsed.opcode != "custom-call"
    pd.testing.assert_series_equal(embedded.attributes[usual], parsed.attributes[usual])


def test_costs_agree_with_jax(jax_run, jax_figures, text_of, program):
    module, wanted = jax_run.hlo[f"jit_{program}"], jax_figures[program]
    rows = module.instructions
    entry = rows[rows.computation.str.startswith("main")]
    assert module.flops == entry.flops.sum() == pytest.approx(wanted["flops"], rel=1e-3)
    # XLA does not count what a custom call reads and writes.
    counted = entry[entry.opcode != "custom-call"].bytes_accessed.sum()
    assert counted == pytest.approx(wanted["bytes_accessed"], rel=1e-2)
    lowered = load_hlo(text_of(f"{program}.lowered"))
    assert lowered.flops == pytest.approx(wanted["lowered_flops"], rel=1e-3)


def test_source_is_the_line_that_made_the_instruction(jax_run):
    lines = (Path(__file__).parent / "record_jax.py").read_text().splitlines()
    rows = jax_run.hlo["jit_scan"].instructions
    tanh = rows[rows.opcode == "tanh"].iloc[0]
    assert tanh.source == f"record_jax.py:{1 + next(i for i, s in enumerate(lines) if 'tanh' in s)}"
    assert tanh["stack"].splitlines()[0] == f"{tanh.source} in scan.<locals>.step"


@pytest.mark.parametrize("parents", [(0, 1), (1, 2)])
def test_stack_frames_whether_or_not_parents_are_printed_one_too_high(parents):
    module = load_hlo(f"""HloModule m
FileNames
1 "caf\\303\\251.py"
FunctionNames
1 "outer"
2 "inner"
FileLocations
1 {{file_name_id=1 function_name_id=1 line=3}}
2 {{file_name_id=1 function_name_id=2 line=9}}
StackFrames
1 {{file_location_id=1 parent_frame_id={parents[0]}}}
2 {{file_location_id=2 parent_frame_id={parents[1]}}}
ENTRY e {{
  x = f32[] parameter(0), metadata={{op_name="a \\"b\\" {{" stack_frame_id=2}}
}}""")
    row = module.instructions.iloc[0]
    assert row["stack"] == "café.py:9 in inner\ncafé.py:3 in outer"
    assert row.op_name == 'a "b" {'


def test_old_ids_and_old_metadata(data, text_of):
    (module,) = nbprofile.load(data / "tf_2.13.xplane.pb.gz").hlo.values()
    text = text_of("tf_2.13.hlo")
    embedded, parsed = by_name(module), by_name(load_hlo(text))
    assert len(embedded) == count_instructions(text)
    pd.testing.assert_frame_equal(embedded[SHARED[1:]], parsed[SHARED[1:]])
    (dot,) = embedded[embedded.opcode == "dot"].itertuples()
    assert (dot.op_name, dot.flops) == ("while/MatMul", 2 * 8 * 32 * 32)
    assert dot.source.endswith("record_tf.py:14")
    assert module.memory.argument_bytes == 4 * (8 * 32 + 32 * 32)
    assert "dot.3" in set(module.buffers.instruction)


def test_every_kind_of_source(jax_run, text_of, tmp_path):
    text, proto = text_of("scan.hlo"), profile_of(jax_run).trace.programs["jit_scan(34)"]
    (tmp_path / "a").write_bytes(proto)
    (tmp_path / "b").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode()))
    sources = [proto, text.encode(), io.StringIO(text), io.BytesIO(proto), tmp_path / "a"]
    for source in [*sources, str(tmp_path / "b"), f"file://{tmp_path}/a"]:
        assert len(load_hlo(source).instructions) == count_instructions(text)


def test_refusals_name_the_remedy(data, jax_run, tmp_path):
    proto = profile_of(jax_run).trace.programs["jit_scan(34)"]
    for source, said in [
        (tmp_path / "absent.txt", "absent.txt: there is no such file"),
        (tmp_path, "is a folder"),
        (data / "jax.xplane.pb.gz", r"nbprofile\.load\(\)"),
        (proto[:2000], "cut short"),
        (len, r"\.lower\("),
        ("module @jit_f attributes {mhlo.num_replicas = 1} {\n}", "StableHLO"),
    ]:
        with pytest.raises(ProfileError, match=said):
            load_hlo(source)


def test_names_in_a_run(jax_run):
    assert jax_run.hlo["jit_scan"] is jax_run.hlo["jit_scan(34)"]
    assert "jit_broadcast_in_dim" not in jax_run.hlo
    with pytest.raises(KeyError, match=r"several.*jit_broadcast_in_dim\(6\)"):
        jax_run.hlo["jit_broadcast_in_dim"]
    assert jax_run.hlo.get("absent") is None


def test_only_the_documented_members_are_public(jax_run):
    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    module = jax_run.hlo["jit_scan"]
    assert public(module) == {"instructions", "flops", "buffers", "memory", "graph"}
    assert public(module.graph()) == {"dot", "svg"}


def test_the_recorded_transformer(samples, expected):
    wanted = expected["recorded/jax_train.xplane.pb"]["module"]
    embedded = nbprofile.load(samples / "recorded/jax_train.xplane.pb").hlo[wanted["name"]]
    for module in (embedded, load_hlo(samples / "recorded/jax_train.hlo.txt")):
        assert len(module.instructions) == wanted["instructions"]
        assert module.flops == pytest.approx(wanted["flops"], rel=1e-4)
    for key in ("argument_bytes", "output_bytes", "temp_bytes"):
        assert embedded.memory[key] == wanted[key]


def test_library_calls_on_a_gpu_cost_what_they_replace():
    rows = load_hlo("""ENTRY e {
  a = f32[8,16] parameter(0)
  b = f32[16,4] parameter(1)
  gemm = (f32[8,4], s8[99]) custom-call(a, b), custom_call_target="__cublas$gemm",
    backend_config={"gemm_backend_config":{"dot_dimension_numbers":
      {"lhs_contracting_dimensions":["1"],"rhs_contracting_dimensions":["0"]}}}
  x = f32[2,10,3] parameter(2)
  w = f32[4,3,5] parameter(3)
  dy = f32[2,7,5] parameter(4)
  forward = (f32[2,7,5], u8[0]) custom-call(x, w), window={size=4}, dim_labels=b0f_0io->b0f,
    custom_call_target="__cudnn$convForward"
  dx = (f32[2,10,3], u8[0]) custom-call(dy, w), window={size=4}, dim_labels=b0f_0io->b0f,
    custom_call_target="__cudnn$convBackwardInput"
  dw = (f32[4,3,5], u8[0]) custom-call(x, dy), window={size=4}, dim_labels=b0f_0io->b0f,
    custom_call_target="__cudnn$convBackwardFilter"
}""").instructions.set_index("name")
    assert rows.flops["gemm"] == 2 * 8 * 16 * 4
    assert set(rows.flops[["forward", "dx", "dw"]]) == {2 * (2 * 7 * 5) * (4 * 3)}


LIVE = """
import json, pathlib, sys
import jax, jax.numpy as jnp
import nbprofile

def attend(q, k):
    def step(_, q):
        return jax.nn.softmax(q @ k.T) @ k
    return jax.lax.fori_loop(0, 3, step, q)

lowered = jax.jit(attend).lower(jnp.ones((24, 16)), jnp.ones((40, 16)))
compiled = lowered.compile()
(dump,) = pathlib.Path(sys.argv[1]).glob("*jit_attend*after_optimizations.txt")
sources = [lowered, compiled, compiled.as_text(), dump, dump.with_suffix(".hlo.pb")]
modules = [nbprofile.load_hlo(source) for source in sources]
print(json.dumps({
    "flops": [module.flops for module in modules],
    "wanted": [each.cost_analysis()["flops"] for each in (lowered, *[compiled] * 4)],
    "temp": [modules[1].memory.temp_bytes, modules[4].memory.temp_bytes],
    "wanted_temp": compiled.memory_analysis().temp_size_in_bytes,
    "sources": [sorted(set(module.instructions.source)) for module in modules],
}))
"""


@pytest.mark.once
def test_with_the_installed_jax(tmp_path):
    if importlib.util.find_spec("jax") is None:
        pytest.skip("JAX is not installed")
    script = tmp_path / "attend.py"
    script.write_text(LIVE)
    flags = f"--xla_dump_to={tmp_path} --xla_dump_hlo_as_text --xla_dump_hlo_as_proto"
    root = str(Path(nbprofile.__file__).parents[1])
    path = os.pathsep.join([root, *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"XLA_FLAGS": flags, "PYTHONPATH": path}
    command = [sys.executable, script, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["flops"] == pytest.approx(found["wanted"], rel=0.01)
    assert found["temp"] == [found["wanted_temp"]] * 2
    assert all(f"{script}:8" in sources for sources in found["sources"])
