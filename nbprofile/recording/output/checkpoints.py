"""Writing the history now and then, so that a job that is killed leaves a run."""

from __future__ import annotations

import time
from contextlib import suppress

from ...errors import ProfileError
from ..boundary import Boundary
from ..capture import Capture
from ..watch.repeater import Repeater
from .logdir import LogDirectory

_LEAST_PAUSE_S, _MOST_PAUSE_S = 2, 60
# A kill loses at most the first share of the job's time, and writing takes at most the second.
_LOST_SHARE, _WRITING_SHARE = 0.05, 0.01


class Checkpoints:
    def __init__(
        self, capture: Capture, directory: LogDirectory | None, boundary: Boundary
    ) -> None:
        self._capture, self._directory, self._began_s = capture, directory, time.monotonic()
        self._repeater = Repeater(boundary, "write the history", self._write)

    def start(self) -> None:
        if self._directory:
            self._repeater.start(_LEAST_PAUSE_S)

    def stop(self) -> None:
        # A store may hang.
        self._repeater.stop(wait=False)

    def _write(self) -> float:
        assert self._directory is not None
        began_s = time.thread_time()
        # It is tried again, and the end of the block tells of a failure.
        with suppress(ProfileError):
            history = self._capture.history(is_final=False)
            self._directory.keep_history(history, self._capture.share, is_final=False)
        pause_s = min(_LOST_SHARE * (time.monotonic() - self._began_s), _MOST_PAUSE_S)
        return max(pause_s, _LEAST_PAUSE_S, (time.thread_time() - began_s) / _WRITING_SHARE)
