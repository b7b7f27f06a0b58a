"""Exact timestamps. Epoch microseconds with decimals do not fit a float64, so the text is split."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec
import numpy as np

from ...trace.arrays import Array
from ...trace.model import MAX_TIME_PS, PS_PER_US
from ...trace.notices import Notices

NO_TIME = np.iinfo(np.int64).min
# Stands for a missing timestamp, in a form that keeps its batch on the fast path.
ABSENT = b"%d" % (2**53 - 1)
_FLOATS = msgspec.json.Decoder(list[float])
# A clock that reads more than this, about 17 minutes, did not start with the trace.
_LARGE_CLOCK_US = 10**9


def parse(values: Sequence[Any]) -> tuple[Array, Array]:
    """Whole microseconds, or NO_TIME, and the picoseconds beyond them, from JSON numbers."""
    text = b",".join(values)
    if values and not text.translate(None, b"0123456789.,"):
        # "12.5,13" becomes the numbers 12, 0.5 and 13, each of which a float holds well enough.
        split = _FLOATS.decode(b"[%b]" % text.replace(b".", b",0."))
        numbers = np.fromiter(split, np.float64, len(split))
        chars = np.frombuffer(b"," + text, np.uint8)
        is_fraction = chars[chars < ord("0")] == ord(".")
        if numbers.max() < 2**53:
            fraction_ps = np.zeros(len(values), np.int32)
            owner = np.cumsum(~is_fraction)[is_fraction] - 1
            fraction_ps[owner] = np.rint(numbers[is_fraction] * PS_PER_US)
            whole_us = numbers[~is_fraction].astype(np.int64)
            whole_us[whole_us == int(ABSENT)] = NO_TIME
            return whole_us, fraction_ps
    pairs = np.array([_parse_one(bytes(value)) for value in values], np.int64).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1].astype(np.int32)


def _parse_one(value: bytes) -> tuple[int, int]:
    try:
        number = Decimal(value.strip(b'"').decode())
        if value != ABSENT and number.is_finite() and number.copy_abs() < 2**62:
            return divmod(round(number * PS_PER_US), PS_PER_US)
    except InvalidOperation:
        pass
    return NO_TIME, 0


def settle(
    whole_us: Array, fraction_ps: Array, timed: Array, notices: Notices
) -> tuple[int, Array, Array]:
    """The origin in picoseconds, each time counted from it, and which of `timed` can be used."""
    usable = timed & (whole_us != NO_TIME)
    notices.add(
        "missing_time",
        int(timed.sum() - usable.sum()),
        "Events have no readable timestamp and were left out.",
    )
    is_zero = usable & (whole_us == 0) & (fraction_ps == 0)
    others = whole_us[usable & ~is_zero]
    if not len(others):
        return 0, np.zeros(len(whole_us), np.int64), usable
    middle_us = int(np.partition(others, len(others) // 2)[len(others) // 2])
    stray = usable & (np.abs(whole_us - middle_us) > MAX_TIME_PS // PS_PER_US // 2)
    near = whole_us[usable & ~is_zero & ~stray]
    if near.min() > max(_LARGE_CLOCK_US, 3 * int(near.max() - near.min())):
        stray |= is_zero
    notices.add(
        "impossible_time",
        int(stray.sum()),
        "Events have a timestamp of zero, or one weeks from all the others, and were left out. "
        "The profiler lost their times, often because its GPU buffers filled: record fewer steps.",
    )
    usable &= ~stray
    time_ps = np.where(usable, whole_us - middle_us, 0) * PS_PER_US + fraction_ps
    return middle_us * PS_PER_US, time_ps, usable
