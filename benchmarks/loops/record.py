"""Time small training jobs before and after their cures, and record them. Needs Linux.

Writes OUT/open and OUT/held_out, each with a folder for each job and an expected.json. Rules are
written against the first, so read neither the second nor the held_out_*.py files while writing one.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HALVES = ("open", "held_out")
# Each library, and the framework whose profiler records it.
LIBRARIES = {
    "torch": "torch",
    "trainer": "torch",
    "lightning": "torch",
    "keras": "tensorflow",
    "flax": "jax",
}
# One thread of computation, so that a job takes the same time whatever the other cores are doing.
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "PJRT_NPROC": "1",
    "KERAS_BACKEND": "tensorflow",
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
    "HF_HUB_OFFLINE": "1",
}


def _measure(half: str, library: str, out: Path, repeats: int) -> None:
    module = f"{half}_{library}"
    print(module, file=sys.stderr)
    (out / half).mkdir(parents=True, exist_ok=True)
    # Profiles hold the paths of source files, so the jobs run from a copy.
    with tempfile.TemporaryDirectory(prefix="loops-") as folder:
        for script in Path(__file__).parent.glob("*.py"):
            shutil.copy(script, folder)
        done = subprocess.run(
            [sys.executable, "measure.py", module, out / half, LIBRARIES[library], str(repeats)],
            cwd=folder,
            env=os.environ | _ENVIRONMENT,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{module} ended with status {done.returncode}:\n{done.stderr[-3000:]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--halves", nargs="+", choices=HALVES, default=HALVES)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--repeats", type=int, default=11, help="of each timing (default: 11)")
    options = parser.parse_args()
    if options.repeats < 2:
        parser.error("--repeats takes at least 2")
    for half in options.halves:
        for library in options.libraries:
            _measure(half, library, options.out.resolve(), options.repeats)


if __name__ == "__main__":
    main()
