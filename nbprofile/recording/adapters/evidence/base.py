"""What the inspectors of all frameworks share."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from ...boundary import Around
from ...watch.settings import Readers, Settings
from ..base import Job


class Inspector:
    """Of one framework that the job has imported. It reads, and changes nothing."""

    TASK = "note the job's settings"

    def __init__(self, job: Job, settings: Settings) -> None:
        self.job, self.settings = job, settings

    def hook(self, undo: ExitStack) -> None:
        raise NotImplementedError

    def patch(self, undo: ExitStack, target: str, hook: Callable[..., Around]) -> None:
        undo.callback(self.job.boundary.patch(self.TASK, target, hook))

    def follow(self, undo: ExitStack, readers: Readers, *setters: str) -> None:
        """Some settings, and the functions through which a job changes them."""

        def setting(*_: object, **__: object) -> Around:
            yield
            self.settings.changed(readers)

        self.settings.follow(readers)
        for target in setters:
            self.patch(undo, target, setting)
