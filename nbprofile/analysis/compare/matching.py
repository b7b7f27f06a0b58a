"""Which row of one run's costs is which of another's, when their names are numbered afresh.

XLA renumbers its instructions at any edit, and Keras its layers each time that a model is built.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...trace.arrays import Array, ints
from .costs import TEXTS

_NUMBER = re.compile(r"(?:[._]\d+|\.clone|\.remat\d*)+(?=$|[/;:)])")
_LINE = re.compile(r"(.*):(\d+) in (.*)", re.DOTALL)
_CELL = re.compile(r"^In\[\d+\]$")
_FUNCTION = re.compile(r"\bp?jit\([^()]*\)/")
# How much these count against a pair, beside the logarithm of the ratio of its times.
_OTHER_NAME, _OTHER_SIZE = 0.2, 1.0


class _Row(NamedTuple):
    at: int
    kind: tuple[str, str, str]
    """The side, the level, and the name without its numbers."""
    name: str
    module: str
    origin: str
    size: str
    amount: float


def match(base: pd.DataFrame, new: pd.DataFrame) -> tuple[Array, Array]:
    """Positions in both frames, pair by pair. Every row is there once; -1 stands for no partner."""
    # One format may say less than another of the same program.
    has_origins = all((frame["origin"] != "").any() for frame in (base, new))
    left, right = _rows(base, has_origins), _rows(new, has_origins)
    pairs: list[tuple[int, int]] = []
    for key, pair_up in _ROUNDS:
        groups: dict[Hashable, tuple[list[_Row], list[_Row]]] = defaultdict(lambda: ([], []))
        for side, rows in enumerate((left, right)):
            for row in rows.values():
                groups[key(row)][side].append(row)
        for group_key, (before, after) in groups.items():
            if group_key is not None and before and after:
                for one, other in pair_up(before, after):
                    pairs.append((left.pop(one.at).at, right.pop(other.at).at))
    pairs += [(at, -1) for at in left] + [(-1, at) for at in right]
    return ints([at for at, _ in pairs]), ints([at for _, at in pairs])


def _rows(frame: pd.DataFrame, has_origins: bool) -> dict[int, _Row]:
    """By position, in the order of their numbers, which renumbering tends to keep."""
    columns = (frame[column].tolist() for column in (*TEXTS, "amount"))
    rows = [
        _Row(at, (side, level, _NUMBER.sub("", name)), name, module, origin * has_origins, *rest)
        for at, (side, level, name, module, origin, *rest) in enumerate(zip(*columns, strict=True))
    ]
    rows.sort(key=lambda row: _in_counting_order(row.name))
    return {row.at: row for row in rows}


def _in_counting_order(name: str) -> list[list[tuple[int, str]]]:
    return [
        [(len(digits), digits) for digits in re.findall(r"\d+", segment)]
        for segment in name.split("/")
    ]


def _by_name(before: list[_Row], after: list[_Row]) -> list[tuple[_Row, _Row]]:
    """Pairs only if the names show no renumbering.

    An author's layers keep their names when more are added; XLA's instructions do not.
    """
    names = [{row.name: row for row in rows} for rows in (before, after)]
    shared = [name for name in names[0] if name in names[1]]
    needed = (max if before[0].origin or before[0].kind[1] == "hlo" else min)(
        len(before), len(after)
    )
    return [(names[0][name], names[1][name]) for name in shared] if len(shared) == needed else []


def _if_as_many(before: list[_Row], after: list[_Row]) -> list[tuple[_Row, _Row]]:
    return list(zip(before, after, strict=True)) if len(before) == len(after) else []


def _in_order(before: list[_Row], after: list[_Row]) -> list[tuple[_Row, _Row]]:
    """Pair every row of the shorter list, keeping the order, with those most like them."""
    if len(before) > len(after):
        return [(one, other) for other, one in _in_order(after, before)]
    spare = len(after) - len(before) + 1
    level = np.log1p([row.amount for row in after])
    name = np.array([row.name for row in after], object)
    size = np.array([row.size for row in after], object)
    # `totals[i][k]` is the least cost of the first i pairs, with k rows of `after` passed over.
    totals = [np.zeros(spare)]
    for i, row in enumerate(before):
        near = slice(i, i + spare)
        cost = np.abs(level[near] - math.log1p(row.amount))
        cost += _OTHER_NAME * (name[near] != row.name) + _OTHER_SIZE * (size[near] != row.size)
        totals.append(cost + np.minimum.accumulate(totals[-1]))
    pairs = []
    for i in reversed(range(len(before))):
        spare = int(totals[i + 1][:spare].argmin()) + 1
        pairs.append((before[i], after[i + spare - 1]))
    return pairs


def _function_of_line(row: _Row) -> Hashable:
    """A cell has another number each time that it is run."""
    found = _LINE.fullmatch(row.name) if row.kind[1] in ("line", "call") else None
    return found and (_CELL.sub("", found[1]), found[3])


def _by_text(row: _Row) -> Hashable:
    found = _LINE.fullmatch(row.name) if row.kind[1] == "line" and row.origin else None
    return found and (found[3], row.origin)


def _by_number(row: _Row) -> Hashable:
    """For a line with no text, and for a tracer's call, which has the number of its `def`."""
    return None if row.origin and row.kind[1] == "line" else _function_of_line(row)


def _if_moved(before: list[_Row], after: list[_Row]) -> list[tuple[_Row, _Row]]:
    """Pairs a function's lines if an edit above them moved them all alike, and else by number."""
    old, new = ({int(_LINE.sub(r"\2", row.name)): row for row in rows} for rows in (before, after))
    shift = min(new) - min(old)
    shift *= {line + shift for line in old} == set(new)
    return [(row, new[line + shift]) for line, row in old.items() if line + shift in new]


def _plain_name(row: _Row) -> Hashable:
    """A library's kernel or an input stage is itself, wherever it is called from."""
    is_plain = row.name == row.kind[2] and row.kind[1] not in ("hlo", "line")
    return row.kind if is_plain else None


_Pairing = Callable[[list[_Row], list[_Row]], list[tuple[_Row, _Row]]]
# Each round groups the rows that are left, more loosely than the last.
_ROUNDS: list[tuple[Callable[[_Row], Hashable], _Pairing]] = [
    (_by_text, _in_order),
    (_by_number, _if_moved),
    (lambda row: (row.kind, row.module, row.origin), _by_name),
    (lambda row: (row.kind, row.module, row.origin, row.size) if row.size else None, _if_as_many),
    (lambda row: (row.kind, row.module, row.origin), _in_order),
    (lambda row: (row.kind, _NUMBER.sub("", _FUNCTION.sub("", row.origin))), _in_order),
    (_plain_name, _in_order),
]
