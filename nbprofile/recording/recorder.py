"""`record`: running code under its framework's profiler, and reading what that wrote."""

from __future__ import annotations

import os
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from ..errors import ProfileError, writing
from ..profile import Profile
from ..run import Run
from ..sources import span_files
from ..sources.discovery import find_runs
from ..sources.files import File
from ..sources.loading import read_run
from ..trace.notices import Notices
from ..trace.progress import progress
from . import choice
from .logdir import LogDirectory
from .profilers import STARTERS, Options, Stop, host_name
from .span_log import SpanLog

_Path = str | os.PathLike[str]
_only_one = threading.Lock()


def record(
    logdir: _Path | None = None,
    *,
    framework: str | None = None,
    stacks: bool = False,
    memory: bool = False,
    shapes: bool = False,
) -> Recording:
    """Profile a `with` block. Afterwards, the recording's `run` is the result.

    `logdir` is a folder or URL to keep the files in. `framework` is "tensorflow", "jax", "torch",
    "keras" (its back end) or "none" (spans only); by default, the one that is imported. `stacks`,
    `memory` and `shapes` also record Python calls, allocations and the shapes of ops' inputs.
    """
    caller = sys._getframe(1)
    variables = [*caller.f_globals.values(), *caller.f_locals.values()]
    return Recording(logdir, framework, Options(stacks, memory, shapes), variables)


class Recording:
    def __init__(
        self,
        logdir: _Path | None,
        framework: str | None,
        options: Options,
        variables: Iterable[object],
    ) -> None:
        self._framework = choice.choose(framework, variables)
        self._was_chosen = framework is not None
        self._logdir, self._options = logdir, options
        self._run: Run | None = None

    @property
    def run(self) -> Run:
        """What was recorded, even if the block raised."""
        if self._run is None:
            raise ProfileError("The recording has not finished. Read `run` after its `with` block.")
        return self._run

    def __enter__(self) -> Recording:
        if not _only_one.acquire(blocking=False):
            raise ProfileError(
                "Cannot record: a recording is already running, and only one can. To mark a part "
                "of it, use nbprofile.span()."
            )
        with ExitStack() as cleanup:
            cleanup.callback(_only_one.release)
            self._run = None
            self._kept_in = None if self._logdir is None else LogDirectory(self._logdir)
            with writing("the recording's temporary files", OSError):
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nbprofile-"))
            self._folder = Path(folder)
            self._waiting = cleanup.enter_context(ExitStack())
            self._bar = self._waiting.enter_context(progress("Recording"))
            self._spans = SpanLog()
            self._stop: Stop = lambda: None
            if self._framework != choice.NONE:
                self._stop = STARTERS[self._framework](self._folder, self._options)
            self._cleanup = cleanup.pop_all()
        self._spans.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with self._cleanup:
            notices = Notices()
            self._stop_profilers(notices)
            with self._waiting:
                written = self._written()
                needs_spans = bool(self._spans) or not written
                spans = self._span_file(written, notices)
            try:
                if self._kept_in is not None:
                    self._kept_in.keep(written, spans if needs_spans else None)
            except ProfileError as failure:
                notices.add("files_not_kept", 1, str(failure))
                # The block's own error is the one to come through.
                if error is None:
                    raise
            finally:
                self._run = self._read(spans, notices)

    def _stop_profilers(self, notices: Notices) -> None:
        self._spans.stop()
        self._bar.label = "Collecting the profile"
        try:
            self._stop()
        # Each framework has errors of its own. Whichever it is, the spans are still worth having.
        except Exception as failure:
            notices.from_profiler("error", str(failure))
        if self._framework == choice.NONE and not self._was_chosen:
            for name in choice.imported()[:1]:
                notices.add(
                    "framework_not_recorded",
                    1,
                    f"{name} was imported after the recording began, so its ops are missing. "
                    "Record again.",
                )

    def _written(self) -> list[Path]:
        found = (path for path in self._folder.rglob("*") if path.is_file())
        return sorted(path for path in found if "tfevents" not in path.name)

    def _span_file(self, written: list[Path], notices: Notices) -> File:
        """Named as if it lay beside the profile, but kept in memory, where no disk can lose it."""
        profiles = [f for f in written if f.name.endswith((".xplane.pb", ".pt.trace.json"))]
        beside = profiles[0] if profiles else self._folder / host_name()
        path = beside.with_name(File(beside.name).stem + span_files.ENDING)
        content = self._spans.to_json(notices)
        del self._spans
        return File(path.as_posix(), len(content), content=content)

    def _read(self, spans: File, notices: Notices) -> Run:
        files = [spans]
        # The spans are worth having even if the profiler wrote nothing.
        with suppress(ProfileError):
            files[:0] = find_runs(self._folder)[0].files
        try:
            trace = read_run(files)
        except ProfileError as failure:
            trace = span_files.read(File("recording", content=SpanLog().to_json(Notices())))
            notices.add("nothing_recorded", 1, f"The recording is empty: {failure.cause}")
        # Those that went into the file of spans have just been read back from it.
        known = {notice.kind for notice in trace.notices}
        for notice in notices:
            if notice.kind not in known:
                trace.notices.add(*notice)
        return Run(Profile(trace, "recording"))
