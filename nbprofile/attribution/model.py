"""Whose time it is, in one trace. Each part is worked out once, on first use."""

from __future__ import annotations

from functools import cached_property

import pandas as pd

from ..execution.graph import critical_path
from ..execution.graph.replay import Replay
from ..execution.model import Execution
from . import entries, ledger, parts
from .activities import Activities
from .code.ownership import Ownership
from .entries import Entries
from .ledger import Ledger
from .loop import Loop
from .parts import Parts


class Attribution:
    """The lists have an entry for each host."""

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self._entries: dict[int, Entries] = {}

    @cached_property
    def owners(self) -> Ownership:
        return Ownership(self.execution)

    @cached_property
    def activities(self) -> list[Activities]:
        hosts = range(len(self.execution.trace.hosts))
        return [Activities(Loop(self.execution, self.owners, host)) for host in hosts]

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.execution.graph, [each.discount for each in self.activities])

    @cached_property
    def ledgers(self) -> list[Ledger]:
        paths = zip(self.execution.host_steps, critical_path.find(self.replay), strict=True)
        return [ledger.build(self.replay, steps, path, self.activities) for steps, path in paths]

    def entries(self, host: int) -> Entries:
        if host not in self._entries:
            self._entries[host] = entries.of_ledger(
                self.execution, self.owners, self.ledgers[host], self.activities
            )
        return self._entries[host]

    @cached_property
    def parts(self) -> list[Parts]:
        return [parts.of_ledger(self.execution, each) for each in self.ledgers]

    def steps_frame(self, hosts: list[int]) -> pd.DataFrame:
        steps = [self.execution.host_steps[host] for host in hosts]
        return parts.frame(self.execution.trace, steps, [self.parts[host] for host in hosts])
