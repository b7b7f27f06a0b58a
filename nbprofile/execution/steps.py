"""Each step, split into parts that add up to its duration."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..analysis.input.verdict import HostInput
from ..trace.arrays import Array, joined, max_by
from ..trace.frames import us
from ..trace.intervals import Intervals
from ..trace.model import Links, Trace
from .step_marks import Marks, StepFinder
from .work import Activity, is_thread

PARTS = ("input", "compute", "collective", "copy", "host", "idle")
# A moment goes to the first of these that is active. An accelerator's work hides all else; on a
# CPU, ops that run while the loop waits for input belong to the input.
_ON_DEVICE = ("compute", "collective", "copy", "input", "host")
_ON_CPU = ("input", "compute", "collective", "copy", "host")


@dataclass(eq=False)
class HostSteps:
    host: int
    marks: Marks
    start_ps: Array
    end_ps: Array
    parts_ps: dict[str, Array]

    @property
    def duration_ps(self) -> Array:
        return self.end_ps - self.start_ps

    @cached_property
    def _is_odd(self) -> Array:
        duration_ps = self.duration_ps
        usual_ps = np.median(duration_ps[1:] if len(duration_ps) > 1 else duration_ps)
        spread_ps = np.median(np.abs(duration_ps - usual_ps))
        return np.abs(duration_ps - usual_ps) > max(
            0.5 * usual_ps, min(7 * spread_ps, 2 * usual_ps)
        )

    @cached_property
    def is_warmup(self) -> Array:
        """The steps at the start that take much longer than the rest."""
        is_slow = self._is_odd & (self.duration_ps > np.median(self.duration_ps))
        return np.logical_and.accumulate(is_slow)

    @property
    def is_outlier(self) -> Array:
        return self._is_odd & ~self.is_warmup

    @property
    def typical_ps(self) -> float:
        return float(np.median(self.duration_ps[~self.is_warmup]))

    def share(self, part: str) -> float:
        """Of the time of all steps after warm-up."""
        steady = ~self.is_warmup
        return float(self.parts_ps[part][steady].sum() / max(self.duration_ps[steady].sum(), 1))

    def step_at(self, time_ps: Array) -> Array:
        """The step that each moment falls in, or -1."""
        step = np.searchsorted(self.start_ps, time_ps, "right") - 1
        return np.where((step >= 0) & (time_ps <= self.end_ps[step]), step, -1)


def analyse(activity: Activity, launches: Links, inputs: list[HostInput]) -> list[HostSteps]:
    trace = activity.trace
    finder = StepFinder(trace, inputs)
    found = ((host, finder.find(host)) for host in range(len(trace.hosts)))
    return [_on_host(activity, launches, inputs, host, marks) for host, marks in found if marks]


def _on_host(
    activity: Activity, launches: Links, inputs: list[HostInput], host: int, marks: Marks
) -> HostSteps:
    trace = activity.trace
    has_device = len(trace.on_host(activity.device_work, host)) > 0
    work = activity.on_device if has_device else activity.on_cpu
    ids = {part: trace.on_host(events, host) for part, events in work.items()}
    waits = [each.calls for each in inputs if each.host == trace.hosts[host]]
    ids["input"] = joined([ids["input"], *waits])
    ops = trace.on_host(activity.host_work, host) if has_device else ids["input"][:0]
    ids["host"] = joined([_loop_work(trace, marks), ops])
    active = {part: Intervals.of(trace, events) for part, events in ids.items()}

    start_ps, end_ps = marks.start_ps, marks.end_ps
    is_on_thread = is_thread(trace.tracks[trace.track[marks.event[0]]])
    if not marks.inferred and is_on_thread:
        between = active["input"] if has_device else active["input"] | active["compute"]
        end_ps = _over_gaps(start_ps, end_ps, between, trace.span_ps)
    if has_device and is_on_thread:
        end_ps = _until_device_is_done(trace, launches, host, start_ps, end_ps)
    # Steps follow one another: one that is queued behind the last begins when that one ends.
    end_ps = np.maximum.accumulate(end_ps)
    start_ps = np.maximum(start_ps, np.append(0, end_ps[:-1]))

    parts_ps = {}
    covered, covered_ps = Intervals.of(trace, marks.event[:0]), np.zeros(len(start_ps), np.int64)
    for part in _ON_DEVICE if has_device else _ON_CPU:
        covered |= active[part]
        parts_ps[part] = covered.within(start_ps, end_ps) - covered_ps
        covered_ps += parts_ps[part]
    parts_ps["idle"] = end_ps - start_ps - covered_ps
    return HostSteps(host, marks, start_ps, end_ps, parts_ps)


def _loop_work(trace: Trace, marks: Marks) -> Array:
    """What the loop's thread does in its steps, leaving out the frames around whole steps."""
    tracks = [t for t in np.unique(trace.track[marks.event]).tolist() if is_thread(trace.tracks[t])]
    ids = joined([np.arange(*trace.track_bounds[track : track + 2]) for track in tracks])
    start_ps, end_ps = trace.start_ps[ids], trace.end_ps(ids)
    first = np.minimum(np.searchsorted(marks.start_ps, start_ps), len(marks.event) - 1)
    holds_step = (start_ps <= marks.start_ps[first]) & (end_ps >= marks.end_ps[first])
    return ids[~holds_step]


def _over_gaps(start_ps: Array, end_ps: Array, work: Intervals, span_ps: int) -> Array:
    """Markers that leave out the input, or only dispatch the work, run on to the next one."""
    gap_ps = work.within(end_ps[:-1], np.maximum(start_ps[1:], end_ps[:-1]))
    if len(gap_ps) == 0 or gap_ps.sum() <= 0.1 * (end_ps - start_ps).sum():
        return end_ps
    last_ps = min(start_ps[-1] + int(np.median(np.diff(start_ps))), span_ps)
    return np.maximum(end_ps, np.append(start_ps[1:], last_ps))


def _until_device_is_done(
    trace: Trace, launches: Links, host: int, start_ps: Array, end_ps: Array
) -> Array:
    own = trace.host_of(launches.source) == host
    launched_ps = trace.start_ps[launches.source[own]]
    step = np.searchsorted(start_ps, launched_ps, "right") - 1
    # A launch from a worker thread can come just after its step's marker has closed.
    slack_ps = int(np.median(end_ps - start_ps))
    inside = (step >= 0) & (
        launched_ps <= end_ps[step] + np.where(step < len(end_ps) - 1, slack_ps, 0)
    )
    done_ps = trace.end_ps(launches.target[own][inside])
    return np.maximum(end_ps, max_by(step[inside], done_ps, len(end_ps), 0))


def frame(trace: Trace, hosts: list[HostSteps]) -> pd.DataFrame:
    sizes = [len(each.start_ps) for each in hosts]
    names = np.array([trace.hosts[each.host] for each in hosts], object)
    return pd.DataFrame(
        {
            "host": pd.Series(np.repeat(names, sizes), dtype=str),
            "step": joined([each.marks.number for each in hosts]),
            "start_us": us(joined([each.start_ps for each in hosts])),
            "duration_us": us(joined([each.duration_ps for each in hosts])),
            "inferred": np.repeat(np.array([each.marks.inferred for each in hosts], bool), sizes),
            **{f"{part}_us": us(joined([each.parts_ps[part] for each in hosts])) for part in PARTS},
            "warmup": joined([each.is_warmup for each in hosts], bool),
            "outlier": joined([each.is_outlier for each in hosts], bool),
            "event": joined([each.marks.event for each in hosts]),
        }
    )
