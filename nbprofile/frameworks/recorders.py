"""The categories of event that are recorded apart from the rest, by a profiler or by nbprofile."""

from __future__ import annotations

from typing import TypeVar

import msgspec

from ..trace.model import Trace

_Noted = TypeVar("_Noted")

# Spans that begin and end wherever they are told to. `record_function` begins inside the frame of
# `__enter__` and ends inside that of `__exit__`; a GPU's copy of it covers whichever kernels it
# launched; a `cuda_sync` record is the host's wait, drawn on the stream. XLA's "host" events mix
# such annotations with CUPTI's calls, which are on another clock.
FREE_SPANS = frozenset(
    {"user_annotation", "gpu_user_annotation", "cuda_sync", "Trace", "overhead", "host"}
)

# What `record()` notes of the loop, on tracks of its own: each step, each call of `batches()`, and
# each wait for a DataLoader's workers.
STEP, NEXT_BATCH, WORKER_WAIT = "loop_step", "next_batch", "worker_wait"
# The making of a loader's iterator, in which its workers start.
WORKERS_START = "workers_start"
OF_LOOP = (STEP, NEXT_BATCH, WORKER_WAIT, WORKERS_START)
# A worker's making of one batch. It shares this argument with the wait for it.
WORKER_FETCH, BATCH_KEY = "worker_fetch", "batch"
# The name under which the properties of a host that `record()` recorded hold its options, and as
# "thread" the id of the thread that began it. They are empty for the files of earlier releases.
RECORDING = "nbprofile recording"
# The argument of a step or a span that was still open when the recording stopped.
UNFINISHED_KEY = "unfinished"

# What the watch notes, on tracks of its own. A line of the user's code is known from samples, or
# exactly, where each change of line was seen. A callee is the function by which a line, or another
# callee, enters a library.
SAMPLED_LINE, EXACT_LINE, CALLEE = "line", "exact_line", "callee"
LINES = (SAMPLED_LINE, EXACT_LINE)
# Samples are at least so far apart: within the trace, and outside it.
FINE_US, COARSE_US = 1500, 14_000
# A line or callee of the loop's that has only a sample or two tells when in it the first was taken.
SAMPLED_AT_KEY = "sampled_at_us"
# The callee of a line while Python's collector interrupts it.
AUTOMATIC_COLLECTION = "gc: automatic collection"
# How the name of a callee begins while the recording does work of its own.
OWN_CALLEE = "nbprofile: "
# The loop's pauses: for Python's collector, for a core to run on, and for another thread's GIL.
GARBAGE_COLLECTION, CORE_WAIT, GIL_WAIT = "garbage_collection", "core_wait", "gil_wait"
# Time in which the recording looked at the job's model.
EVIDENCE = "evidence"
OF_WATCH = (EVIDENCE, *LINES, CALLEE, GARBAGE_COLLECTION, CORE_WAIT, GIL_WAIT)

# What the history of a whole block has besides lines: a run of steps, whose arguments are columns;
# a fold, within whose time its stacks are laid end to end; and a stretch that was traced.
STEP_ROWS, FOLD, TRACED = "history_rows", "history_fold", "history_traced"
# A step is slow, and has a fold of its own, if it takes this many times as long as so many steps
# around it, and this much longer.
SLOW_RATIO, STEPS_AROUND, SLOW_US = 2, 31, 5000
# The kind of notice that a recording has if its trace ended at `max_events`.
CUT_NOTICE = "max_events"
# That of a run whose trace is missing, and whose folds stand for it.
ONLY_HISTORY_NOTICE = "only_history"
# The name under which the properties of a host hold its history.
HISTORY = "nbprofile history"


def noted(trace: Trace, host: int, key: str, kind: type[_Noted], otherwise: _Noted) -> _Noted:
    """One part of what `record()` noted. Other files have none, and a damaged one anything."""
    part = trace.properties.get((trace.hosts[host], RECORDING), {}).get(key)
    try:
        return msgspec.convert(part, kind)
    except msgspec.ValidationError:
        return otherwise


def is_cut(trace: Trace) -> bool:
    return any(notice.kind == CUT_NOTICE for notice in trace.notices)
