"""What a recording covers of its job, and what it cost."""

from __future__ import annotations

import numpy as np

from ..execution.history import History
from ..profile import Profile
from ..trace.frames import us
from ..units import counted, duration, times

# A ratio and a pause that are smaller than these are not worth a sentence.
_NOTABLE_RATIO, _NOTABLE_PAUSE_PS = 1.05, 10**12


def sentences(profile: Profile) -> list[str]:
    """Of the first host. None where the whole block was traced, and has ended."""
    history = profile.execution.history(0) if profile.trace.hosts else None
    if history is None or not history.is_watched:
        return []
    kinds = {notice.kind for notice in profile.trace.notices}
    is_unfinished = "job_unfinished" in kinds
    if history.is_traced.all() and not is_unfinished:
        return []
    length = duration(us(int(history.end_ps[-1] - history.start_ps[0])))
    if not history.is_by_time:
        length = f"{counted(int(history.number[-1]) + 1, 'step')} in {length}"
    lead = "The job was killed, or is still running, after" if is_unfinished else "The history has"
    return [f"{lead} {length}.", *_cost(profile, history)]


def _cost(profile: Profile, history: History) -> list[str]:
    found = []
    if speed := profile.attribution.activities[0].tracing.measured:
        ratio, untraced = (
            speed.traced_ps / max(speed.untraced_ps, 1),
            duration(us(speed.untraced_ps)),
        )
        is_notable = ratio >= _NOTABLE_RATIO and speed.cost_ps > speed.doubt_ps
        cost = f"{times(ratio)} as long" if is_notable else "no longer"
        found.append(f"Untraced steps take {untraced}, and traced ones {cost}.")
    at_edge = history.is_traced[1:] != history.is_traced[:-1]
    paused_ps = int(np.sum((history.start_ps[1:] - history.end_ps[:-1])[at_edge]))
    if paused_ps >= _NOTABLE_PAUSE_PS:
        found.append(f"Starting and stopping the profiler took {duration(us(paused_ps))}.")
    return found
