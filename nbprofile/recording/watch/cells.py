"""When samples are due."""

from __future__ import annotations

from random import Random
from time import perf_counter_ns


class Cells:
    """Time is cut into cells, and each has a sample that is due at a random moment within it.

    So samples neither keep time with the steps nor depend on what the job does.
    """

    def __init__(self, cell_s: float) -> None:
        self._random, self._cell_ns = Random().random, int(cell_s * 1e9)
        self.begin_anew()

    def _open(self, start_ns: int) -> None:
        self.due_ns = start_ns + int(self._random() * self._cell_ns)
        self._end_ns = start_ns + self._cell_ns

    @property
    def sleep_s(self) -> float:
        return max(self.due_ns - perf_counter_ns(), 0) / 1e9

    def begin_anew(self) -> int:
        """Returns when the next cell begins, which is now."""
        self._open(now_ns := perf_counter_ns())
        return now_ns

    def pass_on(self, taken_ns: int, cell_s: float) -> int:
        """Returns the end of what a sample stands for: all cells that fell due while it waited."""
        self._cell_ns = int(cell_s * 1e9)
        self._open(self._end_ns + max(taken_ns - self._end_ns, 0) // self._cell_ns * self._cell_ns)
        if self.due_ns <= taken_ns:
            self._open(self._end_ns)
        return self._end_ns - self._cell_ns
