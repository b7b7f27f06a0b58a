"""The threads on which a host's loop runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..frameworks import NAMES, recorders
from ..frameworks.names import Patterns
from ..trace.arrays import Array, excluding, ints, looked_up, union
from .work import Kind, Work


class Threads:
    def __init__(self, work: Work) -> None:
        self._work, self.trace = work, work.trace
        self._named: dict[Patterns, Array] = {}

    @cached_property
    def markers(self) -> Array:
        """The events that mark steps. Where a recording counted them, no others do."""
        trace, counted = self.trace, self.trace.in_category([recorders.STEP])
        stated = self._stated_markers
        return union(counted, stated[~np.isin(trace.host_of(stated), trace.host_of(counted))])

    @cached_property
    def in_workers(self) -> Array:
        """By track: whether it belongs to a DataLoader's worker."""
        trace = self.trace
        fetches = trace.in_category([recorders.WORKER_FETCH])
        return np.isin(trace.track_process, trace.process_of(fetches))

    @cached_property
    def _stated_markers(self) -> Array:
        trace = self.trace
        is_marker = trace.name_mask(NAMES.step_marker)
        sample = ints(trace.name_sample[trace.name_sample >= 0])
        for key in filter(trace.args.may_have, NAMES.step_number_keys):
            is_marker[trace.name[sample[trace.arg(sample, key).texts() != ""]]] = True
        markers = trace.on_threads(np.flatnonzero(looked_up(is_marker, trace.name)))
        # A marker around other markers is an epoch.
        return excluding(markers, trace.ancestor(markers, markers))

    @cached_property
    def loop(self) -> Array:
        """By host: the track of the thread that runs the loop, or -1."""
        trace, loop = self.trace, np.full(len(self.trace.hosts), -1)
        ops = self._work.host_ops
        signs: tuple[Callable[[], Array], ...] = (
            lambda: self._stated_markers,
            lambda: trace.named(NAMES.optimizer_step + NAMES.compiled_call),
            lambda: trace.named(NAMES.dispatch),
            lambda: ops[~np.isin(trace.track[ops], self._backward_tracks)],
            lambda: ops,
            lambda: self._work.launches.source,
            lambda: trace.in_category(NAMES.python_calls + NAMES.annotations),
        )
        may_loop = np.array([not NAMES.input_thread(track.name) for track in trace.tracks], bool)
        may_loop &= ~self.in_workers
        may_loop[trace.track[trace.in_category(recorders.OF_LOOP)]] = False
        for sign in signs:
            counts = np.bincount(trace.track[trace.on_threads(sign())], minlength=len(trace.tracks))
            for host in np.flatnonzero(loop < 0).tolist():
                own = counts * (may_loop & (trace.track_host == host))
                loop[host] = own.argmax() if own.any() else -1
            if (loop >= 0).all():
                break
        return loop

    @cached_property
    def _backward_tracks(self) -> Array:
        return np.unique(self.trace.track[self.trace.named(NAMES.backward_op)])

    @cached_property
    def _helpers(self) -> Array:
        work = self._work
        kernels = work.on_devices[work.kind[work.on_devices] == Kind.compute]
        launch = work.launch[kernels]
        return union(self._backward_tracks, np.unique(self.trace.track[launch[launch >= 0]]))

    def driving(self, host: int) -> Array:
        """The loop's track, and those of the threads that it hands over to and waits for.

        They take turns, as the loop and autograd's thread do, so together they are one timeline.
        """
        trace = self.trace
        tracks = union(self.loop[host : host + 1], self._helpers)
        tracks = tracks[tracks >= 0]
        return tracks[(trace.track_host[tracks] == host) & trace.is_thread[tracks]]

    def on_driving(self, ids: Array, host: int) -> Array:
        ids = self.trace.on_host(ids, host)
        return ids[np.isin(self.trace.track[ids], self.driving(host))]

    def on_loop(self, ids: Array, host: int) -> Array:
        ids = self.trace.on_host(ids, host)
        return ids[self.trace.track[ids] == self.loop[host]]

    def named(self, patterns: Patterns, host: int) -> Array:
        """The events of a host's threads that have such a name."""
        if patterns not in self._named:
            self._named[patterns] = self.trace.on_threads(self.trace.named(patterns))
        return self.trace.on_host(self._named[patterns], host)

    def calls(self, patterns: Patterns, host: int) -> Array:
        """Of those, the ones that the loop makes."""
        return self.on_driving(self.named(patterns, host), host)
