"""Drawing the status about once a second, wherever there is a place for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from ..adapters.base import Job
from ..watch.repeater import Repeater
from ..watch.watch import Watch
from . import status
from .status import Status

PAUSE_S = 1.0


class Place(Protocol):
    def show(self, status: Status) -> None: ...

    def close(self) -> None: ...


@contextmanager
def live(place: Place, watch: Watch, job: Job) -> Iterator[None]:
    def draw() -> float:
        place.show(status.of(watch, job.window))
        return PAUSE_S

    repeater = Repeater(job.boundary, "show progress", draw)
    try:
        repeater.start(PAUSE_S)
        yield
    finally:
        repeater.stop()
        place.close()
