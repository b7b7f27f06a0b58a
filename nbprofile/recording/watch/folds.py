"""The time of each stack, by stretches that are joined as they age."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

_MOST_FOLDS, _MOST_SLOW = 1000, 200
# The first folds show how the job began, and the newest what it was doing when it was killed.
_FIRST_KEPT, _NEWEST_KEPT = 16, 128
# Those between are joined until about this many cover the job.
_OLD_FOLDS = 200


@dataclass(slots=True, eq=False)
class Fold:
    start_ns: int
    end_ns: int
    by_stack_ns: Counter[int] = field(default_factory=Counter)
    is_slow: bool = False
    """It is one step, which took much longer than those before it."""
    encoded: bytes = b""
    """Its events, once they have been written."""

    @property
    def length_ns(self) -> int:
        return self.end_ns - self.start_ns


def aged(folds: list[Fold], same_named: Callable[[int], int]) -> list[Fold]:
    """No more than a fixed number. `same_named` gives one stack for all that have its name."""
    if len(folds) <= _MOST_FOLDS:
        return folds
    slow = (each for each in folds if each.is_slow)
    slowest = set(heapq.nlargest(_MOST_SLOW, slow, key=lambda each: each.length_ns))
    most_ns = (folds[-1].end_ns - folds[0].start_ns) // _OLD_FOLDS
    runs: list[list[Fold]] = []
    for fold in folds[_FIRST_KEPT:-_NEWEST_KEPT]:
        is_apart = not runs or fold in slowest or runs[-1][0] in slowest
        if is_apart or fold.end_ns - runs[-1][0].start_ns > most_ns:
            runs.append([])
        runs[-1].append(fold)
    old = (_joined(run, same_named) if run[1:] else run[0] for run in runs)
    return [*folds[:_FIRST_KEPT], *old, *folds[-_NEWEST_KEPT:]]


def _joined(folds: list[Fold], same_named: Callable[[int], int]) -> Fold:
    whole = Fold(folds[0].start_ns, folds[-1].end_ns)
    for fold in folds:
        for stack, took_ns in fold.by_stack_ns.items():
            whole.by_stack_ns[same_named(stack)] += took_ns
    return whole
