"""A snapshot as events: one for each action of each device's allocator, and the annotations."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...errors import ProfileError
from ...frameworks.memory import allocators as keys
from ...trace.args import Column
from ...trace.arrays import Array, appended, groups
from ...trace.build import Recorded, build
from ...trace.model import MAX_TIME_PS, PS_PER_US, Trace, Track
from ...trace.notices import Notices
from ..collector import paused_collector
from . import history, plain_pickle, rounding
from .history import Record, numbers, records
from .stacks import Stacks

_START = re.compile(rb"\x80[\x02-\x05]")
_ARG_KEYS = (
    *keys.SNAPSHOT_KEYS,
    keys.BLOCK_KEY,
    keys.ALLOCATED_KEY,
    keys.DEVICE_FREE_KEY,
    keys.STACK_KEY,
)
_MAX_DEVICES, _MAX_NAME_CHARS = 1024, 300


def sniff(head: bytes) -> bool:
    has_keys = b"device_traces" in head or (b"total_size" in head and b"blocks" in head)
    return bool(_START.match(head)) and has_keys


@paused_collector()
def read(data: bytes, host: str) -> Trace:
    snapshot, notices = _snapshot(data), Notices()
    segments = records(snapshot.get("segments"), notices)
    histories = snapshot.get("device_traces")
    histories = histories[:_MAX_DEVICES] if type(histories) is list else []
    _check_sharing([*histories, *(each.get("blocks") for each in segments)], len(data))
    by_device = {
        device: [segments[i] for i in at]
        for device, at in groups(np.maximum(numbers(segments, "device", _MAX_DEVICES), 0))
    }
    entries = {i: own for i, each in enumerate(histories) if (own := records(each, notices))}
    devices, stacks = sorted({*by_device, *entries}), Stacks()
    if not devices:
        raise ProfileError(
            "it is an empty memory snapshot: no GPU memory was reserved, and there is no history. "
            "Call torch.cuda.memory._record_memory_history(), run the job, and dump it again."
        )
    is_expandable = any(each.get("is_expandable") is True for each in segments)
    rules = rounding.Rules.of(snapshot.get("allocator_settings"), is_expandable)
    parts = [
        history.replayed(entries.get(i, []), by_device.get(i, []), rules, stacks, notices)
        for i in devices
    ]
    if not entries:
        notices.add(
            "no_history",
            1,
            "The snapshot has no history, so it shows only what was held when it was taken. Call "
            "torch.cuda.memory._record_memory_history() before the job runs.",
        )
    annotations = _annotations(records(snapshot.get("external_annotations"), notices))
    trace = _trace(host, devices, parts, annotations, notices)
    if is_expandable:
        trace.properties[host, keys.SNAPSHOT_PROCESS] = {keys.EXPANDABLE_KEY: True}
    return trace


def _snapshot(data: bytes) -> Record:
    loaded = plain_pickle.loads(data)
    # torch.cuda.memory_snapshot() gives the segments alone.
    snapshot = {"segments": loaded} if type(loaded) is list else loaded
    if type(snapshot) is not dict or type(snapshot.get("segments")) is not list:
        raise ProfileError(
            "it is a pickle, but no PyTorch memory snapshot: it has no list of segments. Give the "
            "file that torch.cuda.memory._dump_snapshot() wrote."
        )
    return snapshot


def _check_sharing(lists: list[Any], size: int) -> None:
    """A pickle can repeat a long list in two bytes."""
    if sum(len(each) for each in lists if type(each) is list) > size:
        raise ProfileError("it is a damaged memory snapshot: its lists repeat. Dump it again.")


def _annotations(marks: list[Record]) -> pd.DataFrame:
    """The spans of `record_function`, such as the optimizer's steps."""
    begun: dict[str, list[int]] = {}
    spans = []
    for mark, time_us in zip(marks, numbers(marks, "time_us").tolist(), strict=True):
        if type(name := mark.get("name")) is not str or time_us < 0:
            continue
        name = name[:_MAX_NAME_CHARS].encode(errors="replace").decode()
        if mark.get("stage") == "START":
            begun.setdefault(name, []).append(time_us)
        elif begun.get(name):
            spans.append((name, start_us := begun[name].pop(), max(time_us - start_us, 0)))
    frame = pd.DataFrame(spans, columns=["name", "time_us", "duration_us"])
    return frame.astype({"name": object, "time_us": np.int64, "duration_us": np.int64})


def _times_us(parts: list[pd.DataFrame], notices: Notices) -> tuple[list[Array], bool]:
    """For each device, times that never go back; and whether they were recorded."""
    stated = [part["time_us"].to_numpy() for part in parts]
    known = np.concatenate([each[each >= 0] for each in stated])
    if len(known):
        first_us = [each[each >= 0].min(initial=known.max()) for each in stated]
        pairs = zip(stated, first_us, strict=True)
        return [np.maximum.accumulate(np.maximum(each, first)) for each, first in pairs], True
    counts = [np.cumsum(part["bytes_in_use"].to_numpy() >= 0) for part in parts]
    notices.add(
        "no_times",
        sum(int(each[-1]) - 2 for each in counts),
        "The snapshot's entries have no times, so they are placed a microsecond apart.",
    )
    return [np.maximum(each, 1) for each in counts], False


def _trace(
    host: str,
    devices: list[int],
    parts: list[pd.DataFrame],
    annotations: pd.DataFrame,
    notices: Notices,
) -> Trace:
    times_us, is_timed = _times_us(parts, notices)
    time_us, spans = np.concatenate(times_us), annotations[: None if is_timed else 0]
    # Annotations have a ring of their own, which may reach much further back.
    spans = spans[spans["time_us"] >= time_us.min() - spans["duration_us"]]
    start_us = appended(time_us, spans["time_us"])
    duration_us = appended(np.zeros(len(time_us), np.int64), spans["duration_us"])
    origin_us = int(start_us.min())
    if max(start_us.max() - origin_us, duration_us.max()) > MAX_TIME_PS // PS_PER_US:
        raise ProfileError("its entries span more than 26 days. Dump a shorter history.")
    rows = pd.concat(parts, ignore_index=True)
    name, names = pd.factorize(appended(rows["name"].to_numpy(), spans["name"].to_numpy()))
    sizes = [*map(len, parts), len(spans)]
    # No track is a thread: the annotations say nothing of what ran between them.
    titles = [f"cuda:{device}" for device in devices] + ["Annotations"] * bool(len(spans))
    recorded = Recorded(
        tracks=[Track(host, keys.SNAPSHOT_PROCESS, title, "memory") for title in titles],
        names=names.tolist(),
        categories=[keys.SNAPSHOT_CATEGORY, keys.SNAPSHOT_ANNOTATION],
        track=np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
        name=name.astype(np.int32),
        category=(np.arange(len(name)) >= len(rows)).astype(np.int32),
        start_ps=(start_us - origin_us) * PS_PER_US,
        duration_ps=duration_us * PS_PER_US,
        origin_ps=origin_us * PS_PER_US,
        args=_Arguments({key: rows[key].to_numpy() for key in _ARG_KEYS}),
        notices=notices,
    )
    # Annotations come from all threads, and so may overlap.
    return build(recorded, lambda _, first, __: np.ones(len(first), bool))


@dataclass
class _Arguments:
    """An event lacks a number that is negative, and a text that is empty."""

    columns: dict[str, Array]

    def may_have(self, key: str) -> bool:
        return key in self.columns

    def decode(self, rows: Array, keys: Collection[str] | None) -> dict[str, Column]:
        found = {}
        for key, column in self.columns.items():
            if keys is None or key in keys:
                at = np.flatnonzero(rows < len(column))
                values = column[rows[at]]
                has = values != "" if values.dtype == object else values >= 0
                if has.any():
                    found[key] = Column(len(rows), [(at[has], values[has])])
        return found
