"""`record`: running code under its framework's profiler, and reading what that wrote."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import warnings
from contextlib import AbstractContextManager, ExitStack, nullcontext
from time import perf_counter_ns

from ..errors import ProfileError, writing
from ..profile import Profile
from ..run import Run, profile_of
from ..sources.files import File
from ..trace.progress import progress
from . import batch_marks, choice, signals, spans
from .adapters.base import Adapter, Job, Options, ProfilingAdapter
from .adapters.evidence.inspection import Inspection
from .adapters.registry import ADAPTERS
from .boundary import Boundary
from .capture import Capture
from .choice import Choice
from .limit.window_plan import WindowPlan
from .live import notebook
from .live.display import live
from .output.checkpoints import Checkpoints
from .output.logdir import LogDirectory
from .output.scratch import Scratch
from .step_window import MAX_EVENTS, Bounds, StepWindow
from .tracer import Tracer
from .watch.watch import Watch

_Path = str | os.PathLike[str]
_only_one = threading.Lock()
_running: Recording | None = None
_numbers = itertools.count(1)
_WARNED_OF = "window_not_reached", "profiler_not_started", "profiler_error", "history_not_kept"


def record(
    logdir: _Path | None = None,
    *,
    framework: str | None = None,
    stacks: bool = False,
    memory: bool = False,
    shapes: bool = False,
    skip: int = 0,
    steps: int | None = None,
    max_events: int | None = MAX_EVENTS,
) -> Recording:
    """Profile a `with` block. Afterwards, the recording's `run` is the result.

    `logdir` is a folder or URL to keep the files in. `framework` is "tensorflow", "jax", "torch",
    "keras" (its back end) or "none" (spans only); by default, the one that is imported. `stacks`,
    `memory` and `shapes` also record Python calls, allocations and the shapes of ops' inputs.
    `skip` steps pass untraced, then `steps` are traced, and the job goes on. Without `steps`, the
    trace ends with the step that passes `max_events`. `run.history` covers the whole block.
    """
    caller, bounds = sys._getframe(1), Bounds.checked(skip, steps, max_events)
    chosen = choice.for_frame(framework, caller)
    return Recording(logdir, chosen, Options(stacks, memory, shapes), bounds)


class Recording:
    def __init__(
        self, logdir: _Path | None, chosen: Choice, options: Options, bounds: Bounds
    ) -> None:
        self._logdir, self._choice, self._options, self._bounds = logdir, chosen, options, bounds
        self._run: Run | None = None
        self._is_collected = False

    @property
    def run(self) -> Run:
        """What was recorded, even if the block raised. It is there once the window has passed."""
        if not self._is_collected:
            raise ProfileError("The recording has not finished. Read `run` after its `with` block.")
        if self._run is None:
            self._run = Run(self._read(self._kept_as or f"recording {next(_numbers)}"))
        return self._run

    def _read(self, name: str) -> Profile:
        if not self._has_ended:
            self._write_history()
        trace = self._capture.read(self._choice, self._tracer is not None, self._history)
        if self._has_ended:
            self._job.scratch.remove()
        return Profile(trace, name)

    @property
    def _kept_as(self) -> str:
        return self._kept_in.run if self._kept_in else ""

    def step(self) -> None:
        """End a step, and begin the next. From the first call on, nothing else counts steps."""
        if _running is self:
            self._end_step("hand")

    def __enter__(self) -> Recording:
        """Refusals come here, before the job has done anything."""
        global _running
        if not _only_one.acquire(blocking=False):
            raise ProfileError(
                "Cannot record: a recording is already running, and only one can. To mark a part "
                "of it, use nbprofile.span()."
            )
        self._hooks, self._waiting = ExitStack(), ExitStack()
        self._adapters: dict[str, Adapter] = {}
        self._tracer: Tracer | None = None
        self._run, self._is_collected = None, False
        self._history: File | None = None
        self._windows = self._windows_collected = 0
        self._failure: ProfileError | None = None
        self._has_failed = self._is_ending = self._has_ended = False
        self._boundary = boundary = Boundary()
        with ExitStack() as undo:
            undo.callback(_release)
            _running = self
            self._kept_in = None if self._logdir is None else LogDirectory(self._logdir)
            self._window = StepWindow(
                self._bounds,
                boundary.guarded("open the window", self._open),
                boundary.guarded("close the window", self._close),
                boundary.guarded("start or stop the profiler", self._proceed),
            )
            self._end_step = boundary.guarded("count a step", self._window.end_step)
            with writing("the recording's temporary files", OSError):
                self._job = Job(self._options, self._window, boundary, Scratch())
            undo.callback(self._job.scratch.remove)
            self._watch = Watch(self._window, boundary)
            self._capture = Capture(self._job, self._watch)
            self._plan = WindowPlan(
                self._job,
                self._bounds,
                self._held_events,
                self._may_reopen,
                self._capture.has_peers,
            )
            self._window.review = boundary.guarded("end the trace", self._plan.between_steps)
            self._watch.on_tick = boundary.guarded("end the trace", self._plan.tick)
            self._checkpoints = Checkpoints(self._capture, self._kept_in, boundary)
            self._inspection = Inspection(self._job, self._bounds, self._watch.sampler.stacks.files)
            undo.callback(self._abandon)
            with signals.held():
                with boundary.guard("follow the job"):
                    self._hooks.callback(batch_marks.log_to, None)
                    batch_marks.log_to(self._capture.batches)
                    self._hook()
                with boundary.guard("open the window"):
                    self._window.start()
                with boundary.guard("watch the job"):
                    self._watch.start()
                    self._checkpoints.start()
                with boundary.guard("show progress"):
                    self._waiting.enter_context(self._progress())
            if self._tracer and self._tracer.refusal:
                raise self._tracer.refusal
            undo.pop_all()
        return self

    def _progress(self) -> AbstractContextManager[object]:
        if notebook.is_here():
            return live(notebook.CellOutput(self._boundary), self._watch, self._job)
        return progress("Recording")

    def _hook(self) -> None:
        """Into those of the frameworks that have been imported by now."""
        # First, so that it has heard of an update before that can end the window.
        self._inspection.hook(self._hooks)
        for name, kind in ADAPTERS.items():
            if sys.modules.get(name) and name not in self._adapters:
                with self._boundary.guard(f"follow {kind.title}"):
                    self._adapters[name] = kind(self._job)
                    self._adapters[name].hook(self._hooks)

    def _chosen_adapter(self) -> ProfilingAdapter | None:
        adapter = self._adapters.get(self._choice.framework)
        return adapter if isinstance(adapter, ProfilingAdapter) else None

    def _held_events(self) -> int:
        of_adapters = sum(each.held_events() for each in list(self._adapters.values()))
        return self._capture.held_events() + of_adapters

    def _may_reopen(self) -> bool:
        has_had_trouble = any(each.kind.startswith("profiler_") for each in self._boundary.notices)
        return self._windows_collected == self._windows and not (has_had_trouble or self._failure)

    def _open(self) -> None:
        self._windows += 1
        if adapter := self._chosen_adapter():
            self._tracer = Tracer(adapter, is_extra=self._windows > 1)
            self._capture.note_rank()
        self._capture.start()

    def _close(self) -> None:
        self._capture.stop()

    def _proceed(self) -> bool:
        """Bring the profiler in line with the window. Returns whether that has had to wait."""
        if self._window.is_open:
            is_waiting = bool(self._tracer and not self._tracer.start())
            self._watch.sampler.may_be_traced = True
            self._inspection.begin()
            with self._boundary.guard("end the trace"):
                self._plan.follow(self._tracer)
            return is_waiting
        if self._windows_collected < self._windows:
            with signals.held() as hold:
                if self._tracer and not self._tracer.stop(is_last_chance=self._is_ending):
                    return True
                self._collect(hold)
        return False

    def _collect(self, hold: signals.Hold) -> None:
        """As soon as the window has passed, since the job may go on for days, or be killed."""
        guard, self._windows_collected = self._boundary.guard, self._windows
        self._is_collected = self._bounds.steps is not None
        # In mid-step, the job may hold the lock that a bar is drawn under.
        with progress("Collecting the profile") if self._is_ending else nullcontext():
            with guard("check the recording"):
                if self._windows == 1 and not self._plan.note_end():
                    self._window.note_shortfall(self._boundary.notices, self._has_failed)
                if self._windows == 1:
                    self._choice.note_doubts(self._boundary.notices)
            with guard("write the steps and spans"):
                self._capture.write(self._tracer, self._adapters.values(), self._inspection)
            # A store may hang, and the run no longer depends on it.
            hold.may_insist = True
            try:
                self._keep()
            except ProfileError as failure:
                self._boundary.notices.add("files_not_kept", 1, str(failure))
                self._failure = failure

    def _keep(self) -> None:
        if self._kept_in is not None:
            self._capture.keep(self._kept_in)

    def _write_history(self, until_ns: int | None = None) -> None:
        with self._boundary.guard("write the history"):
            self._watch.update(until_ns or perf_counter_ns(), is_last=until_ns is not None)
            self._history = self._capture.history(is_final=True)

    def _keep_history(self) -> None:
        """The run opens without it, so a failure here is no reason to end the job's script."""
        try:
            if self._kept_in and self._kept_as and self._history and not self._failure:
                self._kept_in.keep_history(self._history, self._capture.share, is_final=True)
        except ProfileError as failure:
            self._boundary.notices.add("history_not_kept", 1, f"Of the history: {failure}")

    def _stop_watching(self) -> None:
        with self._boundary.guard("stop watching the job"), self._waiting:
            self._checkpoints.stop()
            self._watch.stop()

    def _abandon(self) -> None:
        """Whatever else has failed, nothing of ours is left running."""
        self._stop_watching()
        with self._boundary.guard("stop the profiler"):
            if self._tracer:
                self._tracer.stop(is_last_chance=True)
        with self._boundary.guard("remove its hooks"), self._hooks:
            spans.log_to(None)

    def _end(self) -> None:
        ended_ns = perf_counter_ns()
        with signals.held():
            self._stop_watching()
            self._is_ending = True
            try:
                with self._window.lock, self._boundary.guard("close the window"):
                    self._window.close(ended_ns)
                    if not self._window.was_reached:
                        self._window.note_shortfall(self._boundary.notices, self._has_failed)
            finally:
                self._abandon()
                self._is_collected = self._has_ended = True
                try:
                    self._write_history(ended_ns)
                    self._watch.forget()
                finally:
                    _release()
            with self._boundary.guard("keep the history"):
                self._keep_history()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        # A process that was forked within the block leaves it too.
        if _running is not self:
            return
        self._has_failed |= error is not None
        self._end()
        with self._boundary.guard("read the recording"):
            self._finish()
        # The block's own error is the one to come through.
        if error is None:
            self._warn()
            if self._failure:
                raise self._failure

    def _finish(self) -> None:
        """A run that was read within the block gains the rest of the history."""
        if early := self._run:
            profile = self._read(profile_of(early).name)
            vars(early).clear()
            Run.__init__(early, profile)
        _ = self.run

    def _warn(self) -> None:
        """A script that only keeps the files would otherwise hear nothing, and find no profile."""
        for notice in self._boundary.notices:
            if notice.kind in _WARNED_OF:
                warnings.warn(notice.message, stacklevel=3)


def _release() -> None:
    global _running
    _running = None
    _only_one.release()


def _leave_in_child() -> None:
    """A forked process inherits the hooks and the profiler, and nobody would ever stop them."""
    if (recording := _running) is not None:
        _release()
        recording._watch.leave_in_child()
        with recording._boundary.guard("leave a forked process alone"), recording._hooks:
            if recording._tracer:
                recording._tracer.leave_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_in_child)
