"""The runs and hosts that the page may switch to. It picks by position, and never names a path."""

from __future__ import annotations

from functools import cached_property

from ..readers.finding import FoundRun
from ..readers.loading import host_names, read_run
from ..run import Run
from .protocol import Json, Request, shorten
from .session import Session

_MAX_RUNS = 200


class Choices:
    def __init__(self, offered: list[FoundRun]) -> None:
        self._offered = offered[:_MAX_RUNS]
        self._current = 0

    @cached_property
    def _hosts(self) -> list[str]:
        files = self._offered[self._current].files if self._offered else []
        return host_names(files) if len(files) > 1 else []

    def added_to(self, opening: Json, session: Session) -> Json:
        names = [found.name for found in self._offered] or [session.run._name]
        loaded = set(session.trace.hosts)
        return opening | {
            "runs": [shorten(name, 80) for name in names],
            "run": self._current,
            "hosts": [[shorten(host, 80), host in loaded] for host in self._hosts],
        }

    def open(self, request: Request) -> Run:
        number = request.index("run", len(self._offered))
        found, hosts = self._offered[number], None
        if number == self._current and request.has("hosts"):
            hosts = [
                self._hosts[i] for i in request.indexes("hosts", len(self._hosts), len(self._hosts))
            ]
        run = Run(read_run(found.files, hosts), found.name, [found])
        if number != self._current:
            self._current = number
            vars(self).pop("_hosts", None)
        return run
