"""What one run spends on each thing in a mean step, with every kind of thing in one shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...execution.op_runs import OpRuns
from ...frameworks import NAMES
from ...hlo.events import split_name
from ...trace.arrays import Array, appended, codes, first_rows, ints, position
from ...trace.frames import us
from .sample import StepSample

# `origin` tells what made a thing whose name is only a number, or is a line's text. `size` tells
# how much work it has.
TEXTS = ("side", "level", "name", "module", "origin", "size")
# A kernel's block and registers are the library's choice. Only its grid follows the work's size.
_GRID_KEYS = ("grid", "kernel_details")


@dataclass(eq=False)
class Costs:
    frame: pd.DataFrame
    """`TEXTS`, `amount` (microseconds, or bytes), `calls`, and `row`, which `events` takes."""
    events: Callable[[int], Array] = lambda _: ints()


def cost_frame(amount: Any, calls: Any = 0.0, **texts: Any) -> pd.DataFrame:
    frame = pd.DataFrame({"amount": np.asarray(amount, float), "row": np.arange(len(amount))})
    return frame.assign(calls=calls, **dict.fromkeys(TEXTS, "") | texts)


def _gathered(sample: StepSample, event: Array, code: Array, time_ps: Array, **texts: Any) -> Costs:
    """`event`, `code` and `time_ps` are parallel; `code` indexes each list of `texts`."""
    weight, count = sample.weight(event), len(texts["name"])
    frame = cost_frame(
        us(np.bincount(code, time_ps * weight, count)), np.bincount(code, weight, count), **texts
    )
    return Costs(frame[frame["calls"] > 0], lambda row: event[code == row])


def _sizes(sample: StepSample, event: Array, code: Array, count: int, keys: Sequence[str]) -> Array:
    """For each code, a digest of the recorded shapes of its events in the typical step."""
    trace, step = sample.analyses.trace, sample.typical
    start_ps = trace.start_ps[event]
    rows = np.flatnonzero((start_ps >= sample.start_ps[step]) & (start_ps < sample.end_ps[step]))
    digest = np.zeros(count, np.uint64)
    keys = [key for key in keys if trace.args.may_have(key)]
    for column in trace.args.get(event[rows], keys).values() if keys and len(rows) else ():
        said = column.texts()
        distinct = first_rows(codes(code[rows], said))
        distinct = distinct[said[distinct] != ""]
        np.add.at(digest, code[rows[distinct]], pd.util.hash_array(said[distinct]))
    return np.where(digest > 0, digest.astype(str), "").astype(object)


def nothing(_sample: StepSample) -> Costs:
    return Costs(cost_frame([]))


def ops(sample: StepSample, with_origins: bool = True) -> Costs:
    """Without origins, all that is known only from an HLO module is left out."""
    found = sample.analyses.ops
    hlo = found.hlo_frame.reindex(range(len(found.hlo.name)))
    runs_each = np.maximum(found.hlo.commonest(found.trace.name), 1)
    work = hlo[["flops", "bytes_accessed"]].to_numpy(float) / runs_each[:, None]
    of_hlo: dict[str, Any] = {
        "side": hlo["side"].tolist(),
        "module": [split_name(name)[0] for name in found.modules.events.module],
        "origin": hlo["op_name"].tolist(),
        "size": ["" if np.isnan(each).all() else f"{each[0]:.4g} {each[1]:.4g}" for each in work],
    }

    if not with_origins:
        of_hlo |= {"origin": "", "size": ""}

    def framework(runs: OpRuns, side: str) -> tuple[OpRuns, dict[str, Any]]:
        size = _sizes(sample, runs.event, runs.op, len(runs.name), NAMES.input_shape_keys)
        return runs, {"side": side, "level": "framework", "size": size}

    sources = [
        framework(found.host.runs, "host"),
        framework(found.compiled if with_origins else OpRuns(), "host"),
        framework(found.device if with_origins else OpRuns(), "device"),
        (found.hlo, of_hlo | {"level": "hlo"}),
    ]
    each = [_gathered(sample, r.event, r.op, r.self_ps, name=r.name, **said) for r, said in sources]
    frames = [
        costs.frame.assign(row=costs.frame["row"] * len(each) + source)
        for source, costs in enumerate(each)
    ]
    return Costs(
        pd.concat([frame for frame in frames if len(frame)] or frames[:1]),
        lambda row: each[row % len(each)].events(row // len(each)),
    )


def kernels(sample: StepSample) -> Costs:
    """By name alone: a new launch shape is a change to a kernel, and not a new kernel."""
    trace = sample.analyses.trace
    event = trace.in_category(NAMES.kernels)
    code = codes(trace.name[event])
    first = event[first_rows(code)]
    device = sample.analyses.ops.device if len(event) else OpRuns()
    launcher = appended(device.op, -1)[position(device.event, first)]
    return _gathered(
        sample,
        event,
        code,
        trace.duration_ps[event],
        name=[trace.names[name] for name in trace.name[first]],
        origin=np.array([*device.name, ""], object)[launcher],
        size=_sizes(sample, event, code, len(first), _GRID_KEYS),
    )


def scopes(sample: StepSample) -> Costs:
    found = sample.analyses.scopes
    paths = found.frame()["scope"]
    total_us = us(found.totals(found.time_ps * sample.weight(found.event)))
    frame = cost_frame(total_us[paths.index], name=paths.tolist()).assign(row=paths.index)
    return Costs(frame[frame["amount"] > 0], found.events)


def stages(sample: StepSample) -> Costs:
    """The waiting that each stage of the input caused."""
    causes = [
        (cause, us(cause.by_step_ps @ sample.weight_at(found.timing.edges_ps[1:] - 1)))
        for found in sample.analyses.inputs
        if sample.has_host(found.host)
        for cause in found.causes
    ]
    frame = cost_frame(
        [wait_us for _, wait_us in causes],
        name=[cause.label for cause, _ in causes],
        origin=[cause.stage for cause, _ in causes],
    )
    return Costs(frame[frame["amount"] > 0], lambda row: causes[row][0].events)


def memory(sample: StepSample) -> Costs:
    """Each allocator's peak over the whole recording."""
    found = [each for each in sample.analyses.allocators if sample.has_host(each.host)]
    return Costs(
        cost_frame([each.peak_bytes for each in found], name=[each.label for each in found])
    )


def peak_lines(sample: StepSample) -> Costs:
    """What each line holds at the peak of the fullest allocator."""
    usages = [each for each in sample.analyses.usages if sample.has_host(each.allocator.host)]
    if not usages:
        return nothing(sample)
    live, (place, names) = usages[0].live(usages[0].allocator.peak), usages[0].places
    held = usages[0].by_place(live)
    frame = cost_frame(held, name=[names[code] for code in held.index], level="line")
    frame = frame.assign(row=held.index)
    event, place = live["event"].to_numpy(), place[live.index]
    return Costs(frame, lambda row: event[(place == row) & (event >= 0)])
