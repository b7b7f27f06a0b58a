"""Every analysis of one trace, each computed on first use and shared by those that build on it."""

from __future__ import annotations

from functools import cached_property

from ..execution.iterators import Iterators
from . import idle as gaps
from . import memory
from .input import causes, data_loader, verdict
from .ops.kernels import Kernels
from .ops.scopes import Scopes
from .ops.table import Ops


class Analyses:
    def __init__(self, execution):
        self.execution = execution
        self.trace, self.modules, self.activity = execution.trace, execution.modules, execution.work
        execution.inputs = lambda: self.inputs

    @property
    def launches(self):
        return self.execution.launches

    @property
    def steps(self):
        return self.execution.steps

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
