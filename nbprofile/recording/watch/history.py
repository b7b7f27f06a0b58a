"""Every step of the block with its pauses, memory and lines, in bounded memory."""

from __future__ import annotations

from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterable
from statistics import median

import numpy as np

from ...frameworks.recorders import (
    CORE_WAIT,
    GARBAGE_COLLECTION,
    GIL_WAIT,
    SLOW_RATIO,
    SLOW_US,
    STEPS_AROUND,
)
from ...sources.history_files import Rows
from ...trace.arrays import Array
from .folds import Fold, aged

# In the order of their columns.
_PAUSES = (GARBAGE_COLLECTION, CORE_WAIT, GIL_WAIT)
_COLUMNS = len(Rows.__struct_fields__)
_MOST_STEPS, _MOST_SLICES = 2**20, 4096
# Steps share a fold until it is this long, since a shorter one holds hardly a sample.
_LEAST_FOLD_NS = 10_000_000
_FIRST_SLICE_NS = 100_000_000
_SLOW_NS = 1000 * SLOW_US


class _Stream:
    """Stretches of time in order, each with a key, which are handed out up to a moment."""

    def __init__(self) -> None:
        self.waiting = deque[tuple[int, int, int]]()

    def take(self, until_ns: int, into: Counter[int]) -> None:
        waiting = self.waiting
        while waiting and waiting[0][0] < until_ns:
            start_ns, end_ns, key = waiting.popleft()
            into[key] += min(end_ns, until_ns) - start_ns
            if end_ns > until_ns:
                waiting.appendleft((until_ns, end_ns, key))


class HistoryLog:
    """Times are on the steady clock. Only `note_pause` may be called by several threads at once."""

    def __init__(self, began_ns: int, same_named: Callable[[int], int]) -> None:
        self._same_named = same_named
        self._lines, self._pauses = _Stream(), [_Stream() for _ in _PAUSES]
        # Flat, with the columns of `Rows`.
        self._steps, self._slices = array("q"), array("q")
        self._slice_ns = _FIRST_SLICE_NS
        self.dropped_steps = 0
        self.recent_ns = deque[int](maxlen=STEPS_AROUND)
        """How long the last few steps took."""
        self._folds: list[Fold] = []
        self._open = Fold(began_ns, began_ns)
        """It takes in what follows until it is long enough."""
        self._at_ns = self._sliced_ns = began_ns
        # Of the step under way, as far as it has been taken in.
        self._by_stack_ns, self._paused_ns = Counter[int](), Counter[int]()
        self.rss_bytes = 0

    def note_pause(self, category: str, start_ns: int, end_ns: int) -> None:
        """Of the loop's thread. Those of one category come in order, soon after they end."""
        kind = _PAUSES.index(category)
        self._pauses[kind].waiting.append((start_ns, end_ns, kind))

    def add_lines(self, stretches: Iterable[tuple[int, int, int]]) -> None:
        """The start, the end and the stack of each of the loop's."""
        self._lines.waiting.extend(stretches)

    def add_step(self, number: int, start_ns: int, end_ns: int) -> None:
        """It takes the place of any with that number or a later one."""
        steps, earlier_ns = self._steps, Counter[int]()
        while steps and steps[-_COLUMNS] >= number:
            earlier_ns.update(dict(enumerate(steps[-_COLUMNS + 3 : -1])))
            del steps[-_COLUMNS:]
        if not steps and not earlier_ns and start_ns < self._sliced_ns:
            earlier_ns = self._paused_since(start_ns)
        if start_ns >= self._at_ns:
            self._take(start_ns)
            self._fold()
            self._paused_ns.clear()
        self._take(end_ns)
        took_ns, paused_ns = end_ns - start_ns, self._paused_ns
        paused_ns.update(earlier_ns)
        pauses_ns = (min(paused_ns[kind], took_ns) for kind in range(len(_PAUSES)))
        steps.extend((number, start_ns, took_ns, *pauses_ns, self.rss_bytes))
        paused_ns.clear()
        self._fold(self._is_slow(took_ns))
        self.recent_ns.append(took_ns)
        if len(steps) > _MOST_STEPS * _COLUMNS:
            self._thin()

    def pass_time(self, until_ns: int, is_last: bool = False) -> None:
        """No step has ended by then that has not been added, and any under way began before."""
        if until_ns <= self._at_ns:
            return
        self._take(until_ns)
        if not self._steps and (is_last or until_ns - self._sliced_ns >= self._slice_ns):
            self._slice()
            self._fold()

    def begin_step(self, start_ns: int) -> None:
        """What came between the last step and this one is of neither."""
        if start_ns > self._at_ns:
            self.pass_time(start_ns)
            self._fold()
            if self._steps:
                self._paused_ns.clear()

    def _take(self, until_ns: int) -> None:
        self._lines.take(until_ns, self._by_stack_ns)
        for stream in self._pauses:
            stream.take(until_ns, self._paused_ns)
        self._at_ns = max(self._at_ns, until_ns)

    def _is_slow(self, took_ns: int) -> bool:
        if took_ns <= _SLOW_NS or not self.recent_ns:
            return False
        usual_ns = median(self.recent_ns)
        return took_ns > max(SLOW_RATIO * usual_ns, usual_ns + _SLOW_NS)

    def _fold(self, is_slow: bool = False) -> None:
        """Move what has been taken in to the open fold or, for a slow step, to one of its own."""
        if is_slow:
            self._close()
            self._open.is_slow = True
        self._open.end_ns = self._at_ns
        if self._by_stack_ns:
            self._open.by_stack_ns.update(self._by_stack_ns)
            self._by_stack_ns.clear()
        if self._open.is_slow or self._open.length_ns >= _LEAST_FOLD_NS:
            self._close()

    def _close(self) -> None:
        if self._open.length_ns:
            self._folds.append(self._open)
            self._folds = aged(self._folds, self._same_named)
            self._open = Fold(self._open.end_ns, self._open.end_ns)

    def _slice(self) -> None:
        took_ns, number = self._at_ns - self._sliced_ns, len(self._slices) // _COLUMNS
        pauses_ns = (min(self._paused_ns[kind], took_ns) for kind in range(len(_PAUSES)))
        self._slices.extend((number, self._sliced_ns, took_ns, *pauses_ns, self.rss_bytes))
        self._paused_ns.clear()
        self._sliced_ns = self._at_ns
        if number + 1 == _MOST_SLICES:
            pairs = _table(self._slices).reshape(-1, 2, _COLUMNS)
            rows = pairs.sum(axis=1)
            rows[:, 0], rows[:, 1] = np.arange(len(rows)), pairs[:, 0, 1]
            rows[:, -1] = pairs[:, :, -1].max(axis=1)
            self._slices, self._slice_ns = array("q", rows.tobytes()), 2 * self._slice_ns

    def _paused_since(self, start_ns: int) -> Counter[int]:
        """In the slices that turn out to have been the first step."""
        rows = _table(self._slices)
        within = rows[rows[:, 1] + rows[:, 2] // 2 >= start_ns]
        return Counter(dict(enumerate(within[:, 3:-1].sum(axis=0).tolist())))

    def _thin(self) -> None:
        """Of the older half, every other step goes."""
        rows = _table(self._steps)
        is_kept = np.ones(len(rows), bool)
        is_kept[1 : len(rows) // 2 : 2] = False
        self.dropped_steps += int((~is_kept).sum())
        self._steps = array("q", rows[is_kept].tobytes())

    @property
    def is_by_time(self) -> bool:
        return not self._steps

    def rows(self) -> Array:
        """A copy, with the columns of `Rows`."""
        return _table(self._steps or self._slices)

    def durations_ns(self) -> Array:
        return np.array(self._steps[2::_COLUMNS], np.int64)

    def folds(self) -> list[Fold]:
        """With one for all that has been taken in since the last that is complete."""
        rest = Fold(self._open.start_ns, self._at_ns, self._open.by_stack_ns + self._by_stack_ns)
        return [*self._folds, rest] if rest.length_ns else [*self._folds]

    def newest_lines(self, length_ns: int) -> tuple[Counter[int], int]:
        """The time of each stack in about so much of the latest time, and how long that was."""
        found, covered_ns = Counter[int](), 0
        for fold in reversed(self.folds()):
            found.update(fold.by_stack_ns)
            if (covered_ns := covered_ns + fold.length_ns) >= length_ns:
                break
        return found, covered_ns


def _table(flat: array[int]) -> Array:
    return np.array(flat, np.int64).reshape(-1, _COLUMNS)
