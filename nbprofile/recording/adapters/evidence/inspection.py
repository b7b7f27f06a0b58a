"""The inspectors of one recording, and what they found."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from functools import cached_property

from ...step_window import Bounds
from ...watch.settings import Settings
from ..base import Job
from .base import Inspector
from .jax import Jax
from .keras import Keras
from .pytorch import PyTorch
from .tensorflow import TensorFlow

_INSPECTORS = {"torch": PyTorch, "jax": Jax, "tensorflow": TensorFlow, "keras": Keras}


class Inspection:
    def __init__(self, job: Job, bounds: Bounds) -> None:
        self._job, self._bounds, self._inspectors = job, bounds, dict[str, Inspector]()

    @cached_property
    def _settings(self) -> Settings:
        settings = Settings()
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
                    self._inspectors[name].hook(undo)

    def begin(self) -> None:
        """The profiler has started, and the job goes ahead."""
        with self._job.boundary.guard(Inspector.TASK):
            self._settings.begin()

    def facts(self) -> dict[str, object]:
        with self._job.boundary.guard(Inspector.TASK):
            return self._settings.facts()
        return {}
