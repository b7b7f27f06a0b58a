"""XLA's export to JSON, against the XSpace that XLA's own converter made it from."""

import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from json_support import dumped, links, loaded, point, x

import nbprofile
from nbprofile.formats import trace_event

DATA = Path(__file__).parents[1] / "data"
COLUMNS = ["process", "track", "name", "category", "duration_us"]
# The converter leaves these out.
INTERNAL = r"(?:Produce|Consume)$|^Memory(?:A|Dea)llocation"


def events(run, *more):
    kept = run.events[~run.events["name"].str.contains(INTERNAL)]
    return Counter(kept[[*COLUMNS, *more]].itertuples(index=False, name=None))


def test_a_tpu_has_its_names_links_and_costs():
    xspace = nbprofile.load(DATA / "xla_json" / "tpu.xplane.pb")
    run = nbprofile.load(DATA / "xla_json" / "tpu.trace.json.gz")
    assert events(run, "start_us", "depth") == events(xspace, "start_us", "depth")
    assert links(run) == [("DoEnqueueProgram", "jit_f(1)", "launch")]
    assert run.ops[["flops", "bytes_accessed"]].values.tolist() == [[4000, 64]]
    pd.testing.assert_frame_equal(
        run.args().drop(columns="long_name"), xspace.args(), check_like=True
    )


def test_the_short_name_is_the_label():
    op = x("Iterator::Map", 0, 1, "", long_name="Iterator::Root::Map")
    process = point("M", "process_name", 0, args={"name": "/host:CPU"})
    trace = trace_event.read(dumped([op, process]), "host")
    assert (trace.names[trace.name[0]], trace.labels[trace.name[0]]) == (
        "Iterator::Root::Map",
        "Map",
    )


def test_tf_data_has_its_iterators_ops_and_steps():
    xspace = nbprofile.load(DATA / "tf_data" / "2.22" / "mild.xplane.pb.gz")
    run = nbprofile.load(DATA / "xla_json" / "mild.trace.json.gz")
    assert events(run) == events(xspace)
    times = ["duration_us", "input_us"]
    pd.testing.assert_frame_equal(run.steps[times], xspace.steps[times])


def test_gpu_kernels_are_linked_to_their_launches():
    run = nbprofile.load(DATA / "reported" / "xla_gpu.trace.json")
    assert links(run) == [("cuLaunchKernel", "gemm", "launch")] * 5
    assert round(run.steps["compute_us"].sum()) == 30_000


def test_a_context_links_whether_its_id_is_written_signed_or_unsigned():
    run = loaded(
        [
            point("M", "process_name", 0, args={"name": "/host:CPU"}),
            x("schedule", 0, 1, "", _pt="15", _p="-2"),
            x("schedule too", 2, 1, "", _pt="15", _p=str(2**64 - 3)),
            x("run", 5, 1, "", tid=2, _ct="15", _c=str(2**64 - 2)),
            x("run too", 7, 1, "", tid=2, _ct="15", _c="-3"),
        ]
    )
    assert [link[:2] for link in links(run)] == [("schedule", "run"), ("schedule too", "run too")]


def test_other_writers_text_stays_text():
    run = loaded(
        [
            point("M", "process_name", 0, pid=2, args={"name": "/host:CPU"}),
            x("aten::add", 0, 1, size="8", long_name="longer"),
            x("fusion", 0, 1, "", pid=2, size="8"),
        ]
    )
    assert run.events["name"].tolist() == ["aten::add", "fusion"]
    assert run.args()["size"].tolist() == ["8", 8]


RECORD = """
import sys, jax, jax.numpy as jnp
step = jax.jit(lambda a: jnp.tanh(a @ a))
a = step(jnp.ones((64, 64)))
with jax.profiler.trace(sys.argv[1]):
    for number in range(4):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            step(a).block_until_ready()
"""


@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
def test_a_fresh_jax_recording(tmp_path):
    subprocess.run([sys.executable, "-c", RECORD, tmp_path], check=True)
    xspace, run = (nbprofile.load(next(tmp_path.rglob(f))) for f in ("*.pb", "*.trace.json.gz"))
    assert events(run, "depth") == events(xspace, "depth")
    assert run.steps["step"].tolist() == [0, 1, 2, 3]
    times = ["duration_us", "compute_us"]
    pd.testing.assert_frame_equal(run.steps[times], xspace.steps[times])
    assert "partial_overlap" not in {*run.notices["kind"], *xspace.notices["kind"]}
