"""Where a host's steps begin and end: by their markers or, with none, by what repeats."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ...frameworks import NAMES, jax, recorders, tensorflow
from ...frameworks.hardware import gpu_runtime, nvtx
from ...trace.arrays import Array, appended, codes, first_rows, matches, union
from ...trace.intervals import Intervals
from ..inference import Passes, PassFinder
from ..input.fetches import Fetches
from ..threads import Threads
from ..work import Work
from . import signs

# A GAN's step has two, and an actor with two critics has three.
_UPDATES_IN_A_STEP = 3


@dataclass
class Marks:
    """Steps in time order. `event` is each one's marker, or the event it was inferred from."""

    event: Array
    number: Array
    start_ps: Array
    end_ps: Array
    inferred: bool = False
    passes: Passes | None = None
    """Where the steps are those of a model that generates text."""

    def fit_within(self, start_ps: Array, end_ps: Array) -> Array:
        """Which of these ranges hold a whole step."""
        first = np.minimum(np.searchsorted(self.start_ps, start_ps), len(self.event) - 1)
        return (start_ps <= self.start_ps[first]) & (end_ps >= self.end_ps[first])

    def __getitem__(self, which: Array) -> Marks:
        columns = (self.event, self.number, self.start_ps, self.end_ps)
        event, number, start_ps, end_ps = (column[which] for column in columns)
        return Marks(event, number, start_ps, end_ps, self.inferred)


class StepFinder:
    def __init__(self, work: Work, threads: Threads, fetches: list[Fetches]) -> None:
        self._trace, self._work, self._threads, self._fetches = work.trace, work, threads, fetches
        self._passes = PassFinder(work, threads)
        self._device_steps = self._trace.in_category(NAMES.device_steps)
        self._module_runs = self._trace.in_category(NAMES.module_runs)

    def find(self, host: int) -> Marks | None:
        trace = self._trace
        if passes := self._passes.find(host):
            event = passes.event
            inferred = not trace.is_in(event, NAMES.annotations).all()
            number = np.arange(len(event))
            return Marks(event, number, passes.start_ps, passes.end_ps, inferred, passes)
        if len(markers := trace.on_host(self._threads.markers, host)):
            marks = self._without_stubs(self._marked(markers), host)
            return self._loop_within(marks, host) or marks
        if len(markers := self._fullest_track(self._device_steps, host)):
            return self._across_devices(self._marked(markers), host)
        ranges = signs.user_ranges(self._threads, self._work, host)
        if len(markers := signs.named_steps(self._work, ranges, nvtx.NUMBERED_STEP, host)):
            return self._without_stubs(self._marked(markers), host)
        return (
            self._after_optimizer(self._updates(host), host)
            or self._from_input(host)
            or self._from_repeats(ranges, host)
            or self._only_step(host)
        )

    def _only_step(self, host: int) -> Marks | None:
        calls = self._trace.outermost(self._threads.named(tensorflow.KERAS_STEP, host))
        return replace(self._marked(calls), inferred=True) if len(calls) == 1 else None

    def _fullest_track(self, ids: Array, host: int) -> Array:
        ids = self._trace.on_host(ids, host)
        track = self._trace.track[ids]
        return ids[track == np.bincount(track).argmax()] if len(ids) else ids

    def _marked(self, markers: Array) -> Marks:
        trace, markers = self._trace, self._trace.in_time_order(markers)
        names = pd.Series(np.array(trace.names, object)[trace.name[markers]])
        for column in trace.args.get(markers, NAMES.step_number_keys).values():
            names = names.where(column.texts() == "", column.texts())
        digits = names.astype(str).str.extract(r"(\d{1,18})$")[0]
        number: Array = np.arange(len(markers))
        if digits.notna().all() and (stated := digits.astype(np.int64)).is_unique:
            number = stated.to_numpy()
        return Marks(markers, number, trace.start_ps[markers], trace.end_ps(markers))

    def _without_stubs(self, marks: Marks, host: int) -> Marks:
        """The last `prof.step()` of a window opens a marker that holds only the profiler's stop."""
        trace = self._trace
        window = trace.window_at(host, marks.start_ps)
        is_last = appended(window[1:] != window[:-1], True) & appended(
            False, window[1:] == window[:-1]
        )
        # A step that `record()` saw the loop finish is one, whatever it holds.
        is_in_doubt = ~trace.is_in(marks.event, [recorders.STEP])
        is_in_doubt |= trace.arg(marks.event, recorders.UNFINISHED_KEY).texts() != ""
        if not (is_last & is_in_doubt).any():
            return marks
        # What a step dispatches may run only after its marker has ended.
        dispatches_ps = trace.start_ps[self._threads.named(NAMES.dispatch, host)]
        held = np.zeros(len(marks.event), np.int64)
        for starts_ps in signs.doing_ps(self._work, host), np.sort(dispatches_ps):
            held += starts_ps.searchsorted(marks.end_ps) - starts_ps.searchsorted(marks.start_ps)
        length_ps = marks.end_ps - marks.start_ps
        is_empty = (held == 0) & (np.median(held[~is_last]) > 0)
        # An empty marker of ordinary length has lost its work.
        is_short = length_ps < np.where(is_empty, 0.5, 0.01) * np.median(length_ps[~is_last])
        is_short &= held <= 0.1 * np.median(held[~is_last])
        is_profilers = trace.is_named(marks.event, NAMES.step_marker)
        return marks[~(is_last & is_in_doubt & (is_short | (is_empty & is_profilers)))]

    def _across_devices(self, marks: Marks, host: int) -> Marks:
        """Stretch one device's steps over the steps of the same name on the host's others."""
        trace, every = self._trace, self._trace.on_host(self._device_steps, host)
        names = trace.name[marks.event]
        if len(np.unique(names)) == len(names):
            step, other = matches([names], [trace.name[every]])
            np.minimum.at(marks.start_ps, step, trace.start_ps[every[other]])
            np.maximum.at(marks.end_ps, step, trace.end_ps(every[other]))
        return marks

    def _loop_within(self, marks: Marks, host: int) -> Marks | None:
        """The profiler's only step holds a whole loop if `prof.step()` is outside that."""
        if len(marks.event) > 1 or self._trace.is_in(marks.event, [recorders.STEP])[0]:
            return None
        updates = self._updates(host)
        return self._after_optimizer(updates, host) if len(updates) > _UPDATES_IN_A_STEP else None

    def _updates(self, host: int) -> Array:
        """Calls with no new gradients between them are one update, made a group at a time."""
        trace = self._trace
        ids = self._costliest_repeat(self._threads.named(NAMES.optimizer_step, host))
        # A graph's replay hides the backward pass that it holds.
        passes = self._threads.named(NAMES.backward_op + gpu_runtime.GRAPH_LAUNCH, host)
        before = np.sort(trace.start_ps[passes]).searchsorted(trace.end_ps(ids))
        is_last = np.diff(before, append=len(passes) + 1) > 0
        return ids[is_last] if is_last.sum() > 1 else ids

    def _after_optimizer(self, ids: Array, host: int) -> Marks | None:
        trace = self._trace
        if len(ids) < 2:
            return None
        end_ps = np.maximum.accumulate(trace.end_ps(ids))
        first = trace.track_bounds[trace.track[ids[0]]]
        start_ps = appended(trace.start_ps[first], end_ps[:-1])
        usual_start_ps = np.maximum(start_ps, end_ps - int(np.median(np.diff(end_ps))))
        window = trace.window_at(host, end_ps - 1)
        opens = appended(True, window[1:] != window[:-1])
        start_ps = np.where(opens, usual_start_ps, start_ps)
        # A first step that compiles is longer than usual.
        compiling = trace.on_host(self._work.compilations, host)
        start_ps[0] = trace.start_ps[compiling].min(initial=start_ps[0])
        return Marks(ids, np.arange(len(ids)), start_ps, end_ps, True)

    def _from_input(self, host: int) -> Marks | None:
        own = next((each for each in self._fetches if each.host == host), None)
        if own is None or len(own.timing.first_call) < 2:
            return None
        timing = own.timing
        # A call that only looks at a batch, or finds the dataset's end, is followed by no work.
        calls = own.event[timing.first_call]
        begun_ps = self._trace.start_ps[self._trace.on_host(self._work.on_cpu, host)]
        last_ps = max(begun_ps.max(initial=0) - self._trace.end_ps(calls)[-1], 0)
        work_ps = appended(timing.work_ps[1:], last_ps)
        calls = calls[appended(work_ps[:-1] > 0.1 * np.median(work_ps), True)]
        ended_ps = self._trace.end_ps(calls)
        if len(begun_ps) and ended_ps[0] < begun_ps.max() < ended_ps[-1]:
            calls = calls[:-1]
        # Validation fetches batches too, so a compiled step is the better guide where they differ.
        ratio = len(self._repeated_call(host)) / max(len(calls), 1)
        if own.loader != "tf.data" and (0.2 < ratio < 0.8 or 1.5 < ratio < 5):
            return None
        return self._from_starts(calls, host)

    def _repeated_call(self, host: int) -> Array:
        """The calls of the compiled function that makes a step, as against one that evaluates."""
        trace = self._trace
        calls = trace.outermost(self._threads.named(NAMES.compiled_call, host))
        learns = calls[trace.is_named(calls, jax.calls_of(jax.with_backward_pass(trace.programs)))]
        # Evaluation may take longer in all, but it does so in many calls that are each quicker.
        return self._costliest_repeat(learns if len(learns) > 1 else calls, by_call=True)

    def _from_repeats(self, ranges: Array, host: int) -> Marks | None:
        trace, work = self._trace, self._work
        # What repeats inside a single forward pass, or a single span, is a layer and no step.
        modules = self._threads.named(NAMES.module_call, host)
        spans = np.intersect1d(trace.outermost(union(modules, ranges)), ranges)
        calls: tuple[Callable[[], Array], ...] = (
            lambda: self._eager_period(host),
            lambda: self._costliest_repeat(self._fullest_track(self._module_runs, host)),
            lambda: self._repeated_call(host),
            lambda: self._whole_passes(trace.outermost(modules), host),
            lambda: signs.named_steps(work, ranges, nvtx.STEP, host),
        )
        for candidate in calls:
            if marks := self._from_starts(candidate(), host):
                return marks
        rounds = signs.first_of_round(work, spans, self._whole_passes(spans, host))
        passes = signs.repeated_passes(work, self._threads, host)
        if len(rounds) > len(passes) > 1 or not signs.hold_most_work(work, spans, rounds, host):
            rounds = rounds[:0]
        return (
            self._from_starts(rounds, host)
            or self._after_optimizer(signs.last_updates(work, host), host)
            or self._of_passes(passes, host)
            or self._from_starts(
                work.launch[self._costliest_repeat(signs.whole_graphs(work, host))], host
            )
        )

    def _of_passes(self, firsts: Array, host: int) -> Marks | None:
        """The last ends with its ops, however long a cold first one took."""
        if marks := self._from_starts(firsts, host):
            trace, work = self._trace, self._work
            doing = union(trace.on_host(work.host_ops, host), work.launch_sources(host))
            marks.end_ps[-1] = min(marks.end_ps[-1], trace.end_ps(doing).max())
        return marks

    def _whole_passes(self, ids: Array, host: int) -> Array:
        """The costliest repeat among `ids`, unless most of the work lies before or after it."""
        trace, ids = self._trace, self._costliest_repeat(ids)
        ops = trace.start_ps[trace.on_host(self._work.host_ops, host)]
        if len(ids) < 2 or not len(ops):
            return ids
        start_ps = trace.start_ps[ids]
        period_ps = np.median(np.diff(start_ps))
        covered = (ops >= start_ps[0]) & (
            ops <= max(start_ps[-1] + period_ps, trace.end_ps(ids)[-1])
        )
        return ids if covered.mean() > 0.5 else ids[:0]

    def _eager_period(self, host: int) -> Array:
        """Without `jit`, a step is many small calls. Returns the first of each round of them."""
        trace = self._trace
        calls = trace.outermost(
            self._threads.on_loop(self._threads.named(NAMES.compiled_call, host), host)
        )
        name = codes(trace.name[calls])
        count = np.bincount(name)
        if len(count) < 5:
            return calls[:0]
        # Every call of a loop's body comes a multiple of the number of steps times.
        steps = int(np.gcd.reduce(count))
        period = len(calls) // steps
        repeats = steps > 1 and period >= 10 and (name[period:] == name[:-period]).all()
        return calls[::period] if repeats else calls[:0]

    @cached_property
    def _function(self) -> Array:
        """For each name, a code that a function keeps when it is traced again."""
        return codes(
            np.array(list(map(tensorflow.without_trace_number, self._trace.names)), object)
        )

    def _costliest_repeat(self, ids: Array, by_call: bool = False) -> Array:
        """Of the names that occur again on one track, the events of the one that takes longest.

        `by_call`, the one with the longest usual call among those that take a good part as long.
        """
        trace = self._trace
        if not len(ids := trace.outermost(ids)):
            return ids
        alike = codes(trace.track[ids], self._function[trace.name[ids]])
        totals = np.bincount(alike, trace.duration_ps[ids]) * (np.bincount(alike) > 1)
        if by_call:
            usual_ps = pd.Series(trace.duration_ps[ids]).groupby(alike).median().to_numpy()
            totals = usual_ps * (totals > totals.max() / 8)
        return ids[alike == totals.argmax()] if totals.any() else ids[:0]

    def _from_starts(self, ids: Array, host: int) -> Marks | None:
        trace, ids = self._trace, self._trace.in_time_order(ids)
        ids = ids[first_rows(codes(trace.start_ps[ids]))]
        if len(ids) < 2:
            return None
        marks = Marks(ids, np.arange(len(ids)), trace.start_ps[ids], trace.end_ps(ids), True)
        return self._run_on(marks, host)

    def _run_on(self, marks: Marks, host: int) -> Marks:
        """Each step lasts until the next begins, and a window's last as long as is usual."""
        trace, start_ps = self._trace, marks.start_ps
        windows = trace.windows.get(trace.hosts[host], np.array([[0, trace.span_ps]]))
        window = trace.window_at(host, start_ps)
        is_last = appended(window[1:] != window[:-1], True)
        if is_last.all():
            return marks
        period_ps = int(np.median(np.diff(start_ps)[~is_last[:-1]]))
        usual_end_ps = np.minimum(start_ps + period_ps, windows[window, 1])
        end_ps = np.where(is_last, usual_end_ps, np.roll(start_ps, -1))
        return replace(marks, end_ps=np.maximum(marks.end_ps, end_ps))

    def over_gaps(self, marks: Marks, host: int, activity: Callable[[], Intervals]) -> Marks:
        """Markers that leave out part of the loop, or only dispatch it, run on to the next."""
        window = self._trace.window_at(host, marks.start_ps)
        joins = window[1:] == window[:-1]
        from_ps = marks.end_ps[:-1][joins]
        to_ps = np.maximum(marks.start_ps[1:][joins], from_ps)
        enough_ps = 0.1 * (marks.end_ps - marks.start_ps).sum()
        gap_ps = np.sort(to_ps - from_ps)
        # One silent gap may be a pause between two recordings; several are part of the loop.
        if gap_ps.sum() > enough_ps and (
            gap_ps[:-1].sum() > enough_ps or activity().within(from_ps, to_ps).sum() > enough_ps
        ):
            return self._run_on(marks, host)
        return marks
