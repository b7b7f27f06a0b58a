"""The framework's profiler during a window, started and stopped only where that is safe."""

from __future__ import annotations

import atexit
import itertools
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter_ns

from ..sources.snapshot_files import ENDING as SNAPSHOT_ENDING
from ..trace.notices import Notices
from . import signals
from .adapters.base import AlreadyRunning, ProfilingAdapter

ALWAYS = range(-sys.maxsize, sys.maxsize)
_folder_numbers = itertools.count()


class Tracer:
    def __init__(self, adapter: ProfilingAdapter, is_extra: bool = False) -> None:
        """The user has not asked for an extra window, so it need not be told that one failed."""
        self.adapter, self._job, self._watching = adapter, adapter.job, ExitStack()
        self._notices, self._guard = adapter.job.boundary.notices, adapter.job.boundary.guard
        if is_extra:
            self._notices = Notices()
        self._name = f"{adapter.title}'s profiler"
        self.is_running = self.was_tried = self.has_lost_profile = False
        self.refusal: AlreadyRunning | None = None
        self.traced = ALWAYS
        """The part of the window in which it ran, on the steady clock."""
        self.pauses: list[range] = []
        """When it stood still within that, to have its events counted."""
        self._paused_ns: int | None = None
        self._folders: list[str] = []
        self._delay = ""
        """What has put off the start or the stop that is due."""

    @property
    def is_paused(self) -> bool:
        return self._paused_ns is not None

    @property
    def folders(self) -> list[Path]:
        """One for each time that it was started."""
        return list(map(self._job.scratch.folder, self._folders))

    def _is_held_up(self) -> bool:
        obstacle = self._job.boundary.guarded(f"ask {self._name}", self.adapter.obstacle)()
        self._delay = obstacle or self._delay
        return bool(obstacle)

    def start(self) -> bool:
        """Returns False if it is to be asked again."""
        if self.was_tried:
            return True
        if self._is_held_up():
            return False
        self.was_tried = True
        with signals.held():
            try:
                self._folders.append(f"profile {next(_folder_numbers)}")
                self.adapter.start(self.folders[-1])
            except Exception as error:
                self.refusal = error if isinstance(error, AlreadyRunning) else None
                self._note_no_start(str(error) or type(error).__name__)
                return True
            self.is_running = True
            with self._guard("watch for other profilers"):
                self.adapter.watch_for_rivals(self._watching, self._give_way)
        if self._paused_ns is not None:
            self.pauses.append(range(self._paused_ns, perf_counter_ns()))
            self._paused_ns, self._delay = None, ""
        elif self._delay:
            self.traced = range(perf_counter_ns(), ALWAYS.stop)
            self._note_delay("started after the window had opened")
        return True

    def pause(self, may_wait: bool) -> int | None:
        """Stop until the next `start`, and count the events. None if it cannot be done now."""
        if self._is_held_up():
            self._delay = ""
            return None
        paused_ns, events = perf_counter_ns(), 0
        self._stop(may_wait)
        if not self.has_lost_profile:
            with self._guard("count the profile's events"):
                events = self.adapter.count_events(self.folders[-1])
                self._paused_ns, self.was_tried = paused_ns, False
        return events

    def _note_no_start(self, why: str) -> None:
        if self._paused_ns is not None:
            self.traced, self._paused_ns = range(self.traced.start, self._paused_ns), None
            return
        why = why.removeprefix("Cannot record: ").rstrip(".")
        message = f"{self._name} did not start, so the recording has no ops: {why}."
        self._notices.add("profiler_not_started", 1, message)

    def _note_delay(self, what: str) -> None:
        self._notices.add("profiler_delayed", 1, f"{self._name} {what}, since {self._delay}.")
        self._delay = ""

    def _give_way(self) -> None:
        with signals.held(), self._job.window.lock:
            if self.is_running and self.traced.stop == ALWAYS.stop:
                self.traced = range(self.traced.start, perf_counter_ns())
                self._notices.add(
                    "profiler_gave_way",
                    1,
                    f"The job started {self._name} itself, and only one can run, so the recording "
                    "has no ops from then on. Load what that one wrote, or record without it.",
                )
            if self.is_running and self.adapter.can_give_way():
                self._stop()

    def stop(self, is_last_chance: bool) -> bool:
        """Returns False if it is to be asked again."""
        if not self.was_tried:
            self.was_tried = True
            self._note_no_start(self._delay)
        if not self.is_running:
            return True
        if not self._is_held_up():
            self._stop()
            if self._delay:
                self._note_delay("ran on after the window")
        elif is_last_chance:
            self.is_running, self.has_lost_profile = False, True
            self._watching.close()
            # PyTorch crashes if a process ends with its profiler running.
            atexit.register(self._job.boundary.guarded("stop the profiler", self.adapter.stop))
            self._notices.from_profiler("error", f"it could not be stopped, since {self._delay}")
        return not self.is_running

    def _stop(self, may_wait: bool = True) -> None:
        self.is_running = False
        self._watching.close()
        with self._guard("restore the temporary folder"):
            self._job.scratch.folder(self._folders[-1])
        if may_wait:
            with self._guard(f"wait for {self.adapter.title}'s work"):
                self.adapter.wait_for_work()
        try:
            self.adapter.stop()
        # Each framework has errors of its own. Whichever it is, the spans are still worth having.
        except Exception as failure:
            self.has_lost_profile = True
            self._notices.from_profiler("error", str(failure))
            self.discard()

    def discard(self) -> None:
        """A part of a profile would pass for the whole. A snapshot of memory stands by itself."""
        for path in [path for folder in self.folders for path in folder.iterdir()]:
            if path.is_dir():
                shutil.rmtree(path)
            elif not path.name.endswith(SNAPSHOT_ENDING):
                path.unlink()

    def leave_in_child(self) -> None:
        self._watching.close()
        if self.is_running:
            if self._job.options.stacks:
                sys.setprofile(None)
            self.adapter.quiet_in_child()
