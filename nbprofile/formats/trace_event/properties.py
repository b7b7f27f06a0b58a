"""What a file says of its hosts besides their events: their GPUs and their recording windows."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np

from ...frameworks.rank_marks import DEVICE_KEY
from ...trace.arrays import Array, ints
from ...trace.model import MAX_TIME_PS, PS_PER_US, Trace
from .metadata import Metadata
from .records import Records
from .tracks import Processes


def devices(
    listed: Any, trace: Trace, records: Records, processes: Processes
) -> dict[tuple[str, str], dict[str, Any]]:
    """PyTorch gives each GPU's events the device's number as their pid, and as an argument."""
    if not isinstance(listed, list):
        return {}
    names = {(host, records.pid.texts[code]): name for code, (host, name) in processes.items()}
    if len(trace.hosts) > 1:
        streams = ints([i for i, track in enumerate(trace.tracks) if track.kind == "stream"])
        numbers = trace.args.get(trace.track_bounds[streams], [DEVICE_KEY])[DEVICE_KEY].texts()
        for stream, number in zip(streams.tolist(), numbers, strict=True):
            names[trace.tracks[stream].host, number] = trace.tracks[stream].process
    return {
        (host, names.get((host, str(device.get("id"))), f"GPU {device.get('id')}")): device
        for device in listed
        if isinstance(device, dict)
        for host in trace.hosts
    }


def windows(
    trace: Trace, records: Records, metadata: Metadata, processes: Processes, zero_ps: int
) -> dict[str, Array]:
    """Those that `to_trace_json` wrote. `zero_ps` is the first event's time in the file."""
    found = {}
    for code, (host, _) in processes.items():
        stated = metadata.windows_us.get(records.pid.texts[code], [])
        try:
            pairs = msgspec.convert(stated, list[tuple[float, float]])
            rows = [[round(us * PS_PER_US) - zero_ps for us in pair] for pair in pairs]
            is_readable = all(-MAX_TIME_PS < start <= end < MAX_TIME_PS for start, end in rows)
        except (msgspec.ValidationError, OverflowError):
            is_readable = False
        if not is_readable:
            trace.notices.add("unreadable_fields", 1, "Recording windows are not times: ignored.")
        elif rows:
            found[host] = np.array(rows, np.int64)
    return found
