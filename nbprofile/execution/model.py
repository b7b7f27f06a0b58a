"""The execution model of one trace. Each part is worked out once, on first use."""

from __future__ import annotations

from functools import cached_property

from ..hlo.profile import Modules
from ..trace.model import Links, Trace
from . import links, steps
from .work import Activity


class Execution:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.modules = Modules(trace)
        self.work = Activity(trace, self.modules)

    @cached_property
    def launches(self) -> Links:
        return links.launch_links(self.trace)

    @cached_property
    def links(self) -> list[Links]:
        return links.all_links(self.trace, self.launches)

    @cached_property
    def steps(self) -> list[steps.HostSteps]:
        return steps.analyse(self.work, self.launches, self.inputs())
