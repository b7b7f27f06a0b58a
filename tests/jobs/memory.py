"""Jobs that leak memory, fill it or run out of it."""

from json_support import dumped, x
from snapshot_support import ACTIVATION, BEGAN_US, CALL, LAYERS, MAIN, MIB, TORCH, Gpu, Job
from xspace_support import host

import nbprofile

TRAIN = "/job/train.py:25:train"


def run_of(gpu, capacity=None):
    """With a capacity, beside a trace that states it."""
    device = [{"id": 0, "totalGlobalMem": capacity}]
    trace = dumped([x("k", BEGAN_US, 5, "kernel", 0, 7)], deviceProperties=device)
    return nbprofile.load([trace, gpu.snapshot()] if capacity else gpu.snapshot())


def validate(job, _step):
    job.forward(TRAIN, "/job/train.py:31:validate")


def leaking():
    """It keeps each validation's 40 MiB, and has room for 100 more."""
    job = Job().run(6, validate)
    return run_of(job, capacity=job.peak + 100 * LAYERS * ACTIVATION)


def leaking_in_xla(is_freed=False, thread="python"):
    """It keeps 1 MiB in each of six steps, and has room for 100 more."""

    def reading(name, ts, held, address):
        said = {"allocator_name": "GPU_0_bfc", "bytes_allocated": held * MIB, "addr": address}
        return name, ts, 0, said | {"allocation_bytes": MIB, "bytes_available": (106 - held) * MIB}

    steps = [("train", 10 * i, 10, {"step_num": i}) for i in range(6)]
    events = [reading("MemoryAllocation", 10 * i + 5, i + 1, i + 1) for i in range(6)]
    events += [reading("MemoryDeallocation", 70 + i, 5 - i, i + 1) for i in range(6 * is_freed)]
    threads = {"python": steps}
    threads[thread] = threads.get(thread, []) + events
    return nbprofile.load(host(threads))


def failing_in_forward():
    job = Job().run(1)
    job.forward(TRAIN, layers=12)
    job.fail(64 * MIB, MAIN, TRAIN, CALL, "/job/model.py:41:forward")
    return run_of(job)


def failing_after_a_leak(max_entries=0):
    job = Job().run(20, validate)
    job.fail(64 * MIB, MAIN, TRAIN)
    return nbprofile.load(job.snapshot(max_entries))


def failing_with_rounded_blocks():
    gpu = Gpu()
    # Each tensor gets a segment of 12 MiB, of which too little is left to split off.
    for address in range(0, 120 * MIB, 12 * MIB):
        gpu.note("segment_alloc", [MAIN], addr=address, size=12 * MIB)
        gpu.note("alloc", [MAIN], addr=address, size=11 * MIB)
        gpu.segments[address], gpu.live[address] = 12 * MIB, [MAIN]
    gpu.fail(4 * MIB, MAIN)
    snapshot = gpu.snapshot()
    for segment in snapshot["segments"]:
        segment["blocks"][0]["requested_size"] = 11 * MIB
    return nbprofile.load(snapshot)


def going_on_after_an_error():
    job = Job().run(1)
    job.fail(9000 * MIB, MAIN, TRAIN)
    return run_of(job.run(1))


def reserving(capacity):
    """It reserves 110 MiB, and never needs more than 24."""
    gpu = Gpu()
    for size in range(20, 25):
        gpu.free(gpu.alloc(size * MIB, MAIN), MAIN)
    return run_of(gpu, capacity)


def nearly_full(more_states=0):
    job = Job().run(2)
    for _ in range(more_states):
        job.alloc(9 * MIB, MAIN, f"{TORCH}/optim/adam.py:180:step")
    return run_of(job, capacity=job.peak + MIB)


def before_and_after_a_cache():
    """Two snapshots. The second job also holds 50 MiB, from data.py:7."""
    base, new = Job().run(2), Job()
    new.alloc(50 * MIB, MAIN, "/job/data.py:7:cache")
    moved = new.run(2).snapshot()
    # An edit has moved the model's lines down by one, onto each other's numbers.
    for entry in moved["device_traces"][0]:
        entry["frames"] = [
            f | {"line": f["line"] + ("model" in f["filename"])} for f in entry["frames"]
        ]
    return base.snapshot(), moved
