"""One device's history as columns, replayed back from the segments that it ended with."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...frameworks.memory import allocators as keys
from ...trace.arrays import Array, appended, codes, first_rows, ints
from ...trace.notices import Notices
from ...units import counted
from . import rounding
from .stacks import Stacks

Record = dict[Any, Any]
_ACTIONS = {
    "alloc": keys.ALLOC,
    "oom": keys.OUT_OF_MEMORY,
    "segment_alloc": keys.SEGMENT_ALLOC,
    "segment_free": keys.SEGMENT_FREE,
    "segment_map": keys.SEGMENT_MAP,
    "segment_unmap": keys.SEGMENT_UNMAP,
    "snapshot": keys.SNAPSHOT_TAKEN,
}
_REQUESTED, _COMPLETED = "free_requested", "free_completed"
# A petabyte. Sums of larger sizes could overflow.
_MAX_BYTES = 2**50


def records(given: Any, notices: Notices) -> list[Record]:
    found = [each for each in given if type(each) is dict] if type(given) is list else []
    malformed(notices, len(given) - len(found) if type(given) is list else given is not None)
    return found


def malformed(notices: Notices, count: int) -> None:
    notices.add(
        "malformed_entry",
        count,
        "Entries of the memory snapshot are malformed, or of an unknown kind. They are left out.",
    )


def numbers(rows: list[Record], key: str, limit: int = 2**63) -> Array:
    """-1 where a record has no such number."""
    values = (row.get(key) for row in rows)
    return ints([v if type(v) is int and 0 <= v < limit else -1 for v in values])


def replayed(
    entries: list[Record],
    segments: list[Record],
    rules: rounding.Rules,
    stacks: Stacks,
    notices: Notices,
) -> pd.DataFrame:
    """A row for each event: name, time_us (-1 if unknown), and the snapshot's keys."""
    history, final_blocks = _history(entries, stacks, notices), []
    # A block that waits for another stream is in use until its release completes.
    awaits = bool((history["name"] != keys.FREE).all()) or any(
        each.get("action") == _COMPLETED for each in entries
    )
    for segment in segments:
        final_blocks += _active_blocks(segment, awaits, notices)
    blocks = _held(keys.HELD_BLOCK, _sized(final_blocks, "size", stacks), history, keys.ALLOC)
    final_segments = _sized(segments, "total_size", stacks)
    pieces = _held(keys.HELD_SEGMENT, final_segments, history, keys.SEGMENT_ALLOC)
    _note_cut(entries, blocks, pieces, history, notices)

    size, name = history["bytes"].to_numpy(), history["name"]
    in_use = np.cumsum(size * (ints(name == keys.ALLOC) - ints(name == keys.FREE)))
    grows = name.isin([keys.SEGMENT_ALLOC, keys.SEGMENT_MAP]).to_numpy()
    shrinks = name.isin([keys.SEGMENT_FREE, keys.SEGMENT_UNMAP]).to_numpy()
    reserved = appended(0, np.cumsum(size * grows - size * shrinks))
    reserved += final_segments["bytes"].sum() - reserved[-1]
    in_use = blocks["bytes"].sum() + appended(0, in_use)
    if (excess := in_use[-1] - _sized(final_blocks, "size", stacks)["bytes"].sum()) != 0:
        notices.add(
            "history_disagrees",
            1,
            f"The memory history and the final segments differ by {counted(abs(excess), 'byte')}. "
            "Releases may have been skipped, or the history stopped before the snapshot was taken.",
        )
    ends = pd.DataFrame({"name": [keys.HISTORY_BEGINS, keys.SNAPSHOT_TAKEN], "stack": ""})
    ends[["time_us", "address", "bytes", "device_free", keys.BLOCK_KEY]] = -1
    readings = pd.concat([ends[:1], history, ends[1:]]).assign(
        bytes_in_use=appended(in_use, in_use[-1]), bytes_reserved=appended(reserved, reserved[-1])
    )
    held = pd.concat([pieces, blocks]).assign(bytes_in_use=-1, bytes_reserved=-1)
    rows = pd.concat([held.assign(time_us=-1, device_free=-1), readings], ignore_index=True)
    rows[keys.BLOCK_KEY] = rounding.block_bytes(rows, rules)
    # PyTorch counts a block as allocated only until its release is asked for.
    allocated = rounding.allocated_bytes(rows, [_REQUESTED, keys.FREE])
    rows[keys.ALLOCATED_KEY] = np.where(rows["bytes_in_use"] >= 0, allocated, -1)
    return rows[rows["name"] != _REQUESTED]


def _history(entries: list[Record], stacks: Stacks, notices: Notices) -> pd.DataFrame:
    actions = [action if type(action := each.get("action")) is str else "" for each in entries]
    release = _COMPLETED if _COMPLETED in actions else _REQUESTED
    names = _ACTIONS | {_REQUESTED: _REQUESTED, "free": keys.FREE} | {release: keys.FREE}
    malformed(notices, sum(action not in names for action in actions))
    kept = [each for each, action in zip(entries, actions, strict=True) if action in names]
    frame = pd.DataFrame(
        {
            "name": pd.Series([names[each["action"]] for each in kept], dtype=object),
            "stack": pd.Series([stacks.text(each.get("frames")) for each in kept], dtype=object),
            "time_us": numbers(kept, "time_us"),
            "address": numbers(kept, "addr"),
            "bytes": numbers(kept, "size", _MAX_BYTES),
            "device_free": numbers(kept, "device_free", _MAX_BYTES),
            keys.BLOCK_KEY: np.full(len(kept), -1),
        }
    )
    has_place = (frame["address"] >= 0) | (frame["name"] == keys.OUT_OF_MEMORY)
    is_whole = (has_place & (frame["bytes"] >= 0)) | (frame["name"] == keys.SNAPSHOT_TAKEN)
    malformed(notices, int((~is_whole).sum()))
    return frame[is_whole]


def _active_blocks(segment: Record, awaits: bool, notices: Notices) -> list[Record]:
    """With their requested sizes, which are what the history counts in."""
    blocks = records(segment.get("blocks"), notices)
    size = np.maximum(numbers(blocks, "size", _MAX_BYTES), 0)
    # Older releases give a block no address, and keep its size and frames in a history.
    addresses = (numbers([segment], "address")[0] + np.cumsum(size) - size).tolist()
    found = []
    for block, address in zip(blocks, addresses, strict=True):
        state = block.get("state")
        if state == "active_allocated" or (awaits and state != "inactive"):
            said = block | next(iter(records(block.get("history"), notices)), {})
            requested = said.get("requested_size") or said.get("real_size") or said.get("size")
            sizes = {"size": requested, keys.BLOCK_KEY: block.get("size")}
            found.append({"address": address} | said | sizes)
    return found


def _sized(rows: list[Record], size_key: str, stacks: Stacks) -> pd.DataFrame:
    frame = pd.DataFrame(
        {
            "stack": pd.Series([stacks.text(each.get("frames")) for each in rows], dtype=object),
            "address": numbers(rows, "address"),
            "bytes": numbers(rows, size_key, _MAX_BYTES),
            keys.BLOCK_KEY: numbers(rows, keys.BLOCK_KEY, _MAX_BYTES),
        }
    )
    return frame[(frame["address"] >= 0) & (frame["bytes"] >= 0)]


def _held(name: str, final: pd.DataFrame, history: pd.DataFrame, taken: str) -> pd.DataFrame:
    """What the history first mentions by releasing it, and what it never mentions."""
    released = keys.FREE if taken == keys.ALLOC else keys.SEGMENT_FREE
    own = history[history["name"].isin([taken, released])]
    first = own.iloc[first_rows(codes(own["address"].to_numpy()))]
    # The stack of a release is not that of its allocation.
    freed = first.loc[first["name"] == released, ["address", "bytes", keys.BLOCK_KEY]]
    freed = freed.assign(stack="")
    return pd.concat([final[~final["address"].isin(own["address"])], freed]).assign(name=name)


def _note_cut(
    entries: list[Record],
    blocks: pd.DataFrame,
    segments: pd.DataFrame,
    history: pd.DataFrame,
    notices: Notices,
) -> None:
    """No field says that the ring of entries wrapped, but each of these signs does."""
    if not len(history):
        return
    # Only what was allocated while the history was on has a stack.
    is_cut = (blocks["stack"] != "").any()
    if (history["name"] != keys.SEGMENT_MAP).all():
        is_cut |= (segments["stack"] != "").any() and (history["name"] == keys.SEGMENT_ALLOC).any()
    is_round = len(entries) % 1000 == 0 or (len(entries) >= 1024 and len(entries).bit_count() == 1)
    begins_midway = entries[0].get("action") == _COMPLETED and any(
        each.get("action") == _REQUESTED for each in entries
    )
    notices.add(
        "history_cut",
        int(is_cut or begins_midway or (is_round and len(blocks) > 0)),
        f"The memory history holds only its last {counted(len(entries), 'entry', 'entries')}. What "
        "was allocated earlier and still held is counted, but an earlier peak is not. Raise "
        "max_entries in _record_memory_history() to see it all.",
    )
