"""The rows that a deep track opens on."""

from __future__ import annotations

import numpy as np

from ...trace.arrays import Array

COUNT = 10
# A row whose own events take less than this share of the fullest one's is not worth a place.
_MIN_SHARE = 0.02


def choose(row: Array, duration_ps: Array, is_own: Array) -> list[int]:
    """The rows of the user's own events, then those just beneath them: what they call.

    A notebook or a launcher puts dozens of its frames above the user's, and a framework puts
    several between each two of them.
    """
    all_ps = np.bincount(row, duration_ps)
    own_ps = np.bincount(row[is_own], duration_ps[is_own], len(all_ps))
    rows = np.arange(len(all_ps))
    is_worthy = own_ps > _MIN_SHARE * own_ps.max()
    worthy_above = np.maximum.accumulate(np.where(is_worthy, rows, -1))
    # Rows above the first worthy one come last, nearest first.
    distance = np.where(worthy_above >= 0, rows - worthy_above, 2 * len(rows) - rows)
    if not is_worthy.any():
        distance = rows
    order = np.lexsort((-np.where(is_worthy, own_ps, all_ps), distance))
    return sorted(order[:COUNT].tolist())
