"""Counts of what was repaired, dropped or doubted while reading."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple


class Notice(NamedTuple):
    kind: str
    count: int  # type: ignore[assignment]
    message: str


class Notices:
    """One entry for each kind, with the counts added up."""

    # A kind such as the profiler's own warnings has many texts; keep the first few.
    _MAX_MESSAGES = 5

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._messages: dict[str, list[str]] = {}

    def add(self, kind: str, count: int, message: str) -> None:
        if not count:
            return
        self._counts[kind] = self._counts.get(kind, 0) + int(count)
        messages = self._messages.setdefault(kind, [])
        if message not in messages and len(messages) < self._MAX_MESSAGES:
            messages.append(message)

    def from_profiler(self, kind: str, message: str) -> None:
        """Pass on an "error" or a "warning" that the profiler itself wrote into the file."""
        said = message[:500].rstrip(". \n")
        advice = "Events may be missing; mend that and record again."
        self.add(f"profiler_{kind}", 1, f"The profiler reported: {said}. {advice}")

    def extend(self, other: Notices) -> None:
        for notice in other:
            self.add(*notice)

    def __len__(self) -> int:
        return len(self._counts)

    def __iter__(self) -> Iterator[Notice]:
        for kind, count in self._counts.items():
            yield Notice(kind, count, " ".join(self._messages[kind]))
