"""Every analysis of one trace, each computed on first use and shared by those that build on it."""

from __future__ import annotations

from functools import cached_property

from ..trace.model import Links, Trace
from . import flows, verdict
from .tf_data import causes
from .tf_data.events import Iterators


class Analyses:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace

    @cached_property
    def launches(self) -> Links:
        return flows.launch_links(self.trace)

    @cached_property
    def links(self) -> list[Links]:
        return flows.all_links(self.trace, self.launches)

    @cached_property
    def iterators(self) -> Iterators:
        return Iterators(self.trace)

    @cached_property
    def pipelines(self) -> list[causes.HostPipelines]:
        return causes.analyse(self.iterators)

    @cached_property
    def inputs(self) -> list[verdict.HostInput]:
        return [each.input for each in self.pipelines]

    @cached_property
    def input(self) -> verdict.InputVerdict:
        return verdict.judge(self.inputs)

    derived_tracks = ()
    memory_counters = ()

    def leading_events(self):
        return [(3, found.calls) for found in self.inputs] + [
            (0.9, [f.causes[0].event]) for f in self.inputs if f.causes and f.rhythm.is_bound
        ]
