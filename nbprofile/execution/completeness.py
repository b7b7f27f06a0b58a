"""Signs that a file which reads cleanly is missing events."""

from __future__ import annotations

import numpy as np

from ..frameworks import vocabulary as words
from ..trace.model import Links, Trace
from ..trace.notices import Notices

# XLA's export to JSON keeps this many events; its GPU tracer stops at this many records.
_JSON_CAPS = (1_000_000, 5_000_000)
_GPU_CAP = 2 * 1024 * 1024
_RECORD_GPU = (
    "Record with ProfilerActivity.CUDA in PyTorch; otherwise check that CUPTI is installed, "
    "matches the CUDA version, may be used by this user, and is not held by another profiler."
)


def notices(trace: Trace, launches: Links) -> Notices:
    found = Notices()
    found.extend(trace.notices)
    calls, work = trace.named(words.KERNEL_LAUNCH.match), trace.in_category(words.GPU_WORK)
    is_linked = np.zeros(len(trace), bool)
    is_linked[launches.source] = True
    sizes = np.bincount(trace.track_host, np.diff(trace.track_bounds), len(trace.hosts))
    gpu_hosts = {
        host
        for (host, process), said in trace.properties.items()
        if "/device:GPU" in process or "totalGlobalMem" in said
    }
    for number, host in enumerate(trace.hosts):
        own_calls, own_work = trace.on_host(calls, number), trace.on_host(work, number)
        if sizes[number] in _JSON_CAPS:
            found.add(
                "event_cap",
                1,
                f"The trace has exactly {sizes[number]:,.0f} events, which is where XLA's export "
                "to JSON stops, so later ones are probably missing. Load the *.xplane.pb instead.",
            )
        if abs(len(own_work) - _GPU_CAP) < _GPU_CAP / 1000:
            found.add(
                "event_cap",
                1,
                f"There are about {_GPU_CAP:,} GPU events, which is where XLA's tracer stops, so "
                "later ones are probably missing. Record fewer steps.",
            )
        if not len(own_work) and (len(own_calls) or host in gpu_hosts):
            found.add(
                "no_device_events",
                1,
                "The job had a GPU, but no work on it was recorded, so its time looks like the "
                f"host's. {_RECORD_GPU}",
            )
        # Without ids to link them by, only the counts can be compared.
        lost = int((~is_linked[own_calls]).sum())
        lost = lost if is_linked[own_calls].any() else max(len(own_calls) - len(own_work), 0)
        found.add(
            "launches_without_kernels",
            lost,
            "Kernel launches have no kernel, so the GPU looks idler than it was. The recording "
            "stopped first, or the tracer's buffer filled: synchronise before stopping, and "
            "record fewer steps.",
        )
    return found
