"""What to do about each kind of stage and loader."""

import pytest

from nbprofile.analysis.input.workers import Workers
from nbprofile.report.input import tf_data_advice as advice
from nbprofile.report.input.worker_advice import for_workers


@pytest.mark.parametrize(
    ("stage", "recorded", "words"),
    [
        ("TFRecord", {}, "interleave(tf.data.TFRecordDataset"),
        ("FixedLengthRecordV2", {}, "FixedLengthRecordDataset"),
        ("ParallelInterleaveV4[0]::TextLine", {}, "already read in parallel"),
        ("TensorSlice", {}, "in memory"),
        ("FlatMap[0]::Generator", {}, "from_generator"),
        ("DataServiceV4", {}, "add workers"),
        ("ReverbDataset", {}, "remote server"),
        ("Map", {}, "map(fn, num_parallel_calls="),
        ("Interleave", {}, "interleave(fn, num_parallel_calls="),
        ("Filter", {}, "parallel map"),
        ("BatchV2", {"batch_size": 64}, "batch(64, num_parallel_calls="),
        ("Unbatch", {}, "no parallel form"),
        ("ParallelMapV2", {"parallelism": 2, "autotune": "false"}, "only 2 elements"),
        ("ParallelMapV2", {"parallelism": 8, "autotune": "true"}, "already parallel (8 at a time"),
        ("MapAndBatch", {"parallelism": 1, "autotune": "false"}, "fused"),
        ("MemoryCacheImpl::Map", {}, "A cache follows"),
    ],
)
def test_advice_fits_the_stage(stage, recorded, words):
    given = advice.for_stage(f"Iterator::Root::{stage}", recorded)
    assert words in given.as_text()
    assert given.link.startswith("https://www.tensorflow.org/")
    compile(given.code, "advice", "exec")


# Two workers take 60 ms over a batch, and the loop could take one every 10 ms.
WORKERS = {"fetches": [], "count": 2, "cores": 16, "batch_ps": 60e9, "cpu_ps": 60e9}
WORKERS |= {"step_ps": 10e9, "recorded_ps": 30e9, "loop_cpu_ps": 0, "busy_share": 1}
WORKERS |= {"tracer_share": 0, "starting_share": 0, "handing_share": 0, "are_kept": False}


@pytest.mark.parametrize(
    ("seen", "verdict", "words"),
    [
        ({}, "6 workers would keep up; it has 2.", "num_workers=6"),
        ({"cores": 4}, "that takes 6, and the job has 4.", "4 workers would fill the cores"),
        ({"cores": 2}, "Too few cores", "More workers would not help"),
        ({"count": 6}, "On average, 6 workers should keep up.", "prefetch_factor"),
        ({"count": 6, "tracer_share": 0.5}, "Tracing is the cause", "Record without stacks"),
        ({"busy_share": 0.1, "starting_share": 1}, "workers to start", "persistent_workers=True"),
        ({"busy_share": 0.1, "handing_share": 1}, "hand-over", "Return a few tensors"),
    ],
)
def test_advice_fits_the_workers(seen, verdict, words):
    said, given = for_workers(Workers(**WORKERS | seen))
    assert verdict in said
    assert words in given.as_text()
    compile(given.code, "advice", "exec")
