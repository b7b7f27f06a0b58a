"""The widget of a comparison."""

from __future__ import annotations

from typing import Any

from ...errors import ProfileError
from ...report.comparison import static
from ...report.comparison.compared import Compared
from ..base import BaseWidget, Screen
from ..protocol.requests import Request
from .session import ComparisonSession


class ComparisonWidget(BaseWidget):
    def __init__(self, comparison: Compared) -> None:
        session = ComparisonSession(comparison)
        self._session: ComparisonSession | None = session
        super().__init__(Screen(session.opening, static.html(comparison), static.text(comparison)))

    def close(self) -> None:
        """Remove the widget and let go of its runs."""
        self._session = None
        super().close()

    def _answer(self, request: Request[Any]) -> Any:
        if self._session is None:
            raise ProfileError("This widget was closed. Show the comparison again.")
        return self._session.answer(request)
