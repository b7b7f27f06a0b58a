"""The slow steps of a whole block, by the line that makes them slow."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...trace.arrays import Array, Interner, groups, ints
from ...trace.model import PS_PER_US
from ..code.source_code import Source
from ..recurrence import Recurrence
from .block import Block, Names

# As for the watch, which keeps the lines of such a step apart: this many times as long as the steps
# around it, and this much longer.
_SLOW_RATIO, _SLOW_PS, _AROUND = 2, 5000 * PS_PER_US, 31
# So many slow steps have their lines read. The others go with the one that is most like them.
_MOST_READ = 200


class Stall(NamedTuple):
    rows: Array
    """Of the history."""
    recurrence: Recurrence
    share: float
    source: Source
    callee: str


def find(block: Block) -> list[Stall]:
    found, own_ps = block.history, pd.Series(block.own_ps)
    around = own_ps.groupby(found.is_traced).rolling(_AROUND, 1, center=True).median()
    usual_ps = around.droplevel(0).sort_index().to_numpy().astype(np.int64)
    excess_ps = block.own_ps - usual_ps
    is_slow = excess_ps > np.maximum((_SLOW_RATIO - 1) * usual_ps, _SLOW_PS)
    slow, usual = block.rows[is_slow[block.rows]], block.rows[~is_slow[block.rows]]
    fold = found.folds.at(found.start_ps[slow] + found.duration_ps[slow] // 2)
    read = slow[
        (fold >= 0) & (np.append(found.folds.length_ps, 0)[fold] < 2 * found.duration_ps[slow])
    ]
    if not len(read) or not len(usual):
        return []
    # The longest are most of the time, and the rest are spread over the block.
    longest = read[np.argsort(-excess_ps[read])[: _MOST_READ // 2]]
    read = np.union1d(longest, read[:: -(-2 * len(read) // _MOST_READ)])
    before = _usual_lines(block, usual)
    lines = [block.inclusive(row, row + 1) - before for row in read.tolist()]
    causes = Interner[Names]()
    cause = ints([causes[_cause(each, before)] for each in lines])
    order = np.argsort(excess_ps[read])
    alike = order[
        np.minimum(np.searchsorted(excess_ps[read][order], excess_ps[slow]), len(read) - 1)
    ]
    alike[np.searchsorted(slow, read)] = np.arange(len(read))
    stalls = []
    for number, at in groups(cause[alike]):
        by_step_ps, inclusive = np.zeros(len(found), np.int64), Counter[Names]()
        by_step_ps[slow[at]] = excess_ps[slow[at]]
        for each in np.flatnonzero(cause == number).tolist():
            inclusive.update(lines[each])
        source, callee = block.culprit(inclusive)
        if source.file and not callee.startswith("nbprofile: "):
            recurrence = Recurrence(by_step_ps[block.rows])
            stalls.append(Stall(slow[at], recurrence, block.share(by_step_ps), source, callee))
    return stalls


def _usual_lines(block: Block, rows: Array) -> Counter[Names]:
    """For one step, from a few that are spread over the block."""
    chosen, found = rows[:: -(-len(rows) // 20)].tolist(), Counter[Names]()
    for row in chosen:
        found.update(block.inclusive(row, row + 1))
    return Counter({names: took_ps // len(chosen) for names, took_ps in found.items()})


def _cause(added: Counter[Names], before: Counter[Names]) -> Names:
    """The outermost stack that has most of a step's added time, and little of a usual step's."""
    least_ps = max(added.values(), default=0) / 2
    large = [names for names, took_ps in added.items() if took_ps >= least_ps]
    new = [names for names in large if 20 * before[names] < added[names]]
    return min(new, key=len) if new else max(large, key=len, default=())
