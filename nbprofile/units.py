"""Quantities and names as they read in a sentence."""

from __future__ import annotations

import re
from collections.abc import Sequence


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(time_us: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3), ("µs", 1.0)):
        if abs(time_us) >= size * 0.9995:
            return f"{_three_digits(time_us / size)} {unit}"
    return f"{_three_digits(time_us * 1000)} ns" if time_us else "0 µs"


def size(count_bytes: float) -> str:
    for unit, power in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if abs(count_bytes) >= 2**power:
            return f"{_three_digits(count_bytes / 2**power)} {unit}"
    return f"{count_bytes:.0f} B"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def fine_percent(share: float) -> str:
    """For where small shares have to be told apart."""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.{int(0 < abs(share) < 0.0995)}%}"


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 20 else f"{ratio:.0f}×"


def agreeing(count: int, one: str, several: str = "") -> str:
    """The form of a noun or a verb that goes with a count. By default, several add an s."""
    return one if count == 1 else several or f"{one}s"


def counted(count: int, one: str, several: str = "") -> str:
    """As in "1 step" and "1,200 steps", or with a verb: `counted(n, "host is", "hosts are")`."""
    return f"{count:,} {agreeing(count, one, several)}"


def ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{'th' if 10 < number % 100 < 14 else ending}"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def fitted(name: str, limit: int) -> str:
    """As `shorten`, but paths of scopes or files begin alike, so they keep their end."""
    # A slash after an equals sign is in a line of HLO, which begins with its name.
    if len(name) > limit and "/" in name.partition("=")[0]:
        head = limit // 4
        return f"{name[:head]}…{name[head + 1 - limit :]}"
    return shorten(name, limit)


def natural(text: str) -> list[str]:
    """A sort key that puts rank 2 before rank 10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def bandwidth(bytes_per_s: float) -> str:
    """In powers of ten, as networks are rated."""
    unit, scale = ("GB/s", 1e9) if bytes_per_s >= 1e9 else ("MB/s", 1e6)
    return f"{_three_digits(bytes_per_s / scale)} {unit}"


def listed(items: Sequence[str], most: int = 4) -> str:
    """As in "a, b and c" or, of more than `most`, "a, b, c and 5 more"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
