"""The execution model of one trace. Each part is worked out once, on first use."""

from __future__ import annotations

from functools import cached_property

from ..frameworks import NAMES, pytorch
from ..hlo.profile import Modules
from ..trace.intervals import Intervals
from ..trace.model import Links, Trace
from . import clocks, history, links, python_calls
from .collectives import reading
from .collectives.matching import Matching
from .graph.graph import Graph
from .graph.replay import Discount, Replay
from .graph.waits import WaitFinder
from .history import History
from .input import fetches
from .input.fetches import Fetches, FetchFinder
from .input.iterators import Iterators
from .lines import Lines
from .op_calls import OpCalls
from .python_calls import PythonCalls
from .steps import bounds
from .steps.bounds import HostSteps
from .threads import Threads
from .work import Work


class Execution:
    def __init__(self, trace: Trace) -> None:
        self._read(clocks.on_one_clock(trace))
        self._histories: dict[int, History | None] = {}
        if len(trace.hosts) > 1 and self.collectives.offset_ps.any():
            self._read(clocks.set_back(self.trace, self.collectives.offset_ps))
            self.collectives.adopt(self.trace)

    def _read(self, trace: Trace) -> None:
        self.trace = trace
        trace.labels = python_calls.labels(trace)
        self.modules = Modules(trace)
        self.work = Work(trace, self.modules)
        self.threads = Threads(self.work)
        self.waits = WaitFinder(self.work, self.threads)

    @cached_property
    def collectives(self) -> Matching:
        ranks = reading.ranks(self.trace)
        return Matching(reading.read(self.work, self.threads, ranks), ranks)

    @cached_property
    def links(self) -> list[Links]:
        return links.all_links(self.trace, self.work.launches)

    @cached_property
    def op_calls(self) -> OpCalls:
        return OpCalls(self.trace, self.work.host_ops)

    @property
    def has_shapes(self) -> bool:
        """Whether the ops' inputs were recorded."""
        return any(map(self.trace.args.may_have, NAMES.input_shape_keys))

    @property
    def may_train(self) -> bool:
        """Only PyTorch's ops, or passes that generate text, can show that it does not."""
        if any(each.passes for each in self.host_steps):
            return False
        has_torch_ops = self.trace.name_mask(pytorch.MODEL_OP).any()
        return bool(len(self.op_calls.training) or not has_torch_ops)

    @cached_property
    def python(self) -> PythonCalls:
        return PythonCalls(self.trace)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.threads, self._loop_steps, self.work.host_ops)

    def _loop_steps(self, host: int) -> Intervals:
        return self.host_steps[host].loop

    @cached_property
    def iterators(self) -> Iterators:
        return Iterators(self.trace)

    @cached_property
    def _all_fetches(self) -> list[Fetches]:
        return FetchFinder(self.work, self.threads, self.waits).find(
            self.iterators, self.lines, self.python
        )

    @cached_property
    def fetches(self) -> list[Fetches]:
        finder, found = FetchFinder(self.work, self.threads, self.waits), []
        for each in self._all_fetches:
            steps = self.host_steps[each.host]
            found.append(
                each if steps.is_whole_run else finder.since(each, steps.marks.start_ps[0])
            )
        return found

    def fetching(self, host: int) -> Intervals:
        return fetches.waiting(self.fetches, host)

    def compiling(self, host: int) -> Intervals:
        return Intervals.of(self.trace, self.trace.on_host(self.work.compilations, host))

    @cached_property
    def host_steps(self) -> list[HostSteps]:
        """By host. One on which no steps are found has its whole run as a step."""
        return bounds.analyse(self.work, self.threads, self._all_fetches)

    @property
    def steps(self) -> list[HostSteps]:
        """Of the hosts on which steps are found."""
        return [each for each in self.host_steps if not each.is_whole_run]

    def history(self, host: int) -> History | None:
        """The recording's own, or else the trace's steps, if it has any."""
        if host not in self._histories:
            offset_ps = int(self.collectives.offset_ps[host]) if len(self.trace.hosts) > 1 else 0
            found = history.of_watch(self.trace, self.trace.hosts[host], offset_ps)
            self._histories[host] = found or history.of_steps(self.host_steps[host])
        return self._histories[host]

    @cached_property
    def histories(self) -> dict[str, History]:
        """By name. A host that has a history and no events is not among the trace's."""
        trace = self.trace
        found = {name: self.history(host) for host, name in enumerate(trace.hosts)}
        found |= {n: history.of_watch(trace, n) for n, _ in trace.properties if n not in found}
        return {name: each for name, each in found.items() if each}

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.work, self.threads, self.waits, self.host_steps, self.collectives)

    @cached_property
    def replay_as_recorded(self) -> Replay:
        return Replay(self.graph, [Discount(Intervals(), Intervals())] * len(self.trace.hosts))
