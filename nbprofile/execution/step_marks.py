"""Where a host's steps begin and end: by their markers or, with none, by what repeats."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..analysis.input.verdict import HostInput
from ..frameworks import vocabulary as words
from ..trace.arrays import Array, codes, first_rows, ints, matches, position
from ..trace.model import Trace
from .work import is_thread


@dataclass
class Marks:
    """Steps in time order. `event` is each one's marker, or the event it was inferred from."""

    event: Array
    number: Array
    start_ps: Array
    end_ps: Array
    inferred: bool = False


class StepFinder:
    def __init__(self, trace: Trace, inputs: list[HostInput]) -> None:
        self._trace, self._inputs = trace, inputs
        self._found: dict[re.Pattern[str], Array] = {}
        is_marker = trace.name_mask(words.STEP_MARKER.fullmatch)
        if trace.args.may_have(words.STEP_NUMBER_KEY):
            sample = ints(trace.name_sample[trace.name_sample >= 0])
            column = trace.args.get(sample, [words.STEP_NUMBER_KEY])[words.STEP_NUMBER_KEY]
            is_marker[trace.name[sample[column.texts() != ""]]] = True
        markers = np.flatnonzero(is_marker.take(trace.name))
        markers = markers[trace.is_on(markers, is_thread)]
        # A marker around other markers is an epoch.
        self._markers = np.setdiff1d(markers, trace.ancestor(markers, markers))
        self._device_steps = trace.in_category(["step"])
        self._module_runs = trace.in_category(["xla_module"])

    def find(self, host: int) -> Marks | None:
        trace = self._trace
        if len(markers := trace.on_host(self._markers, host)):
            return self._marked(markers)
        if len(markers := self._fullest_track(self._device_steps, host)):
            return self._across_devices(self._marked(markers), host)
        return self._after_optimizer(host) or self._from_input(host) or self._from_repeats(host)

    def _fullest_track(self, ids: Array, host: int) -> Array:
        ids = self._trace.on_host(ids, host)
        track = self._trace.track[ids]
        return ids[track == np.bincount(track).argmax()] if len(ids) else ids

    def _marked(self, markers: Array) -> Marks:
        trace, markers = self._trace, self._trace.in_time_order(markers)
        said = trace.args.get(markers, [words.STEP_NUMBER_KEY])[words.STEP_NUMBER_KEY].texts()
        names = pd.Series(np.array(trace.names, object)[trace.name[markers]])
        digits = names.where(said == "", said).astype(str).str.extract(r"(\d{1,18})$")[0]
        number: Array = np.arange(len(markers))
        if digits.notna().all() and (stated := digits.astype(np.int64)).is_unique:
            number = stated.to_numpy()
        return Marks(markers, number, trace.start_ps[markers], trace.end_ps(markers))

    def _across_devices(self, marks: Marks, host: int) -> Marks:
        """Stretch one device's steps over the steps of the same name on the host's others."""
        trace, every = self._trace, self._trace.on_host(self._device_steps, host)
        names = trace.name[marks.event]
        if len(np.unique(names)) == len(names):
            step, other = matches([names], [trace.name[every]])
            np.minimum.at(marks.start_ps, step, trace.start_ps[every[other]])
            np.maximum.at(marks.end_ps, step, trace.end_ps(every[other]))
        return marks

    def _named(self, pattern: re.Pattern[str], host: int) -> Array:
        if pattern not in self._found:
            ids = self._trace.named(pattern.match)
            self._found[pattern] = ids[self._trace.is_on(ids, is_thread)]
        return self._trace.on_host(self._found[pattern], host)

    def _after_optimizer(self, host: int) -> Marks | None:
        trace = self._trace
        ids = self._costliest_repeat(self._named(words.OPTIMIZER_STEP, host))
        if not len(ids):
            return None
        end_ps = trace.end_ps(ids)
        began_ps = trace.start_ps[trace.track_bounds[trace.track[ids[0]]]]
        first_ps = max(began_ps, end_ps[0] - int(np.median(np.diff(end_ps))))
        return Marks(ids, np.arange(len(ids)), np.append(first_ps, end_ps[:-1]), end_ps, True)

    def _from_input(self, host: int) -> Marks | None:
        own = [each for each in self._inputs if each.host == self._trace.hosts[host]]
        if not own or len(own[0].rhythm.first_call) < 2:
            return None
        rhythm = own[0].rhythm
        # The call that finds the dataset's end is followed by no work, and begins no step.
        worked = np.append(rhythm.work_ps[1:] > 0.1 * rhythm.last_work_ps, True)
        return self._from_starts(own[0].calls[rhythm.first_call][worked])

    def _from_repeats(self, host: int) -> Marks | None:
        trace = self._trace
        annotations = trace.on_host(trace.in_category(words.ANNOTATIONS), host)
        functions = (self._named(pattern, host) for pattern in words.STEP_FUNCTIONS)
        for ids in (self._fullest_track(self._module_runs, host), *functions, annotations):
            if len(repeats := self._costliest_repeat(ids)):
                return self._from_starts(repeats)
        return None

    def _costliest_repeat(self, ids: Array) -> Array:
        """Of the names that occur again on one track, the events of the one that takes longest."""
        trace = self._trace
        # JAX wraps each call in a second event of the same name.
        above = position(ids, trace.parent[ids])
        ids = ids[(above < 0) | (trace.name[ids[above]] != trace.name[ids])]
        # A function that is traced again gets a new number.
        label = (
            codes(
                np.array(
                    [re.sub(r"(?<=__inference_)(.*)_\d+$", r"\1", n) for n in trace.names], object
                )
            )
            if len(ids)
            else ids
        )
        sort = codes(trace.track[ids], label[trace.name[ids]])
        totals = np.bincount(sort, trace.duration_ps[ids]) * (np.bincount(sort) > 1)
        return ids[sort == totals.argmax()] if totals.any() else ids[:0]

    def _from_starts(self, ids: Array) -> Marks | None:
        trace, ids = self._trace, self._trace.in_time_order(ids)
        ids = ids[first_rows(codes(trace.start_ps[ids]))]
        if len(ids) < 2:
            return None
        start_ps = trace.start_ps[ids]
        usual_end_ps = min(start_ps[-1] + int(np.median(np.diff(start_ps))), trace.span_ps)
        end_ps = np.append(start_ps[1:], max(usual_end_ps, trace.end_ps(ids)[-1]))
        return Marks(ids, np.arange(len(ids)), start_ps, end_ps, True)
