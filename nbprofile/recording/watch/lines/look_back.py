"""Which lines kept the GIL from a sample that came late.

Python hands the GIL over only at a call or at the end of a loop's body. So a sample never finds a
line on a slow operator that keeps it, such as `x in long_list`, but on one of those that follow.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from .exact_lines import Burst
from .stacks import Stacks, Walk
from .user_files import USER

# A sample that nothing holds up is taken within this time of being due.
LATE_NS = 150_000
# A line does release the GIL unless this many late samples find it for each that is on time.
_ON_TIME_WEIGHT = 3
_ON_THE_WAY = ("jump", "start", "")
# These calls take no time while they have the GIL.
_QUICK = {
    "sleep",
    "len",
    "range",
    "enumerate",
    "zip",
    "append",
    "time",
    "perf_counter",
    "perf_counter_ns",
    "monotonic",
    "isinstance",
}


class LookBack:
    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks
        # Each with how many of its changes have been read.
        self._bursts: dict[Burst, int] = {}
        # By a code's id and a line: how long it took in all where that was seen, and how often.
        self._timed: dict[tuple[int, int], tuple[int, int]] = {}
        self._on_time, self._late = Counter[int](), Counter[int]()
        # For each line on which the GIL has changed hands: above 0 if it does without the GIL for
        # long. An operator may also let go of it as it begins, and then keep it.
        self._releases = Counter[tuple[int, int]]()
        self._lines: dict[int, list[tuple[int, int]]] = {}

    def learn_from(self, burst: Burst) -> None:
        self._bursts[burst] = 0

    def note(self, walk: Walk, stack: int, is_late: bool) -> None:
        (self._late if is_late else self._on_time)[stack] += 1
        if stack not in self._lines:
            places = self._stacks.places(stack)
            self._lines[stack] = [
                (c, site.line) for c, site in places if site.kind not in _ON_THE_WAY
            ]
        for line in self._lines[stack]:
            self._releases[line] += -1 if is_late and line[0] == id(walk[0]) else _ON_TIME_WEIGHT

    def before(self, walk: Walk, stack: int, is_entering: bool) -> list[tuple[int, float]]:
        """The stacks that came before the one that a sample found, each with its share."""
        stacks = self._stacks
        if stacks.files.owners.get(walk[0].co_filename) != USER:
            return []
        code, sites = id(walk[0]), stacks.sites(id(walk[0]))
        here, earlier = sites.at(walk[1]), sites.since_handover(walk[1])
        others = (at for at, each in enumerate(earlier) if each.line != here.line)
        first = max((at for at in others if (code, earlier[at].line) in self._releases), default=0)
        if not (earlier := earlier[first:]):
            return []
        self._learn()
        # The function may have been imported under another name.
        called = {here.target[-1], *(e.name.rpartition(" ")[2] for e in stacks.named(stack)[-1:])}
        is_quick = is_entering or here.kind == "jump" or bool(called & _QUICK)
        lines = {each.line: each for each in earlier if is_quick or each.line != here.line}
        slow = {
            site: self._usual_ns(code, line)
            for line, site in lines.items()
            if self._usual_ns(code, line) > LATE_NS and self._releases[code, line] <= 0
        }
        if not slow and is_quick:
            untimed = [each for each in earlier if (code, each.line) not in self._timed]
            likely = [each for each in untimed if each.kind == "search"] or untimed[-1:]
            slow = dict.fromkeys(likely, 1)
        # A call that releases the GIL is found as it begins, and one that keeps it as it ends.
        is_quick |= (
            here.kind != "call" or _ON_TIME_WEIGHT * self._on_time[stack] > self._late[stack]
        )
        total_ns = sum(slow.values()) + (0 if is_quick else self._usual_ns(code, here.line))
        return [
            (stacks.number([walk[0], site.offset, *walk[2:]]), took_ns / total_ns)
            for site, took_ns in slow.items()
        ]

    def _usual_ns(self, code: int, line: int) -> int:
        total_ns, count = self._timed.get((code, line), (0, 1))
        return total_ns // count

    def _learn(self) -> None:
        """How long lines take, from the steps that were followed line by line."""
        stacks = self._stacks
        for burst, read in list(self._bursts.items()):
            is_over = not burst.is_on and bool(burst.changes)
            changes = np.array(burst.changes[2 * read :], np.int64).reshape(-1, 2)
            self._bursts[burst] = read + max(len(changes) - 1, 0)
            if is_over:
                del self._bursts[burst]
            own, each = np.unique(changes[:-1, 1], return_inverse=True)
            totals = np.bincount(each, np.diff(changes[:, 0])).tolist(), np.bincount(each).tolist()
            for stack, total_ns, count in zip(own.tolist(), *totals, strict=True):
                for place in stacks.places(stack)[-1:]:
                    before = self._timed.get(line := (place[0], place[1].line), (0, 0))
                    self._timed[line] = before[0] + int(total_ns), before[1] + count
