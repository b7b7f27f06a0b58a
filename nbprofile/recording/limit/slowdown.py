"""Telling when a job that is no longer traced has turned slow."""

from __future__ import annotations

from collections import deque
from statistics import median

_MOST_WINDOWS, _SLOWER = 3, 1.5
# A pace is the median of at least this many steps, which took at least this long.
_LEAST_STEPS, _LEAST_NS = 8, 200_000_000
# Ranks have at least this many chances while the number of steps doubles.
_ROUNDS = 16


def is_round(number: int) -> bool:
    """All ranks wait for any that starts its profiler, so they must not do so by turns.

    They choose among the same few steps, which are further apart the longer the job has run.
    """
    return number % 2 ** (number // (2 * _ROUNDS)).bit_length() == 0


class Slowdown:
    """A single slow step is over before a profiler could start, and has its lines in any case."""

    def __init__(self) -> None:
        self._took_ns, self._total_ns = deque[int](), 0
        self._usual_ns = float("inf")
        self._windows_left = _MOST_WINDOWS

    def is_shown_by(self, took_ns: int, may_judge: bool) -> bool:
        """Takes each untraced step. After a yes, only a pace slower again gives another."""
        self._took_ns.append(took_ns)
        self._total_ns += took_ns
        if not may_judge or len(self._took_ns) < _LEAST_STEPS or self._total_ns < _LEAST_NS:
            return False
        pace_ns = median(self._took_ns)
        self._took_ns.clear()
        self._total_ns = 0
        if not self._windows_left or pace_ns <= _SLOWER * self._usual_ns:
            if self._windows_left == _MOST_WINDOWS:
                self._usual_ns = min(self._usual_ns, pace_ns)
            return False
        self._usual_ns, self._windows_left = pace_ns, self._windows_left - 1
        return True
