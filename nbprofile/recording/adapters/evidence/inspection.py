"""The inspectors of one recording, and what they found."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property

import msgspec

from ....execution import evidence
from ....export.trace_event import Event
from ....frameworks.recorders import EVIDENCE
from ...output.own_events import Clock, naming
from ...step_window import Bounds
from ...watch.lines.user_files import UserFiles
from ...watch.settings import Settings
from ..base import Job
from .base import Inspector
from .jax import Jax
from .keras import Keras
from .pytorch.inspector import PyTorch
from .tensorflow import TensorFlow

# No real thread has so low an id.
_TID = 9
_INSPECTORS = {"torch": PyTorch, "jax": Jax, "tensorflow": TensorFlow, "keras": Keras}


class Inspection:
    def __init__(self, job: Job, bounds: Bounds, files: UserFiles) -> None:
        self._files = files
        self._job, self._bounds, self._inspectors = job, bounds, dict[str, Inspector]()

    @cached_property
    def _settings(self) -> Settings:
        settings = Settings(self._files)
        for name, value in self._bounds._asdict().items():
            settings.note(f"record.{name}", value)
        return settings

    def hook(self, undo: ExitStack) -> None:
        """Into those of the frameworks that have been imported by now."""
        settings = self._settings
        for name, kind in _INSPECTORS.items():
            if sys.modules.get(name) and name not in self._inspectors:
                with self._job.boundary.guard(kind.TASK):
                    self._inspectors[name] = kind(self._job, settings)
                    undo.enter_context(self._inspectors[name].early)
                    self._inspectors[name].hook(undo)

    def begin(self) -> None:
        """The profiler has started, and the job goes ahead."""
        with self._job.boundary.guard(Inspector.TASK):
            self._settings.begin()

    def facts(self) -> dict[str, object]:
        """Once the first window has passed. The job may go on."""
        facts, found = dict[str, object](), evidence.Evidence()
        with self._job.boundary.guard(Inspector.TASK):
            facts |= self._settings.facts()
        for inspector in self._inspectors.values():
            with self._job.boundary.guard(Inspector.TASK):
                inspector.early.close()
                inspector.report(found)
        return facts | {evidence.KEY: msgspec.to_builtins(found)}

    def events(self, clock: Clock, traced: range) -> Iterator[Event]:
        """The time that looking took, which is the profiler's and not the job's."""
        pid, since_ns = os.getpid(), max(clock.began_ns, traced.start)
        times_ns = (pair for each in self._inspectors.values() for pair in each.times_ns)
        own = [(start, end) for start, end in times_ns if since_ns <= start < end < traced.stop]
        if own:
            yield naming("thread", "Evidence", pid, _TID)
        for start_ns, end_ns in own:
            yield clock.event("nbprofile looks at the model", EVIDENCE, pid, _TID, start_ns, end_ns)
