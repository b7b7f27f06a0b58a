"""Each allocator's use over time, and what was live at its peak."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..execution.op_calls import OpCalls
from ..frameworks import allocators as keys
from ..frameworks.devices import capacity_bytes
from ..frameworks.op_names import named_op
from ..trace.arrays import Array, codes, first_rows, groups, joined
from ..trace.frames import categorical, us
from ..trace.model import Counter, Trace

BEFORE = "(allocated before the recording)"


@dataclass(eq=False)
class Allocator:
    """Its readings in time order, one for each allocation and each release."""

    host: int
    name: str
    event: Array
    bytes_in_use: Array
    capacity_bytes: int | None = None
    fragmentation: float | None = None
    """At the peak."""
    is_relative: bool = False
    """Whether the readings leave out what was in use when the recording began."""

    @property
    def peak(self) -> int:
        return int(self.bytes_in_use.argmax())

    @property
    def peak_bytes(self) -> int:
        return int(self.bytes_in_use.max())


def allocators(trace: Trace) -> list[Allocator]:
    """The fullest first."""
    return sorted([*_xla(trace), *_torch(trace)], key=lambda each: -each.peak_bytes)


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < 2**63 else None


def _xla(trace: Trace) -> list[Allocator]:
    ids = trace.in_time_order(trace.named(keys.XLA_EVENTS.__contains__))
    named, index, ordinal, reserved, allocated = trace.args.get(
        ids, keys.XLA_NAME_KEYS + keys.XLA_USE_KEYS
    ).values()
    name = named.texts()
    for other in (index, ordinal):
        name = np.where(name == "", other.texts(), name)
    in_use, has_reading = allocated.ints()
    in_use += reserved.ints()[0]
    rows = np.flatnonzero(has_reading)
    found = []
    for _, at in groups(codes(trace.host_of(ids[rows]), name[rows])):
        own = rows[at]
        each = Allocator(int(trace.host_of(ids[own[:1]])[0]), name[own[0]], ids[own], in_use[own])
        said = trace.args.of(each.event[each.peak])
        if (available := _number(said.get(keys.XLA_AVAILABLE_KEY))) is not None:
            each.capacity_bytes = each.peak_bytes + int(available)
        each.fragmentation = _number(said.get(keys.XLA_FRAGMENTATION_KEY))
        found.append(each)
    return found


def _torch(trace: Trace) -> list[Allocator]:
    ids = trace.in_time_order(trace.named(keys.TORCH_EVENT.__eq__))
    kind, number, (total, has_total) = (
        c.ints() for c in trace.args.get(ids, keys.TORCH_USE_KEYS).values()
    )
    found = []
    for _, at in groups(codes(trace.host_of(ids), kind[0], number[0])):
        host, device = int(trace.host_of(ids[at[:1]])[0]), int(number[0][at[0]])
        name = keys.TORCH_DEVICE_TYPES.get(int(kind[0][at[0]]), "device") + (
            f":{device}" if device >= 0 else ""
        )
        each = Allocator(host, name, ids[at], total[at])
        if not has_total[at].all():
            # Older PyTorch records only the size of each change.
            change = trace.arg(each.event, keys.TORCH_BLOCK_KEYS[1]).ints()[0]
            each.bytes_in_use, each.is_relative = (
                np.cumsum(change) - min(np.cumsum(change).min(), 0),
                True,
            )
        if reserved := _number(trace.args.of(each.event[each.peak]).get(keys.TORCH_RESERVED_KEY)):
            each.fragmentation = 1 - each.peak_bytes / reserved
        for (owner, _), said in trace.properties.items():
            if (
                owner == trace.hosts[host]
                and device >= 0
                and said.get("id") == device
                and not each.is_relative
            ):
                each.capacity_bytes = capacity_bytes(said) or None
        found.append(each)
    return found


def frame(trace: Trace, found: list[Allocator]) -> pd.DataFrame:
    which = np.repeat(np.arange(len(found)), [len(each.event) for each in found])
    event = joined([each.event for each in found])
    return pd.DataFrame(
        {
            "host": categorical([trace.hosts[each.host] for each in found], which),
            "allocator": categorical([each.name for each in found], which),
            "time_us": us(trace.start_ps[event]),
            "bytes_in_use": joined([each.bytes_in_use for each in found]),
            "event": event,
        }
    )


def counter(trace: Trace, each: Allocator) -> Counter:
    return Counter(
        trace.hosts[each.host],
        "Memory",
        each.name,
        trace.start_ps[each.event],
        each.bytes_in_use.astype(float),
    )


def live_at_peak(trace: Trace, each: Allocator, ops: OpCalls) -> tuple[pd.DataFrame, list[Array]]:
    """Bytes by op and shape, which add up to the peak, and each row's allocations."""
    ids = each.event[: each.peak + 1]
    (xla_address, in_xla), (xla_size, _), (address, in_torch), (change, _) = (
        column.ints()
        for column in trace.args.get(ids, keys.XLA_BLOCK_KEYS + keys.TORCH_BLOCK_KEYS).values()
    )
    is_allocation = (change > 0) | trace.is_named(ids, keys.XLA_ALLOCATION.__eq__)
    # What is live was last seen being allocated.
    last = len(ids) - 1 - first_rows(codes((address + xla_address)[::-1]))
    live = np.sort(last[is_allocation[last] & (in_xla | in_torch)[last]])
    event = ids[live]
    stated_op, shape = (
        each.texts() for each in trace.args.get(event, keys.XLA_OWNER_KEYS).values()
    )
    run = ops.around(event, outermost=True)
    owners = np.array([*ops.runs.name, "(no op)"], object)[np.append(ops.runs.op, -1)[run]]
    op = np.array([named_op(text)[0] or text for text in stated_op], object)
    shape[run >= 0] += ops.shapes(run[run >= 0])
    table = pd.DataFrame({"op": np.where(op == "", owners, op), "shape": shape, "event": event})
    table["live_bytes"] = (change + xla_size)[live]
    grouped = table.groupby(["op", "shape"], sort=False)
    frame = grouped.agg(
        live_bytes=("live_bytes", "sum"), count=("event", "size"), event=("event", "first")
    ).reset_index()
    events = [event[at] for _, at in groups(grouped.ngroup().to_numpy())]
    if (rest := each.peak_bytes - int(table["live_bytes"].sum())) > 0:
        name = BEFORE if (in_xla | in_torch).any() else "(addresses were not recorded)"
        last_row = pd.DataFrame([[name, "", rest, 0, -1]], columns=frame.columns)
        frame = pd.concat([frame, last_row], ignore_index=True) if len(frame) else last_row
        events.append(event[:0])
    frame = frame.astype({"live_bytes": np.int64, "count": np.int64, "event": np.int64})
    frame = frame.sort_values("live_bytes", ascending=False, kind="stable")
    return frame.assign(share=frame["live_bytes"] / max(each.peak_bytes, 1)), [
        events[i] for i in frame.index
    ]
