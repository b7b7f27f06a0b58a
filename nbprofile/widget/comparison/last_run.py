"""The run that a cell made the time before, against which the widget of its new run compares."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from ...errors import ProfileError
from ...profile import Profile
from ...report.comparison import wording
from ...report.comparison.compared import THRESHOLD, Compared
from ...report.errors import sentence
from ..protocol.opening import RunOpening, SinceLast
from ..protocol.requests import CompareWithLast, Request
from .session import ComparisonSession


class LastRun:
    def __init__(self, last: Profile, this: Profile) -> None:
        self._last, self._this = last, this

    @cached_property
    def _compared(self) -> Compared:
        return Compared.of([self._last], [self._this], THRESHOLD)

    @cached_property
    def _session(self) -> ComparisonSession:
        return ComparisonSession(self._compared)

    def add_to(self, opening: RunOpening, shown: Profile) -> None:
        """Not to a preview, nor if another run of the log directory has been chosen."""
        if shown is not self._this or not shown.is_analysed:
            return
        try:
            text, tone = wording.since_last(self._compared), wording.tone(self._compared.outcome)
            opening.since_last = SinceLast(text, tone)
        # The run itself is shown whatever becomes of this, and nobody asked for a refusal.
        except ProfileError:
            pass
        except Exception as error:
            opening.errors.append(sentence(error))

    def answer(self, request: Request[Any]) -> Any:
        session = self._session
        return session.opening if isinstance(request, CompareWithLast) else session.answer(request)
