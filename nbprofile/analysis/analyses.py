"""Every analysis of one trace, each computed on first use and shared by those that build on it."""

from __future__ import annotations

from functools import cached_property

from ..hlo.profile import Modules
from ..trace.arrays import Array, ints
from ..trace.model import Counter, Links, Trace
from ..trace.notices import Notices
from . import data_loader, derived, doubts, findings, flows, gaps, memory, steps, verdict
from .activity import Activity
from .ops.kernels import Kernels
from .ops.scopes import Scopes
from .ops.table import Ops
from .tf_data import causes
from .tf_data.events import Iterators

# Beyond these, working out every event's scope would hold up the first screen.
_QUICK_HLO_BYTES, _QUICK_OPS = 5_000_000, 200_000


class Analyses:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.modules = Modules(trace)
        self.activity = Activity(trace, self.modules)

    @cached_property
    def launches(self) -> Links:
        return flows.launch_links(self.trace)

    @cached_property
    def links(self) -> list[Links]:
        return flows.all_links(self.trace, self.launches)

    @cached_property
    def notices(self) -> Notices:
        return doubts.notices(self.trace, self.launches)

    @cached_property
    def iterators(self) -> Iterators:
        return Iterators(self.trace)

    @cached_property
    def pipelines(self) -> list[causes.HostPipelines]:
        return causes.analyse(self.iterators, self.activity.on_device["compute"])

    @cached_property
    def inputs(self) -> list[verdict.HostInput]:
        loaders = data_loader.analyse(self.trace, self.activity.on_device["compute"])
        return [each.input for each in self.pipelines] + loaders

    @cached_property
    def input(self) -> verdict.InputVerdict:
        return verdict.judge(self.inputs)

    @cached_property
    def steps(self) -> list[steps.HostSteps]:
        return steps.analyse(self.activity, self.launches, self.inputs)

    @cached_property
    def ops(self) -> Ops:
        return Ops(self.activity, self.modules, self.launches)

    @cached_property
    def kernels(self) -> Kernels:
        return Kernels(self.ops)

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self.ops)

    @cached_property
    def gaps(self) -> list[gaps.Gaps]:
        return gaps.analyse(self.activity, self.launches, self.inputs)

    @cached_property
    def allocators(self) -> list[memory.Allocator]:
        return memory.allocators(self.trace)

    @cached_property
    def findings(self) -> list[findings.Finding]:
        return findings.find(self)

    @cached_property
    def memory_counters(self) -> list[Counter]:
        return [memory.counter(self.trace, each) for each in self.allocators]

    @cached_property
    def derived_tracks(self) -> list[derived.Derived]:
        trace = self.trace
        tracks = [derived.step_track(trace, each) for each in self.steps]
        tracks += derived.module_tracks(trace, self.modules.events)
        ops = len(self.activity.device_work) + len(self.activity.host_ops)
        if ops < _QUICK_OPS and sum(map(len, trace.programs.values())) < _QUICK_HLO_BYTES:
            tracks += derived.scope_tracks(trace, self.scopes)
        return tracks

    def leading_events(self) -> list[tuple[float, Array]]:
        """Events whose tracks matter whatever their size: the loop's, and the guilty stage's."""
        loops = [each.marks.event for each in self.steps] or [each.calls for each in self.inputs]
        blamed = [ints([e.causes[0].event]) for e in self.inputs if e.causes and e.rhythm.is_bound]
        return [*((0.9, ids) for ids in blamed), *((1.9, ids) for ids in loops)]
