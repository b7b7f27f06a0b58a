"""Each step by what its hardware does, in parts that add up to its duration."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..execution.model import Execution
from ..execution.steps.bounds import HostSteps, host_activity
from ..execution.work import Kind
from ..trace.arrays import Array, joined
from ..trace.frames import us
from ..trace.intervals import Intervals
from ..trace.model import Trace
from .activities import Activity
from .ledger import Ledger

PARTS = ("input", "compute", "collective", "copy", "host", "idle")
Parts = dict[str, Array]

_PHASE_NAMES = np.array(["", "prefill", "decode", "mixed"], object)


def of_ledger(execution: Execution, ledger: Ledger) -> Parts:
    """A moment goes to the first part that is active then, and input is what the ledger calls so.

    Each device is judged by itself, and the step's parts are the mean of theirs.
    """
    work, host, steps = execution.work, ledger.host, ledger.steps
    waits = ledger.stretches(
        (ledger.activity == Activity.input) & ledger.on_loop(host) & ~ledger.is_hidden
    )
    on_host = host_activity(work, execution.threads, host, steps.marks)
    kinds = {kind.name: work.of_kind(kind, host) for kind in Kind}
    devices: list[Array | None] = [*work.devices(host)] or [None]
    parts_ps = {part: np.zeros(len(steps.start_ps), np.int64) for part in PARTS[:-1]}
    for device in devices:
        active = {part: work.seen_from(device, ids) for part, ids in kinds.items()}
        active |= {"input": (active["input"] - active["compute"]) | waits, "host": on_host}
        covered, before_ps = Intervals(), np.zeros(len(steps.start_ps), np.int64)
        for part in parts_ps:
            covered |= active[part]
            now_ps = covered.within(steps.start_ps, steps.end_ps)
            parts_ps[part] += now_ps - before_ps
            before_ps = now_ps
    parts_ps = {part: ps // len(devices) for part, ps in parts_ps.items()}
    return parts_ps | {"idle": steps.duration_ps - sum(parts_ps.values())}


def frame(trace: Trace, hosts: list[HostSteps], parts: list[Parts]) -> pd.DataFrame:
    sizes = [len(each.start_ps) for each in hosts]
    names = np.array([trace.hosts[each.host] for each in hosts], object)
    tokens = joined([e.passes.tokens if e.passes else np.full(len(e.phase), -1) for e in hosts])
    return pd.DataFrame(
        {
            "host": pd.Series(np.repeat(names, sizes), dtype=str),
            "step": joined([each.marks.number for each in hosts]),
            "start_us": us(joined([each.start_ps for each in hosts])),
            "duration_us": us(joined([each.duration_ps for each in hosts])),
            "inferred": np.repeat(np.array([each.marks.inferred for each in hosts], bool), sizes),
            **{f"{part}_us": us(joined([each[part] for each in parts])) for part in PARTS},
            "warmup": joined([each.is_warmup for each in hosts], bool),
            "counted": joined([each.is_counted for each in hosts], bool),
            "outlier": joined([each.is_outlier for each in hosts], bool),
            "event": joined([each.marks.event for each in hosts]),
            "phase": pd.Series(_PHASE_NAMES[joined([each.phase for each in hosts])], dtype=str),
            "tokens": pd.arrays.IntegerArray(tokens, tokens < 0),
            "first_token_us": joined([each.first_token_us for each in hosts], float),
            "per_token_us": joined([each.per_token_us for each in hosts], float),
        }
    )
