"""Counts of what was repaired, dropped or is uncertain in a trace."""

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
        self._hosts: dict[str, set[str]] = {}

    def add(self, kind: str, count: int, message: str, *, host: str | None = None) -> None:
        if not count:
            return
        if host is not None:
            self._hosts.setdefault(kind, set()).add(host)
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
        for kind, hosts in other._hosts.items():
            self._hosts.setdefault(kind, set()).update(hosts)

    def hosts(self, kind: str) -> set[str]:
        """The hosts that notices of this kind were said to concern."""
        return set(self._hosts.get(kind, ()))

    def __len__(self) -> int:
        return len(self._counts)

    def __iter__(self) -> Iterator[Notice]:
        # A copy, since a recording's threads add to them.
        for kind, messages in list(self._messages.items()):
            yield Notice(kind, self._counts[kind], " ".join(messages))
