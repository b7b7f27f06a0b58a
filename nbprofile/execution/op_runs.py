"""Runs of ops, from every source, in one shape."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..trace.arrays import Array, Interner, appended, best_by, codes, ints, max_by, sum_by
from ..trace.frames import us


@dataclass(eq=False)
class OpRuns:
    """`event`, `op`, `self_ps` and `total_ps` are parallel; `op` indexes `name` and `type`."""

    event: Array = field(default_factory=ints)
    op: Array = field(default_factory=ints)
    self_ps: Array = field(default_factory=ints)
    total_ps: Array = field(default_factory=ints)
    name: list[str] = field(default_factory=list)
    type: list[str] = field(default_factory=list)
    calls: Array | None = None
    """For each op, where that is not its number of events."""

    @classmethod
    def by_key(
        cls, event: Array, code: Array, keys: list[tuple[str, str]], self_ps: Array
    ) -> OpRuns:
        """`code` indexes `keys`, pairs of name and type, which may repeat. Unnamed ones go."""
        distinct = Interner[tuple[str, str]]()
        op = ints([distinct[key] if key[0] else -1 for key in keys])[code]
        kept = op >= 0
        names, types = [name for name, _ in distinct], [type_ for _, type_ in distinct]
        return cls(event[kept], op[kept], self_ps[kept], self_ps[kept], names, types)

    def commonest(self, name: Array) -> Array:
        """For each op, how often its commonest event `name` occurs: its number of runs."""
        pair = codes(self.op, name[self.event])
        return max_by(self.op, np.bincount(pair)[pair], len(self.name), 0)

    @cached_property
    def op_self_ps(self) -> Array:
        return sum_by(self.op, self.self_ps, len(self.name))

    def frame(self) -> pd.DataFrame:
        """A row for each op, indexed by op. `event` is its longest run."""
        size = len(self.name)
        counts = np.bincount(self.op, minlength=size)
        columns = {
            "name": pd.Series(self.name, dtype=str),
            "type": pd.Series(self.type, dtype=str),
            "calls": counts if self.calls is None else self.calls,
            "total_us": us(sum_by(self.op, self.total_ps, size)),
            "self_us": us(self.op_self_ps),
            "event": appended(self.event, -1)[best_by(self.op, self.self_ps, size)],
        }
        return pd.DataFrame(columns)[counts > 0]
