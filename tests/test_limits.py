"""Awkward shapes and oversized files, each in a process with capped memory and processor time.

The caps are many times what is needed; only work that grows far faster than the input reaches them.
"""

import gzip
import os
import subprocess
import sys

import pytest
from json_support import dumped, x
from xspace_support import host

import nbprofile

pytest.importorskip("resource")
pytestmark = pytest.mark.once

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
import nbprofile
try:
    run = nbprofile.load(sys.argv[1])
except nbprofile.ProfileError as error:
    sys.exit(print(error))
from nbprofile.widget.session import Session
from nbprofile.run import profile_of
assert Session(profile_of(run)).opening().errors == []
run.flows, run.ops, run.tf_data.calls, run.tf_data.iterators
print(len(run.events), run.events.depth.max())
"""


def opened(tmp_path, content, **env):
    path = tmp_path / "profile"
    path.write_bytes(content)
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | env
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, path], capture_output=True, text=True, env=env
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.strip()


N = 100_000
NEST = [("nest", i, 20_000 - 2 * i) for i in range(10_000)]


def cycle(i):
    name = f"Iterator::Root::{'Prefetch' if i % 2 else 'Map'}"
    return name, 10 * i, 5, {"id": i % 1000 + 2, "parent_id": (i + 1) % 1000 + 2}


SHAPES = {
    "many tracks": (lambda: dumped([x("e", i, 1, tid=i) for i in range(N)]), f"{N} 0"),
    "many lines": (lambda: host({f"t{i}": [("e", i, 1)] for i in range(N)}), f"{N} 0"),
    "deep, then wide": (
        lambda: host({"t": [("all", 0, 1e6), *NEST, *(("e", 30_000 + i, 1) for i in range(N))]}),
        f"{N + 10_001} 10000",
    ),
    "one instant": (lambda: dumped([x("e", 5, 0)] * N), f"{N} 0"),
    "all overlapping": (lambda: dumped([x("e", i, N) for i in range(N)]), f"{N} 0"),
    "parent ids in a cycle": (
        lambda: host({"t": [*map(cycle, range(N))], "u": [("Iterator::Root", 0, 1e6, {"id": 1})]}),
        f"{N + 1} 0",
    ),
    "every event damaged": (
        lambda: dumped([x("a/b", i, 1) for i in range(N)]).replace(b"/b", b"\\c"),
        f"{N} 0",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_shapes_open(tmp_path, shape):
    make, wanted = SHAPES[shape]
    assert opened(tmp_path, make()) == wanted


def test_a_file_that_unpacks_past_the_limit_is_refused_before_it_fills_memory(tmp_path):
    four_gib = gzip.compress(b'[{"ph": "X"},') + gzip.compress(b" " * 2**24) * 256
    said = opened(tmp_path, four_gib, NBPROFILE_MAX_BYTES="1e8")
    assert "100,000,000 bytes" in said
    assert "NBPROFILE_MAX_BYTES" in said


@pytest.mark.parametrize("start", [b"[", host({"t": [("e", 0, 1)]})], ids=["json", "xspace"])
def test_a_small_file_over_the_default_limit_is_refused_unread(tmp_path, start):
    sixteen_mib = gzip.compress(b'{"ph":"X","name":"aaa","ts":10},' * 2**19)
    said = opened(tmp_path, gzip.compress(start) + sixteen_mib * 640, NBPROFILE_FREE_BYTES="inf")
    assert "limit of 8,589,934,592 bytes" in said


def test_the_size_limit_can_be_raised(monkeypatch):
    data = gzip.compress(dumped([x("e", i, 1) for i in range(100)]))
    monkeypatch.setenv("NBPROFILE_MAX_BYTES", "5000")
    with pytest.raises(nbprofile.ProfileError, match="limit of 5,000"):
        nbprofile.load(data)
    monkeypatch.setenv("NBPROFILE_MAX_BYTES", "50000")
    assert len(nbprofile.load(data).events) == 100


def test_nesting_past_the_limit_is_refused(tmp_path):
    said = opened(tmp_path, dumped([x("e", i, 300_000 - 2 * i) for i in range(150_000)]))
    assert "nesting depth is 149,999, over the limit of 100,000" in said


def test_tracks_past_the_limit_are_refused(tmp_path):
    events = b",".join(b'{"ph":"i","ts":1,"tid":%d}' % i for i in range(600_000))
    assert "track count is 600,000, over the limit of 500,000" in opened(tmp_path, b"[%b]" % events)


def test_arguments_nested_without_end_cost_only_their_event(tmp_path):
    deep = dumped([x("good", 1, 1), x("deep", 2, 1, a="@"), x("good", 3, 1)])
    assert opened(tmp_path, deep.replace(b'"@"', b"[" * N + b"]" * N)) == "2 0"
