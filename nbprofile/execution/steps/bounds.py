"""When each step begins and ends."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...frameworks import NAMES, recorders
from ...frameworks.inference.serving import Phase
from ...trace.arrays import Array, appended, ints, joined, max_by, union
from ...trace.frames import us
from ...trace.intervals import Intervals
from ...trace.model import PS_PER_US
from ..inference import Passes
from ..input.fetches import Fetches, starting, waiting
from ..programs import UNFINISHED
from ..threads import Threads
from ..work import Work
from . import aside, warmup
from .marks import Marks, StepFinder

# Work that starts this long after its launch was queued behind other work.
_HELD_PS = 1000 * PS_PER_US


@dataclass(eq=False)
class HostSteps:
    """A step lasts until the device has done its work, which may be after its mark has ended."""

    host: int
    marks: Marks
    start_ps: Array
    end_ps: Array
    starts_input: Array
    """Which steps wait for a source of batches to get under way."""
    compiles: Array
    is_aside: Array
    """Which steps do not stand for the job, as those that were traced for being slow."""

    @property
    def is_whole_run(self) -> bool:
        """No steps were found, and this one stands for the host's work from first to last."""
        return bool(self.marks.event[0] < 0)

    @property
    def duration_ps(self) -> Array:
        return self.end_ps - self.start_ps

    @property
    def passes(self) -> Passes | None:
        return self.marks.passes

    @cached_property
    def phase(self) -> Array:
        return self.passes.phase if self.passes else np.full(len(self.start_ps), Phase.unknown)

    @cached_property
    def _are_alike(self) -> Array:
        """The steps that can be compared. A prefill takes as long as its prompts need."""
        return ((self.phase == Phase.decode) | (self.passes is None)) & ~self.is_aside

    @cached_property
    def _set_apart(self) -> Array:
        """Two rows: warm-up, and outliers."""
        found, alike = np.zeros((2, len(self.start_ps)), bool), self._are_alike
        if alike.any():
            signs = self.duration_ps, self.starts_input, self.compiles
            found[:, alike] = warmup.steps(*(each[alike] for each in signs))
        return found

    @property
    def compiles_again(self) -> bool:
        return warmup.compiles_again(self.compiles, self.is_warmup)

    @property
    def is_warmup(self) -> Array:
        return self._set_apart[0]

    @property
    def is_counted(self) -> Array:
        """The steps that shares and forecasts are of."""
        return ~(self.is_warmup | self.is_aside)

    @property
    def is_outlier(self) -> Array:
        return self._set_apart[1]

    @property
    def typical_ps(self) -> float:
        usual = self._are_alike & ~self.is_warmup
        return float(np.median(self.duration_ps[usual] if usual.any() else self.duration_ps))

    @property
    def first_token_us(self) -> Array:
        """From the call to the end of its prefill, and NaN for other steps."""
        asked_ps = self.passes.asked_ps if self.passes else None
        took_ps = self.duration_ps if asked_ps is None else self.end_ps - asked_ps
        return np.where(self.phase & Phase.prefill, us(took_ps), np.nan)

    @property
    def between_calls(self) -> Intervals:
        """The part of each prefill's step that passes before its call is made."""
        if self.passes is None or self.passes.asked_ps is None:
            return Intervals()
        return Intervals(self.marks.start_ps, self.passes.asked_ps)[self.phase == Phase.prefill]

    @property
    def per_token_us(self) -> Array:
        return np.where(self.phase & Phase.decode, us(self.duration_ps), np.nan)

    @cached_property
    def steady(self) -> Intervals:
        """The steps that count. Intersect with it to clip anything to them."""
        return Intervals(self.start_ps, self.end_ps)[self.is_counted]

    @cached_property
    def loop(self) -> Intervals:
        """The steps as the loop's thread saw them, which may be well ahead of the device."""
        marks = self.marks
        end_ps = np.minimum(marks.end_ps, appended(marks.start_ps[1:], marks.end_ps[-1]))
        return Intervals(marks.start_ps, end_ps)

    @cached_property
    def steady_loop(self) -> Intervals:
        return self.loop[self.is_counted]

    def step_at(self, time_ps: Array) -> Array:
        """The step that each moment falls in, or -1."""
        return Intervals(self.start_ps, self.end_ps).at(time_ps)


def analyse(work: Work, threads: Threads, fetches: list[Fetches]) -> list[HostSteps]:
    """One for each host."""
    trace, found = work.trace, []
    finder = StepFinder(work, threads, fetches)
    for host in range(len(trace.hosts)):
        marks = finder.find(host) or _whole_run(work, host)
        is_on_thread = marks.event[0] >= 0 and trace.is_thread[trace.track[marks.event[0]]]
        if is_on_thread and not marks.inferred and not marks.passes:
            marks = finder.over_gaps(
                marks, host, partial(_doing, work, threads, fetches, host, marks)
            )
        start_ps, end_ps = marks.start_ps, marks.end_ps
        if is_on_thread and work.has_device(host):
            start_ps, end_ps = _on_device(work, host, marks)
        elif is_on_thread and len(work.programs[host].launched_ps):
            marks, start_ps, end_ps = _on_pool(work, host, marks)
        # Steps follow one another: one that is queued behind the last begins when that one ends.
        end_ps = np.maximum.accumulate(end_ps)
        start_ps = np.maximum(start_ps, appended(0, end_ps[:-1]))
        compiling = Intervals.of(trace, trace.on_host(work.compilations, host))
        starts_input = _holding(marks, starting(fetches, host))
        found.append((host, marks, start_ps, end_ps, starts_input, _holding(marks, compiling)))
    are_aside = aside.steps(trace, [each[1] for each in found])
    return [HostSteps(*each, is_aside) for each, is_aside in zip(found, are_aside, strict=True)]


def _holding(marks: Marks, moments: Intervals) -> Array:
    """The steps in which any of these moments fall, or in the pause after which."""
    return moments.within(marks.start_ps, appended(marks.start_ps[1:], marks.end_ps[-1])) > 0


def _whole_run(work: Work, host: int) -> Marks:
    trace = work.trace
    doing = work.on_devices, work.on_cpu, work.compilations, trace.in_category(recorders.LINES)
    ids = union(*(trace.on_host(each, host) for each in doing))
    ids = ids if len(ids) else trace.events_of(np.flatnonzero(trace.track_host == host))
    end_ps = trace.end_ps(ids).max(initial=0)
    start_ps = trace.start_ps[ids].min(initial=end_ps)
    return Marks(ints([-1]), ints([0]), ints([start_ps]), ints([end_ps]), True)


def _doing(
    work: Work, threads: Threads, fetches: list[Fetches], host: int, marks: Marks
) -> Intervals:
    ops = Intervals.of(work.trace, work.trace.on_host(work.on_cpu, host))
    return waiting(fetches, host) | ops | host_activity(work, threads, host, marks)


def host_activity(work: Work, threads: Threads, host: int, marks: Marks) -> Intervals:
    """When the host is seen to do something, leaving out the frames around whole steps."""
    trace = work.trace
    tracks = union(
        threads.driving(host), trace.track[trace.on_threads(marks.event[marks.event >= 0])]
    )
    ids = trace.events_of(tracks)
    holds_step = marks.fit_within(trace.start_ps[ids], trace.end_ps(ids))
    ids = ids[~holds_step & ~trace.is_in(ids, NAMES.bookkeeping)]
    others = [work.compilations, *([] if work.computes_on_cpu(host) else [work.on_cpu])]
    return Intervals.of(trace, joined([ids, *(trace.on_host(each, host) for each in others)]))


def _on_device(work: Work, host: int, marks: Marks) -> tuple[Array, Array]:
    """A step ends when its work is done, and begins once that of earlier, unrecorded steps is."""
    trace, start_ps, end_ps = work.trace, marks.start_ps, marks.end_ps
    ids = trace.on_host(work.on_devices, host)
    launch, done_ps = work.launch[ids], trace.end_ps(ids)
    is_linked, launched_ps = launch >= 0, trace.start_ps[launch]
    step = np.searchsorted(start_ps, launched_ps, "right") - 1
    window = trace.window_at(host, start_ps)
    opens = appended(True, window[1:] != window[:-1])
    # A launch from a worker thread can come just after its step's marker has closed.
    slack_ps = np.where(np.roll(opens, -1), 0, int(np.median(end_ps - start_ps)))
    inside = is_linked & (step >= 0) & (launched_ps <= (end_ps + slack_ps)[step])
    end_ps = np.maximum(end_ps, max_by(step[inside], done_ps[inside], len(end_ps), 0))

    start_ps = start_ps.copy()
    for first in np.flatnonzero(opens).tolist():
        if not (own := inside & (step == first)).any():
            continue
        # The backlog is what runs ahead of the step's own work, on the stream that does most.
        stream = np.bincount(trace.track[ids[own]], trace.duration_ps[ids[own]] + 1).argmax()
        on_stream = trace.track[ids] == stream
        lead = ids[own & on_stream][0]
        earlier = on_stream & (done_ps <= trace.start_ps[lead])
        start_ps[first] = done_ps[earlier].max(initial=start_ps[first])
        # A server is profiled in mid-flight, and work launched before that may not be recorded.
        is_held = trace.start_ps[lead] - trace.end_ps(work.launch[lead]) > _HELD_PS
        if marks.passes and marks.passes.is_server and is_held and not earlier.any():
            start_ps[first] = trace.start_ps[ids[own]].min()
    return start_ps, end_ps


def _on_pool(work: Work, host: int, marks: Marks) -> tuple[Marks, Array, Array]:
    """The same for programs that the CPU's threads run. A step that they never finish is none."""
    programs = work.programs[host]
    done_ps = programs.all_done_ps(marks.start_ps, marks.end_ps)
    if not (is_done := done_ps != UNFINISHED).any():
        marks = _whole_run(work, host)
        return marks, marks.start_ps, marks.end_ps
    marks, done_ps = marks if is_done.all() else marks[is_done], done_ps[is_done]
    # Earlier work is that of steps with no marker, or from before the recording.
    earlier_ps = programs.all_done_ps(np.zeros_like(done_ps), marks.start_ps)
    backlog_ps = appended(0, programs.backlog_done_ps)
    earlier_ps = np.maximum(
        np.where(earlier_ps == UNFINISHED, 0, earlier_ps),
        backlog_ps[backlog_ps.searchsorted(done_ps, "right") - 1],
    )
    start_ps = np.where(done_ps > 0, np.maximum(marks.start_ps, earlier_ps), marks.start_ps)
    return marks, start_ps, np.maximum(marks.end_ps, done_ps)
