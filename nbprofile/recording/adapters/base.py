"""What a recording asks of a framework's adapter, and what it gives one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from ...errors import ProfileError
from ...export.trace_event import Event
from ...sources.discovery import find_runs
from ...sources.loading import read_run
from ..boundary import Around, Boundary, Undo
from ..output.own_events import Clock
from ..output.scratch import Scratch
from ..step_window import StepWindow


@dataclass(frozen=True)
class Options:
    stacks: bool
    memory: bool
    shapes: bool


@dataclass(frozen=True)
class Job:
    options: Options
    window: StepWindow
    boundary: Boundary
    scratch: Scratch
    source: dict[str, dict[str, str]] = field(default_factory=dict)
    """The text of a window's lines, by file and number. `Adapter.events` may add to it."""


class EventCost(NamedTuple):
    """What an event costs a running profiler, by measurement."""

    held_bytes: int
    """Where its events are of several sizes, the smallest."""
    most_bytes: int
    least_ns: int
    """The processor time in which a loop of tiny ops or calls makes one."""


class AlreadyRunning(ProfileError):
    def __init__(self, framework: str, remedy: str) -> None:
        super().__init__(
            f"Cannot record: {framework}'s profiler is already running, and only one can. {remedy}"
        )


class Adapter:
    """Follows the loop of a framework that is imported, whichever one is being profiled.

    The recording calls each method within its boundary. What the framework calls back must be
    guarded too, and so must each use of a private name that the rest can do without.
    """

    title: ClassVar[str]

    def __init__(self, job: Job) -> None:
        self.job = job

    def hook(self, undo: ExitStack) -> None:
        """Begin to count steps and to follow input."""

    def events(self, clock: Clock, traced: range) -> Iterable[Event]:
        """What the hooks saw. The loop's own events are to lie within `traced`, in nanoseconds."""
        return ()

    def held_events(self) -> int:
        """About how many `events` would give by now. It is asked between any two steps."""
        return 0


class ProfilingAdapter(Adapter):
    """One of a framework that has a profiler."""

    def when_ready(self, ready: Callable[[], object]) -> Undo:
        """Call back, until undone, whenever the profiler can start without changing a script."""
        ready()
        return lambda: None

    def obstacle(self) -> str:
        """Why the profiler cannot be started or stopped here and now, if it cannot."""
        return ""

    def start(self, folder: Path) -> None:
        raise NotImplementedError

    def event_cost(self) -> EventCost:
        """By default, that of XLA's tracers."""
        return EventCost(80, 160, 250) if self.job.options.stacks else EventCost(150, 150, 1000)

    def count_events(self, folder: Path) -> int:
        """Of the profile that it has written there."""
        return len(read_run(find_runs(folder)[0].files))

    def may_interrupt(self, modules: set[str]) -> bool:
        """Whether it may stop and start again in mid-step, where these modules are running."""
        return True

    def rivals(self) -> tuple[str, ...]:
        """The functions through which the job may start that profiler too, as targets to patch."""
        raise NotImplementedError

    def watch_for_rivals(self, undo: ExitStack, give_way: Callable[[], object]) -> None:
        """Only one profiler can run, and the job's own comes first."""

        def starting(*_: object, **__: object) -> Around:
            try:
                give_way()
            finally:
                self.note_rival()
            yield

        for target in self.rivals():
            undo.callback(self.job.boundary.patch("watch for other profilers", target, starting))

    def can_give_way(self) -> bool:
        """Whether `stop` may be called from here, as the job is about to start its profiler."""
        return True

    def note_rival(self) -> None:
        """The job's profiler starts now, whether or not ours has been stopped."""

    def wait_for_work(self) -> None:
        """For what the loop has handed over. It comes before `stop`, unless the loop is running."""

    def stop(self) -> None:
        """Raises unless the profile was written whole."""
        raise NotImplementedError

    def quiet_in_child(self) -> None:
        """A forked process would go on collecting events, which nobody can ever read."""
