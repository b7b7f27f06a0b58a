"""Times for which a thread had one stack."""

from __future__ import annotations

from array import array
from typing import NamedTuple

import numpy as np

from ....trace.arrays import Array, appended, run_starts
from .stacks import EMPTY, Stacks


class Stretches(NamedTuple):
    """Those of a thread are in order, and never overlap."""

    thread: Array
    """Its native id."""
    start_ns: Array
    end_ns: Array
    stack: Array

    @classmethod
    def of(cls, flat: array[int]) -> Stretches:
        return cls(*np.array(flat, np.int64).reshape(-1, 4).T)

    @classmethod
    def joined(cls, parts: list[Stretches]) -> Stretches:
        return cls(*map(np.concatenate, zip(cls.of(array("q")), *parts, strict=True)))

    def within(self, start_ns: int, end_ns: int) -> Stretches:
        first, last = np.maximum(self.start_ns, start_ns), np.minimum(self.end_ns, end_ns)
        return self._replace(start_ns=first, end_ns=last).where(first < last)

    def where(self, kept: Array) -> Stretches:
        return Stretches(*(column[kept] for column in self))

    def made_exact(self, thread: int, changes: Array, stacks: Stacks) -> Stretches:
        """With the lines that a thread is known to have had. `changes` has times and stacks."""
        own = self.where(self.thread == thread)
        if not len(own.stack):
            return self
        known_ns = np.clip(changes[:, 0], own.start_ns[0], own.end_ns[-1])
        edges_ns = np.unique(np.concatenate([own.start_ns, own.end_ns, known_ns]))
        at = np.searchsorted(own.start_ns, edges_ns[:-1], "right") - 1
        stack = np.where(edges_ns[:-1] < own.end_ns[at], own.stack[at], EMPTY)
        exact = appended(changes[:, 1], EMPTY)[
            np.searchsorted(known_ns, edges_ns[:-1], "right") - 1
        ]
        is_exact = exact != EMPTY
        pairs, pair = np.unique(exact[is_exact] << 32 | stack[is_exact], return_inverse=True)
        both = [stacks.made_exact(*divmod(each, 2**32)) for each in pairs.tolist()]
        stack[is_exact] = np.array(both, np.int64)[pair]
        first = run_starts(stack)
        start_ns = edges_ns[:-1][first]
        end_ns = appended(start_ns[1:], edges_ns[-1])
        made = Stretches(np.full(len(start_ns), thread), start_ns, end_ns, stack[first])
        return Stretches.joined(
            [made.where(made.stack != EMPTY), self.where(self.thread != thread)]
        )
