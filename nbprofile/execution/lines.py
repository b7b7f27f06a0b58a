"""The lines of the user's code that the watch saw, and which of them was running when."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from ..frameworks import NAMES, recorders
from ..trace.arrays import Array, appended, codes, groups, ints, max_by, sum_by, union
from ..trace.intervals import Intervals
from ..trace.model import PS_PER_US
from .threads import Threads

_THREAD_ID = re.compile(r"\((\d+)\)$")
# A call that was seen this often on one line, and on no other, is taken to be always there.
_TURNS = 8


class Lines:
    """A line's event lasts while a thread is on that line, and holds those of what it calls."""

    def __init__(self, threads: Threads, steps: Callable[[int], Intervals], ops: Array) -> None:
        """`steps` gives a host's, which may themselves be found from the lines."""
        self._threads, self._steps, self._ops = threads, steps, ops
        trace = self._trace = threads.trace
        self.event = trace.in_category(recorders.LINES)
        self.callees = trace.in_category([recorders.CALLEE])
        self._calls: dict[int, Array] = {}
        self._told: dict[int, tuple[Array, Array]] = {}

    def are_recorded(self, host: int) -> bool:
        return bool(self.loop[host] >= 0)

    @cached_property
    def of_thread(self) -> Array:
        """By track: that of the same thread's lines, or -1."""
        trace, found = self._trace, np.full(len(self._trace.tracks), -1)
        for track in np.unique(trace.track[self.event]).tolist():
            found[track] = track
            if number := _THREAD_ID.search(trace.tracks[track].name):
                is_named = [number[1] in re.findall(r"\d+", each.name) for each in trace.tracks]
                found[
                    trace.is_thread & (trace.track_host == trace.track_host[track]) & is_named
                ] = track
        return found

    @cached_property
    def loop(self) -> Array:
        """By host: the track of the loop's lines or else the recording thread's, or -1."""
        trace, loop = self._trace, appended(self.of_thread, -1)[self._threads.loop]
        tracks = np.unique(trace.track[self.event])
        for host, at in groups(trace.track_host[tracks[~self._threads.in_workers[tracks]]]):
            own = tracks[~self._threads.in_workers[tracks]][at].tolist()
            thread = trace.properties.get((trace.hosts[host], recorders.RECORDING), {}).get(
                "thread"
            )
            began = (each for each in own if trace.tracks[each].name.endswith(f"({thread})"))
            loop[host] = loop[host] if loop[host] >= 0 else next(began, own[0])
        return loop

    def on_loop(self, ids: Array, host: int) -> Array:
        """Those of some lines or callees that the loop's thread ran."""
        ids = self._trace.on_host(ids, host)
        return ids[self._trace.track[ids] == self.loop[host]]

    def sample_ps(self, host: int) -> int:
        """How long one sample stands for, which is as short as a sampled line can seem."""
        return PS_PER_US * recorders.noted(self._trace, host, "sample_us", int, recorders.FINE_US)

    def calls(self, host: int) -> Array:
        """The outermost in which the loop runs an op or hands work over."""
        if host not in self._calls:
            trace, threads = self._trace, self._threads
            others = trace.in_category(NAMES.runtime_calls), threads.named(NAMES.dispatch, host)
            self._calls[host] = trace.outermost(threads.on_loop(union(self._ops, *others), host))
        return self._calls[host]

    def innermost(self, host: int, time_ps: Array) -> Array:
        """The line or callee that the loop is in at each moment, or -1."""
        track = self.loop[host]
        return self._trace.innermost_at(track, time_ps) if track >= 0 else np.full(len(time_ps), -1)

    def running_at(self, host: int, time_ps: Array) -> Array:
        """The innermost line that the loop is on at each moment, or -1."""
        return self._innermost(self.loop[host], time_ps)

    def _innermost(self, track: int, time_ps: Array) -> Array:
        if track < 0:
            return np.full(len(time_ps), -1)
        running = self._trace.innermost_at(track, time_ps)
        return np.where(running >= 0, self._trace.at_or_above(running, self.event), -1)

    def behind(self, ids: Array, time_ps: Array) -> Array:
        """The line that the thread of each event is on at a moment within it, or -1.

        Autograd's thread and a runtime's have no lines, but run for whatever the loop is calling.
        """
        trace, found = self._trace, np.full(len(ids), -1)
        host, track = trace.host_of(ids), self.of_thread[trace.track[ids]]
        is_loops = (track == self.loop[host]) | (track < 0)
        is_loops &= ~self._threads.in_workers[trace.track[ids]]
        for each, at in groups(np.where(is_loops, -1 - host, track + 1)):
            found[at] = (
                self.launching_at(-1 - each, time_ps[at], self.running_at(-1 - each, time_ps[at]))
                if each < 0
                else self._innermost(each - 1, time_ps[at])
            )
        return found

    def launching_at(self, host: int, time_ps: Array, sampled: Array) -> Array:
        """The `sampled` lines, set right within the calls that are too short for samples."""
        ids, line = self.told(host)
        at = Intervals(self._trace.start_ps[ids], self._trace.end_ps(ids)).at(time_ps)
        return np.where(at >= 0, appended(line, -1)[at], sampled)

    def told(self, host: int) -> tuple[Array, Array]:
        """The calls whose lines are better known than samples say, and those lines."""
        if host not in self._told:
            self._told[host] = self._from_exact_steps(host)
        return self._told[host]

    def _from_exact_steps(self, host: int) -> tuple[Array, Array]:
        """Steps repeat, so a step's nth call of an op is on the line that an exact step's was."""
        trace, ids, steps = self._trace, self.calls(host), self._steps(host)
        ids = ids[steps.at(trace.start_ps[ids]) >= 0]
        line = self.running_at(host, trace.middle_ps(ids))
        is_exact = (line >= 0) & trace.is_in(line, [recorders.EXACT_LINE])
        if not is_exact.any():
            return ints(), ints()
        alike = codes(steps.at(trace.start_ps[ids]), trace.name[ids])
        place = pd.Series(alike).groupby(alike).cumcount().to_numpy()
        key = codes(trace.name[ids], place, np.bincount(alike)[alike])
        known = max_by(key[is_exact], line[is_exact], len(key), -1)[key]
        known = np.where(known >= 0, known, self._of_same_loop(ids, np.where(is_exact, line, -1)))
        # Samples are believed of a long call, unless their line was seen to make only others.
        site = codes(np.where(line >= 0, trace.name[line], -1))
        pair = codes(site, trace.name[ids])
        is_doubted = (np.bincount(site, is_exact)[site] > 0) & (
            np.bincount(pair, is_exact)[pair] == 0
        )
        is_doubted |= trace.duration_ps[ids] < 3 * self.sample_ps(host)
        is_told = ~is_exact & (known >= 0) & is_doubted
        return ids[is_told], known[is_told]

    def _of_same_loop(self, ids: Array, exact: Array) -> Array:
        """The first turns of a loop tell of the rest: the same call between the same neighbours."""
        name, seen = self._trace.name[ids], exact >= 0
        turn = codes(name, np.roll(name, 1), np.roll(name, -1))
        line = max_by(turn[seen], exact[seen], len(turn), -1)[turn]
        differs = seen & (self._trace.name[exact] != self._trace.name[line])
        is_sure = (np.bincount(turn, seen) >= _TURNS) & (np.bincount(turn, differs) == 0)
        return np.where(is_sure[turn], line, -1)

    def self_ps(self, ids: Array, during: Intervals) -> Array:
        """How much of `during` each of the ascending `ids` spends in no other of them."""
        trace = self._trace
        spent_ps = during.within(trace.start_ps[ids], trace.end_ps(ids))
        around = trace.ancestor(ids, ids)
        inner_ps = sum_by(
            np.searchsorted(ids, around[around >= 0]), spent_ps[around >= 0], len(ids)
        )
        result: Array = spent_ps - inner_ps
        return result
