"""The slow steps of a whole block, by the line that makes them slow."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...frameworks.recorders import COARSE_US, OWN_CALLEE, SLOW_RATIO, SLOW_US, STEPS_AROUND
from ...trace.arrays import Array, Interner, appended, groups, ints
from ...trace.model import PS_PER_US
from ..code.source_code import Source
from ..recurrence import Recurrence
from .block import Block, Names

# So many slow steps have their lines read. The others go with the one that is most like them.
_MOST_READ = 200
# Outside the trace, only a stall this long is sure to have a sample.
_TELLING_PS = 2 * COARSE_US * PS_PER_US
# Of a shorter one, its line still shows this share. Less may be chance.
_BRIEF_SHARE = 0.2
# A busy or throttled machine adds no more than this many times a line's usual time.
_MACHINE_TIMES = 5


class Stall(NamedTuple):
    rows: Array
    """Of the history."""
    recurrence: Recurrence
    share: float
    source: Source
    callee: str
    is_wait: bool
    """Whether the line only waits for a device or a rank that is slow."""


class _Cause(NamedTuple):
    source: Source
    callee: str
    is_own: bool
    """Whether the line has slowed more than a machine would slow it."""


def _is_slow(took_ps: Array, usual_ps: Array) -> Array:
    return took_ps - usual_ps > np.maximum((SLOW_RATIO - 1) * usual_ps, SLOW_US * PS_PER_US)


def _paces_ps(block: Block) -> tuple[Array, Array]:
    """For each step, that of the steps around it, and that from before they slowed at one stroke.

    Traced steps are slower by the tracer's cost, so each kind has a pace of its own.
    """
    around_ps, earlier_ps = np.zeros((2, len(block.history)), np.int64)
    for _, rows in groups(block.history.is_traced.astype(np.int64)):
        # A running median keeps the edge of a jump, and turns no slope into one.
        pace_ps = ints(pd.Series(block.own_ps[rows]).rolling(STEPS_AROUND, 1, center=True).median())
        last_ps = appended(pace_ps[0], pace_ps[:-1])
        left_ps = np.where(_is_slow(pace_ps, last_ps), last_ps, pace_ps.max())
        around_ps[rows] = pace_ps
        earlier_ps[rows] = np.minimum(pace_ps, np.minimum.accumulate(left_ps))
    return around_ps, earlier_ps


def find(block: Block) -> list[Stall]:
    found, (around_ps, usual_ps) = block.history, _paces_ps(block)
    excess_ps, is_slow = block.own_ps - usual_ps, _is_slow(block.own_ps, usual_ps)
    slow, usual = block.rows[is_slow[block.rows]], block.rows[~is_slow[block.rows]]
    fold = found.folds.at(found.start_ps[slow] + found.duration_ps[slow] // 2)
    read = slow[
        (fold >= 0) & (appended(found.folds.length_ps, 0)[fold] < 2 * found.duration_ps[slow])
    ]
    if not len(read) or not len(usual):
        return []
    # The longest are most of the time, and the rest are spread over the block.
    longest = read[np.argsort(-excess_ps[read])[: _MOST_READ // 2]]
    read = np.union1d(longest, read[:: -(-2 * len(read) // _MOST_READ)])
    cause, causes = _causes(block, read, excess_ps[read], usual[:: -(-len(usual) // _MOST_READ)])
    order = np.argsort(excess_ps[read])
    alike = order[
        np.minimum(np.searchsorted(excess_ps[read][order], excess_ps[slow]), len(read) - 1)
    ]
    alike[np.searchsorted(slow, read)] = np.arange(len(read))
    stalls, stands_out = [], _is_slow(block.own_ps, around_ps)
    for number, at in groups(cause[alike]):
        source, callee, is_own = causes[number]
        # Steps that stay slow on the same lines as before may only have a slower machine.
        rows = slow[at] if is_own else slow[at[stands_out[slow[at]]]]
        if len(rows) and source.file and not callee.startswith(OWN_CALLEE):
            by_step_ps = np.zeros(len(found), np.int64)
            by_step_ps[rows] = excess_ps[rows]
            recurrence, share = Recurrence(by_step_ps[block.rows]), block.share(by_step_ps)
            stalls.append(Stall(rows, recurrence, share, source, callee, block.waits_at(source)))
    return stalls


def _causes(
    block: Block, rows: Array, excess_ps: Array, usual: Array
) -> tuple[Array, list[_Cause]]:
    """For each of some slow steps, the position of its cause among those that they have."""
    before, is_brief = block.inclusive(usual), excess_ps < _TELLING_PS
    of_brief = Counter[Names]()
    if excess_ps[is_brief].sum() >= _TELLING_PS:
        of_brief = _of_brief(block, rows[is_brief], usual, before)
    added = [
        of_brief if brief else block.inclusive(row) - before
        for row, brief in zip(rows[:, None], is_brief, strict=True)
    ]
    stacks, is_own = zip(*(_slow_stack(each, before) for each in added), strict=True)

    def culprit(at: Array) -> tuple[Source, str]:
        return block.culprit(sum((added[each] for each in at.tolist()), Counter[Names]()))

    # Several stacks may lead to one line.
    by_stack, by_source = Interner[Names](), Interner[Source]()
    cause = np.zeros(len(rows), np.int64)
    for _, at in groups(ints([by_stack[each] for each in stacks])):
        cause[at] = by_source[culprit(at)[0]]
    return cause, [_Cause(*culprit(at), any(np.array(is_own)[at])) for _, at in groups(cause)]


def _of_brief(block: Block, rows: Array, usual: Array, before: Counter[Names]) -> Counter[Names]:
    """What brief stalls have in common, since a sample may miss any one of them.

    Samples also reach into the steps around, so a line's larger share of these steps tells best.
    A line that is most of every step has none.
    """
    took_ps, usual_ps = (block.history.duration_ps[each].mean() for each in (rows, usual))
    alike = Counter({names: int(ps * took_ps / usual_ps) for names, ps in before.items()})
    own, least_ps = block.inclusive(rows), _BRIEF_SHARE * (took_ps - usual_ps)
    return own - (alike if max((own - alike).values(), default=0) >= least_ps else before)


def _slow_stack(added: Counter[Names], before: Counter[Names]) -> tuple[Names, bool]:
    """The stack that has most of a step's added time, and whether no machine explains that."""
    least_ps = max(added.values(), default=0) / 2
    large = [names for names, took_ps in added.items() if took_ps >= least_ps]
    new = [names for names in large if 20 * before[names] < added[names]]
    is_own = any(_MACHINE_TIMES * before[names] < added[names] for names in large)
    return min(new, key=len) if new else max(large, key=len, default=()), is_own
