"""Array operations that stand in for loops over events."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
_Key = TypeVar("_Key")
_FEW, _MANY, _BLOCK = 4, 10_000, 2**16


class Interner(dict[_Key, int]):
    """Gives each new key the next integer. Looking up a known key runs no Python code."""

    def __missing__(self, key: _Key) -> int:
        self[key] = code = len(self)
        return code


def ints(values: Any = ()) -> Array:
    return np.asarray(values, np.int64)


def joined(parts: list[Array], dtype: Any = np.int64) -> Array:
    """Concatenate, also when there is nothing to concatenate."""
    return np.concatenate(parts) if parts else np.empty(0, dtype)


def appended(first: Any, last: Any) -> Array:
    """As `np.append`, which from NumPy 2.6 on warns that it will narrow a plain number."""
    return np.concatenate((np.ravel(first), np.ravel(last)))


def blocks(size: int) -> Iterator[slice]:
    """Stretches of a column that are short enough for their temporaries to stay in cache."""
    return (slice(first, first + _BLOCK) for first in range(0, size, _BLOCK))


def looked_up(table: Array, code: Array) -> Array:
    """`table[code]`, without first widening every code. A few comparisons are quicker still."""
    found = np.zeros(len(code), table.dtype)
    if table.dtype == bool and np.count_nonzero(table) <= _FEW:
        for each in np.flatnonzero(table).tolist():
            found |= code == each
        return found
    for block in blocks(len(code)):
        found[block] = table.take(code[block])
    return found


def run_starts(*keys: Array) -> Array:
    """Mark the rows at which any key differs from the row before."""
    first = np.zeros(len(keys[0]), bool)
    first[:1] = True
    for key in keys:
        first[1:] |= key[1:] != key[:-1]
    return first


def union(*parts: Array) -> Array:
    """The distinct integers, ascending. For sorted parts this is many times faster than numpy's."""
    merged = np.sort(np.concatenate(parts), kind="stable")
    return merged[run_starts(merged)]


def is_among(ids: Array, others: Array) -> Array:
    """Numpy's `isin` hashes integers that lie far apart. Those of a trace always fit a table."""
    if not len(ids) or not len(others) or ids.dtype.kind != "i" or np.ptp(others) > 2**27:
        return np.isin(ids, others)
    return np.isin(ids, others, kind="table")


def excluding(ids: Array, others: Array) -> Array:
    """In their own order. Numpy's `setdiff1d` spends most of its time on making them distinct."""
    result: Array = ids[~is_among(ids, others)]
    return result


def groups(key: Array) -> Iterator[tuple[int, Array]]:
    """Yield each distinct integer in `key`, ascending, with the positions that hold it."""
    # Numpy sorts 16-bit integers in linear time.
    is_narrow = len(key) > _MANY and key.min() >= -(2**15) and key.max() < 2**15
    order = np.argsort(key.astype(np.int16) if is_narrow else key, kind="stable")
    edges = [*np.flatnonzero(run_starts(key[order])).tolist(), len(key)]
    for first, stop in pairwise(edges):
        yield int(key[order[first]]), order[first:stop]


def ranges(first: Array, counts: Array) -> Array:
    """Concatenate `arange(first[i], first[i] + counts[i])` for every i."""
    return np.repeat(first - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def sum_by(key: Array, values: Array, size: int) -> Array:
    """Sum by key in the values' own type. `bincount` would round picoseconds to float64."""
    totals = np.zeros(size, values.dtype)
    np.add.at(totals, key, values)
    return totals


def max_by(key: Array, values: Array, size: int, initial: int) -> Array:
    largest = np.full(size, initial, values.dtype)
    np.maximum.at(largest, key, values)
    return largest


def min_by(key: Array, values: Array, size: int, initial: int) -> Array:
    return -max_by(key, -values, size, -initial)


def best_by(key: Array, score: Array, size: int) -> Array:
    """For each key, the first position with the highest score, or -1 if the key does not occur."""
    best = np.full(size, -1)
    if len(key):
        ties = np.flatnonzero(score == max_by(key, score, size, score.min())[key])[::-1]
        best[key[ties]] = ties
    return best


def codes(*keys: Array) -> Array:
    """Number the distinct rows of several columns from 0, in order of first appearance."""
    combined, size = _numbered(keys[0])
    for key in keys[1:]:
        code, count = _numbered(key)
        if size * count >= 2**62:
            (combined, size), (code, count) = _factorized(combined), _factorized(code)
        if count > 1:
            combined, size = combined * np.int64(count) + code, size * count
    if len(keys) == 1 and keys[0].dtype.kind != "i":
        return combined
    is_dense = len(combined) > max(_MANY, size // 2) and combined.min() >= 0
    return _by_first_row(combined, size) if is_dense else _factorized(combined)[0]


def _by_first_row(key: Array, size: int) -> Array:
    """As `_factorized` numbers them, but with a table in place of hashing."""
    number, count = np.full(size, -1), 0
    for block in blocks(len(key)):
        own = key[block]
        new = own[number.take(own) < 0]
        position = np.arange(len(new))
        number[new[::-1]] = position[::-1]
        distinct = new[number.take(new) == position]
        number[distinct] = count + position[: len(distinct)]
        count += len(distinct)
    return looked_up(number, key)


def _numbered(key: Array) -> tuple[Array, int]:
    """Numbers from 0 for the values, and a bound on them. Integers need no hashing for that."""
    if key.dtype.kind == "i" and len(key):
        low, high = int(key.min()), int(key.max())
        if high - low < 2**40:
            return (key - np.int64(low) if low else key), high - low + 1
    return _factorized(key)


def _factorized(key: Array) -> tuple[Array, int]:
    # Without a hint, the hash table is as large as if no value came twice.
    code, distinct = pd.factorize(key, size_hint=min(len(key), _BLOCK))
    # What is missing has the code -1, which the extra one leaves room for.
    return code, len(distinct) + 1


def first_rows(code: Array) -> Array:
    """The first row of each value of `codes(...)`."""
    return np.flatnonzero(run_starts(np.maximum.accumulate(code)))


def matches(left: list[Array], right: list[Array], crowd: int | None = None) -> tuple[Array, Array]:
    """Every pair of a left and a right row with equal keys.

    A key that `crowd` or more rows share on both sides is left out: it identifies nothing.
    """
    code = codes(*(np.concatenate(pair) for pair in zip(left, right, strict=True)))
    on_left, on_right = code[: len(left[0])], code[len(left[0]) :]
    size = int(code.max(initial=0)) + 1
    counts = np.bincount(on_left, minlength=size)
    first = np.cumsum(counts) - counts
    if crowd is not None:
        counts[(counts >= crowd) & (np.bincount(on_right, minlength=size) >= crowd)] = 0
    by_key = np.argsort(on_left, kind="stable")
    wanted = counts[on_right]
    return by_key[ranges(first[on_right], wanted)], np.repeat(np.arange(len(on_right)), wanted)


def position(sorted_values: Array, wanted: Array) -> Array:
    """Where each wanted value stands in `sorted_values`, or -1."""
    if not len(sorted_values):
        return np.full(len(wanted), -1)
    low, high = sorted_values[0], sorted_values[-1]
    if len(wanted) > _MANY and wanted.dtype.kind == "i" and low >= 0 and high < 8 * len(wanted):
        # Ids are dense enough for a table. Its last entry is for all that lies outside.
        table = np.full(high + 2, -1)
        table[sorted_values[::-1]] = np.arange(len(sorted_values))[::-1]
        return table[np.clip(wanted, -1, high + 1)]
    at = np.minimum(np.searchsorted(sorted_values, wanted), len(sorted_values) - 1)
    return np.where(sorted_values[at] == wanted, at, -1)


def running_max(values: Array, first: Array) -> Array:
    """The running maximum, starting afresh wherever `first` is set."""
    result: Array = pd.Series(values).groupby(np.cumsum(first), sort=False).cummax().to_numpy()
    return result


def nearest_marked(parent: Array, marked: Array) -> Array:
    """For each node of a forest, itself or its nearest ancestor that is marked, or -1."""
    # The extra last entry is where -1 points, so it stays -1.
    found = appended(np.where(marked, np.arange(len(parent), dtype=parent.dtype), parent), -1)
    done = appended(marked, True)
    open_ = np.flatnonzero(~done[found])
    while len(open_):
        found[open_] = found[found[open_]]
        open_ = open_[~done[found[open_]]]
    return found[:-1]
