"""Long jobs as a recording's history holds them, built so that each step's lines are known."""

import json
from itertools import pairwise

import numpy as np
from json_support import point, x

import nbprofile
from nbprofile.frameworks import recorders

STEP_US, STALL_US = 1000, 90_000
SOURCE = {"fit.py": {"3": "    forward()", "4": "    log()", "5": "    save()"}}


def write_history(folder, count, stall, is_by_time=False):
    """A step is 3/4 on line 3 and 1/4 on line 4. The step `stall` is long on line 5 too.

    It has a fold of its own, and half of its time there is a garbage collection.
    """
    duration_us = np.full(count, STEP_US)
    duration_us[stall] += STALL_US
    start_us = np.append(0, np.cumsum(duration_us))
    gc_ns = np.where(np.arange(count) == stall, STALL_US * 500, 0)
    rows = {"step": np.arange(count), "start_ns": 1000 * start_us[:-1]}
    rows |= {"duration_ns": 1000 * duration_us, "gc_ns": gc_ns}
    rows |= {"core_wait_ns": 0 * gc_ns, "gil_wait_ns": 0 * gc_ns}
    rows |= {"rss_bytes": 2**20 + np.arange(count)}
    events = [
        point("M", "thread_name", 0, args={"name": "Lines of main (1)"}),
        x("steps", 0, int(start_us[-1]), recorders.STEP_ROWS, tid=2)
        | {"args": {name: each.tolist() for name, each in rows.items()}},
    ]
    bounds = sorted({*range(0, count, max(count // 10, 1)), stall, stall + 1, count})
    for first, stop in pairwise(bounds):
        now, usual_us = int(start_us[first]), (stop - first) * STEP_US
        events.append(x("fold", now, int(start_us[stop]) - now, recorders.FOLD, tid=3))
        times_us = {3: usual_us * 3 // 4, 4: usual_us // 4, 5: STALL_US * (first == stall)}
        for line, time_us in times_us.items():
            events += [x(f"fit.py:{line} in train", now, time_us, "line")] * bool(time_us)
            events += [x("torch: save", now, time_us, "callee")] * (line == 5 and first == stall)
            now += time_us
    facts = {"is_by_time": is_by_time, "thread": 1, "source": SOURCE}
    other = {"is_final": True, "history": facts, "notices": []}
    document = {"baseTimeNanoseconds": 0, "otherData": other, "traceEvents": events}
    folder.mkdir(exist_ok=True)
    (folder / "vm.history.json").write_text(json.dumps(document))


def long_job(folder, count=200_000, stall=123_456, is_by_time=False):
    write_history(folder, count, stall, is_by_time)
    return nbprofile.load(folder)
