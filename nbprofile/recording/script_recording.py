"""Recording a script as `python` would run it.

Importing a framework on the script's behalf would come before the variables that it sets for it,
and starting a profiler too soon would fix settings that it has yet to make. So the recording waits
for the script's own imports, and then until the framework is ready.
"""

from __future__ import annotations

import dis
import importlib.util
import os
import runpy
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from threading import get_ident
from types import FrameType

from ..errors import ProfileError
from . import choice, signals
from .adapters.base import Options
from .boundary import Around, Boundary, Undo
from .choice import Choice
from .live import terminal
from .live.display import live
from .recorder import Recording
from .script import Script, status_after
from .step_window import Bounds
from .tracer import Tracer

# What an import statement does besides importing.
_OF_IMPORT = ("IMPORT_FROM", "IMPORT_STAR", "CALL_INTRINSIC", "STORE_", "LOAD_CONST", "LOAD_SMALL")
_FILLERS = ("POP_TOP", "SWAP", "ROT_TWO", "NOP", "EXTENDED_ARG")
# Ranks on other machines may never show, if those have disks of their own.
_OTHER_RANKS_S = 30


class ScriptRecording(Recording):
    def __init__(
        self, logdir: str, framework: str | None, options: Options, bounds: Bounds
    ) -> None:
        super().__init__(logdir, Choice(choice.NONE, is_asked_for=True), options, bounds)
        if framework not in (None, choice.NONE) and not importlib.util.find_spec(framework):
            raise ProfileError(f"Cannot record {framework}: it is not installed.")
        self._asked = framework
        self._own_imports: set[str] = set()
        self._seen: object = None
        self._module_count = 0
        self._disarm: Undo = lambda: None
        self.status: int | None = None
        """The script's, once it has run."""

    def execute(self, script: Script) -> None:
        pid = os.getpid()
        with signals.before_termination(Boundary(), self._terminated), self:
            task = "follow the script's imports"
            self._hooks.callback(self._boundary.patch(task, "builtins:__import__", self._importing))
            self._hooks.callback(lambda: self._disarm())
            try:
                script.run()
                self.status = 0
            except BaseException as error:
                self.status = status_after(error)
            self._has_failed = bool(self.status)
        if os.getpid() != pid:
            sys.exit(self.status)

    def _progress(self) -> AbstractContextManager[object]:
        return (
            live(terminal.LastRow(), self._watch, self._job)
            if terminal.is_here()
            else nullcontext()
        )

    def _terminated(self) -> None:
        """A launcher ends all ranks this way when one fails, and a scheduler when time is up."""
        if not self._is_ending:
            self._end()
        self._job.scratch.remove()
        if self.kept_at:
            print(f"The files are in {self.kept_at}", flush=True)

    def _importing(self, name: str, *_: object, **__: object) -> Around:
        yield
        caller = sys._getframe(2)
        # Libraries import within functions that run at every step.
        is_news = len(sys.modules) != self._module_count or _is_script(caller)
        if is_news and get_ident() == self._window.thread:
            self._imported(name, caller)

    def _imported(self, name: str, caller: FrameType) -> None:
        if self._window.has_passed or _is_importing(caller):
            return
        if _is_script(caller):
            self._own_imports.add(name.partition(".")[0])
        state = (*choice.imported(), "keras" in sys.modules, len(self._own_imports))
        if state != self._seen and _imports_next(caller):
            return
        self._module_count = len(sys.modules)
        if state == self._seen:
            return
        self._seen = state
        self._hook()
        if self._tracer is None:
            self._choose()
            if self._window.is_open and (adapter := self._chosen_adapter()):
                self._disarm()
                self._disarm = adapter.when_ready(self._on_ready)

    def _choose(self) -> None:
        if self._asked not in (None, choice.NONE) and self._asked not in sys.modules:
            return
        chosen = choice.choose(self._asked, self._own_imports, set())
        # The one that it imported first may be at work already.
        if chosen.framework == choice.NONE != self._choice.framework and chosen.rivals:
            others = (name for name in choice.imported() if name != self._choice.framework)
            chosen = replace(self._choice, rivals=tuple(others))
        self._choice = chosen

    def _on_ready(self) -> None:
        is_due = self._window.is_open and get_ident() == self._window.thread
        is_due &= self._tracer is None and not _is_importing(sys._getframe())
        if is_due and (adapter := self._chosen_adapter()):
            self._disarm()
            self._tracer = Tracer(adapter)
            self._capture.note_rank()
            self._window.proceed()
            self._window.restart_first_step()

    def _keep(self) -> None:
        # A script that fails at once must not hide the last run behind an empty one.
        if not self._capture.is_empty or (self._capture.has_lines and not self._has_failed):
            super()._keep()
        elif self._kept_in and self._is_ending and self._windows == 1:
            self._kept_in.give_up()

    def _finish(self) -> None:
        """The command reads the files of all ranks."""

    def _warn(self) -> None:
        """The command prints all that the recording has to say."""

    @property
    def is_kept_whole(self) -> bool:
        return not (self._failure or (self._tracer and self._tracer.has_lost_profile))

    @property
    def kept_at(self) -> str | None:
        return self._kept_in.address(self._kept_as) if self._kept_in and self._kept_as else None

    def leads(self) -> bool:
        """Whether this is the process that speaks for the job."""
        share = self._capture.share
        return share is None or share.member.rank.number == 0

    def wait_for_ranks(self) -> bool:
        """Until their files are in the run too. Returns whether the job has other ranks."""
        share, deadline_s = self._capture.share, time.monotonic() + _OTHER_RANKS_S
        if share is None or self._kept_in is None:
            return False
        size = share.member.rank.size
        while time.monotonic() < deadline_s and self._kept_in.finished_ranks() < size:
            time.sleep(0.2)
        return True


def _is_script(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__"


def _is_importing(frame: FrameType | None) -> bool:
    """Whether a module is part way through being imported."""
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _imports_next(frame: FrameType) -> bool:
    """Tracing the imports that follow would add millions of calls to the recording."""
    if frame.f_globals is vars(runpy):
        return True
    later = (op.opname for op in dis.get_instructions(frame.f_code) if op.offset > frame.f_lasti)
    return (
        next((op for op in later if not op.startswith(_OF_IMPORT + _FILLERS)), "") == "IMPORT_NAME"
    )
