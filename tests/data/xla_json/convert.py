"""Writes the JSON files here with XLA's own converter: `python tests/data/xla_json/convert.py`."""

import gzip
import shutil
import sys
import tempfile
from pathlib import Path

from jax._src.lib import _profiler

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from xspace_support import space  # noqa: E402

FUSION = "%fusion.1 = f32[8]{0} fusion(f32[8]{0} %p), kind=kLoop"


def tpu():
    costs = {
        "flops": 4000,
        "model_flops": 4000,
        "bytes_accessed": 64,
        "hlo_category": "loop fusion",
    }
    run = {"run_id": 5, "queue_id": 0}
    host = [
        ("train", 0, 100, {"step_num": 3}),
        ("transfer", 2, 200, {"_a": 1, "id": 2**64 - 1}),
        ("DoEnqueueProgram", 5, 2, run | {"device_ordinal": 0, "id": -5}),
        ("tick", 9, 0, {"share": 0.25, "note": "1 of 2"}),
    ]
    device = {"XLA Modules": [("jit_f(1)", 10, 50, run)], "XLA Ops": [(FUSION, 10, 40, costs)]}
    built = space({"/host:CPU": {"python": host}, "/device:TPU:0": device})
    for entry in built.planes[1].event_metadata:
        if entry.value.name == FUSION:
            entry.value.display_name = "fusion.1"
    return built.SerializeToString()


def convert(session, xspace, name):
    with tempfile.TemporaryDirectory() as folder:
        session.export(xspace, folder)
        shutil.copy(next(Path(folder).rglob("*.json.gz")), HERE / f"{name}.trace.json.gz")


if __name__ == "__main__":
    session = _profiler.ProfilerSession()
    session.stop()
    (HERE / "tpu.xplane.pb").write_bytes(tpu())
    convert(session, tpu(), "tpu")
    pipeline = HERE.parent / "tf_data" / "2.22" / "mild.xplane.pb.gz"
    convert(session, gzip.decompress(pipeline.read_bytes()), "mild")
