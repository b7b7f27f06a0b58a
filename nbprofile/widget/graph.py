"""The Graph tab's requests."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .protocol import Json, Request

if TYPE_CHECKING:
    from ..run import Run
    from .session import Session


def is_available(run: Run) -> bool:
    return False


def for_event(run: Run, event: int) -> Json | None:
    return None


class Graph:
    def __init__(self, session: Session) -> None:
        self._session = session

    def answer(self, request: Request) -> Any:
        raise request.refuse("operation")

    def saved_requests(self) -> list[Json]:
        return []
