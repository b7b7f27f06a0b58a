"""Every analysis of one trace, each computed on first use and shared by those that build on it."""

from __future__ import annotations

from functools import cached_property

from ..attribution.model import Attribution
from ..attribution.ranks.stragglers import Ranks
from ..execution import completeness
from ..execution.model import Execution
from ..trace.notices import Notices
from . import memory
from .costs import devices
from .costs.efficiency import Efficiency
from .costs.kernels import KernelCosts
from .costs.origins import Origins
from .costs.sequence import KernelSequence
from .input import causes, loaders, pipelines
from .lines import HostLines
from .ops.kernels import Kernels
from .ops.scopes import Scopes
from .ops.table import Ops


class Analyses:
    def __init__(self, execution: Execution) -> None:
        self.execution, self.trace = execution, execution.trace
        self.attribution = Attribution(execution)

    @cached_property
    def losses(self) -> Notices:
        """Signs that events are missing, though the file read cleanly."""
        return completeness.notices(self.execution.work)

    @cached_property
    def inputs(self) -> list[causes.HostInput]:
        execution, attribution = self.execution, self.attribution
        found = [
            (pipelines.analyse if each.stages else loaders.analyse)(
                execution, attribution.owners, attribution.ledgers[each.host], each
            )
            for each in execution.fetches
        ]
        if found:
            causes.forecast(found, attribution.ledgers)
        return found

    @cached_property
    def ops(self) -> Ops:
        return Ops(self.execution.work, self.execution.op_calls)

    @cached_property
    def kernels(self) -> Kernels:
        return Kernels(self.ops, self.costs.class_name)

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self.ops)

    @cached_property
    def costs(self) -> KernelCosts:
        return KernelCosts(self.ops)

    @cached_property
    def origins(self) -> Origins:
        return Origins(self.attribution.owners, self.costs)

    @cached_property
    def lines(self) -> list[HostLines]:
        hosts = range(len(self.trace.hosts))
        return [HostLines(self.attribution, self.origins, host) for host in hosts]

    @cached_property
    def efficiency(self) -> Efficiency:
        return Efficiency(self.execution, self.costs, self.origins.sources)

    @cached_property
    def devices(self) -> list[devices.Device]:
        hosts = range(len(self.trace.hosts))
        return [
            each for host in hosts for each in devices.of_host(self.execution, self.costs, host)
        ]

    @cached_property
    def kernel_sequences(self) -> list[KernelSequence]:
        """By host."""
        hosts = range(len(self.trace.hosts))
        return [KernelSequence(self.execution, self.costs, host) for host in hosts]

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks(self.attribution)

    @cached_property
    def allocators(self) -> list[memory.Allocator]:
        return memory.allocators(self.trace)

    @cached_property
    def usages(self) -> list[memory.Usage]:
        """By allocator."""
        return [memory.Usage(self.execution, each) for each in self.allocators]
