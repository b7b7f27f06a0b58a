"""What a recording's windows saw, and turning that into files and a trace."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import ProfileError
from ..export.trace_event import Event
from ..frameworks import notebook
from ..frameworks.recorders import LINES, OF_WATCH
from ..sources import history_files, span_files
from ..sources.discovery import find_runs
from ..sources.files import File
from ..sources.grouping import host_name as name_of_host
from ..sources.loading import read_run
from ..sources.snapshot_files import ENDING as SNAPSHOT_ENDING
from ..trace.model import Trace
from ..trace.notices import Notices
from . import spans
from .adapters.base import Adapter, Job
from .adapters.evidence.inspection import Inspection
from .batch_marks import BatchLog
from .choice import Choice
from .output import history_events, job_ranks, own_events
from .output.logdir import LogDirectory, Share
from .output.own_events import Clock
from .output.scratch import host_name
from .output.span_log import span_events
from .step_window import Step
from .tracer import ALWAYS, Tracer
from .watch import line_events
from .watch.scheduling import Load
from .watch.watch import Watch, Watched

_FOLDER = "profile"
_PROFILE_ENDINGS = ".xplane.pb", ".pt.trace.json"
# Each change of a thread's stack begins about this many lines and callees.
_EVENTS_FOR_STRETCH = 2


class Capture:
    """`start`, `stop`, `write` and `keep` are called in turn for each window."""

    def __init__(self, job: Job, watch: Watch) -> None:
        self._job, self._guard, self._notices = job, job.boundary.guard, job.boundary.notices
        self._watch, self.sampler = watch, watch.sampler
        self.batches = BatchLog(job.window, job.boundary)
        self._marks: list[Any] = []
        self._clock = watch.clock
        self._stopped_ns = self._clock.began_ns
        self._member: job_ranks.Member | None = None
        self._spans: list[File] = []
        self._unkept: list[Path] = []
        self._used: dict[str, float] = {}
        self._profiles = 0
        self._traced: list[range] = []
        self._has_own_events = self.has_lines = False
        self.note_rank()

    def note_rank(self) -> None:
        """The job may join its process group late, and leave it early. Files keep their names."""
        with self._guard("tell which rank this is"):
            if not self._spans:
                self._member = job_ranks.member() or self._member

    def has_peers(self) -> bool:
        return self._member is not None

    @property
    def share(self) -> Share | None:
        return self._member and Share(self._member, self._watch.clock.epoch_ns / 1e9, time.time())

    @property
    def _stem(self) -> str:
        """Ranks on one machine would otherwise write files of one name."""
        return self._member.rank.in_stem(host_name()) if self._member else host_name()

    def _own_file(self, name: str, content: bytes) -> File:
        """It is named as if it lay beside the profile, but no disk can lose it."""
        path = self._job.scratch.path(_FOLDER) / name
        return File(path.as_posix(), len(content), content=content)

    def start(self) -> None:
        self._clock, self._marks = Clock(), []
        del self.batches.times_ns[:]
        self._watch.begin_window()
        self._load, self._used = Load.now(), {}
        spans.log_to(self._marks)

    def held_events(self) -> int:
        """About how many of its own the window has by now."""
        of_loop = self._job.window.step_count + len(self.batches.times_ns) // 2
        of_lines = _EVENTS_FOR_STRETCH * self._watch.window_stretches
        return spans.count(self._marks) + of_loop + of_lines

    def stop(self) -> None:
        spans.log_to(None)
        # A copy, since a thread that is in the middle of a mark may yet add it.
        self._marks = self._marks.copy()
        self._stopped_ns = self._job.window.shut_ns
        self._used = Load.now().since(self._load)
        self.note_rank()

    def write(
        self, tracer: Tracer | None, adapters: Iterable[Adapter], inspection: Inspection
    ) -> None:
        traced, is_first = ALWAYS, not self._spans
        with self._guard("collect the profile's files"):
            traced = self._covered(tracer) if tracer else ALWAYS
            self._unkept = self._gather(tracer.folders if tracer else [], is_first)
            self._job.scratch.pin(self._unkept)
        whole = range(max(self._clock.began_ns, traced.start), min(self._stopped_ns, traced.stop))
        said = dataclasses.asdict(self._job.options) | {"thread": self._watch.thread}
        said["load"] = self._used
        watched = Watched()
        with self._guard("name the job's lines"):
            watched = self._watch.end_window().within(whole)
            said["sample_us"] = watched.spacing_ns // 1000
            said["source"] = source = self._job.source
            source.clear()
            source |= self.sampler.stacks.source(watched.lines.stack.tolist())
            said["user_files"] = self.sampler.stacks.files.as_traced()
            said["cells"] = notebook.to_store()
        if tracer and not is_first and not self._unkept:
            return
        said |= inspection.facts()
        pauses = [(each.start, each.stop) for each in tracer.pauses] if tracer else []
        edges_ns = map(self._clock.time_of_day_ns, [whole.start, *sum(pauses, ()), whole.stop])
        facts = self.share.facts() if self.share else {}
        facts[span_files.FACTS_KEY] = said
        facts[span_files.TRACED_KEY] = list(zip(edges_ns, edges_ns, strict=True))
        events = self._events(traced, [*adapters, inspection], watched, self._steps(bool(pauses)))
        # Those that come later are in the history's file.
        notices = self._notices if is_first else Notices()
        content = own_events.document(self._clock, events, notices, **facts)
        stem = span_files.in_window(self._stem, len(self._spans) + 1)
        self._spans.append(self._own_file(stem + span_files.ENDING, content))
        self._traced.append(whole)
        self._marks = []
        self._job.window.forget_steps()
        del self.batches.times_ns[:]

    def _steps(self, was_paused: bool) -> list[Step]:
        """Where the trace has the whole block, it shows a framework's steps better by itself."""
        window = self._job.window
        is_whole = window.is_over and not (window.is_asked_for or self._spans or was_paused)
        return [] if is_whole and window.source in ("optimizer", "fit") else window.steps

    def _covered(self, tracer: Tracer) -> range:
        """Beside steps that have their ops, one that has none would pass for a stall."""
        steps, traced = self._steps(bool(tracer.pauses)), tracer.traced
        left_out = sum(not step.is_within(traced) for step in steps)
        if steps and left_out == len(steps):
            tracer.discard()
            return ALWAYS
        message = "Steps are left out because the profiler did not run for all of their length."
        self._notices.add("untraced_steps", left_out, message)
        return traced

    def _gather(self, folders: list[Path], is_first: bool) -> list[Path]:
        """Move the profiler's files into one folder, under the names that they are kept by."""
        gathered, into = dict[Path, None](), self._job.scratch.folder(_FOLDER)
        for folder in folders:
            files = [p for p in folder.rglob("*") if p.is_file() and "tfevents" not in p.name]
            profile = next((each for each in files if each.name.endswith(_PROFILE_ENDINGS)), None)
            old = File(profile.name).stem if profile else host_name()
            self._profiles += profile is not None
            for file in files:
                # A host has one snapshot of its memory, which is its first window's last.
                is_snapshot = file.name.endswith(SNAPSHOT_ENDING)
                stem = span_files.in_window(self._stem, 1 if is_snapshot else self._profiles)
                if is_first or not is_snapshot:
                    name = f"{stem}.{file.name.removeprefix(f'{old}.')}"
                    gathered[file.replace(into / name)] = None
        return sorted(gathered)

    def _events(
        self,
        traced: range,
        adapters: Iterable[Adapter | Inspection],
        watched: Watched,
        steps: list[Step],
    ) -> Iterator[Event]:
        clock, pid = self._clock, os.getpid()
        sources: list[Callable[[], Iterable[Event]]] = [
            lambda: own_events.loop_events(clock, steps, self.batches.times_ns, traced),
            lambda: span_events(self._marks, pid, 0, clock, self._stopped_ns, self._notices),
            lambda: line_events.of_window(clock, pid, watched, self._watch),
            lambda: line_events.of_pauses(clock, pid, watched.pauses, self.sampler),
            *(partial(each.events, clock, traced) for each in adapters),
        ]
        for source in sources:
            with self._guard("write some of its own events"):
                for event in source():
                    self.has_lines |= event.cat in LINES
                    self._has_own_events |= event.ph != "M" and event.cat not in OF_WATCH
                    yield event

    @property
    def is_empty(self) -> bool:
        return not (self._has_own_events or self._profiles or self._unkept)

    def keep(self, directory: LogDirectory) -> None:
        directory.keep(self._unkept, self._spans[-1] if self._spans else None, self.share)

    def history(self, is_final: bool) -> File:
        """As far as the watch has brought it. Any thread may ask."""
        self.note_rank()
        traced = self._traced.copy()
        if self._job.window.is_open:
            traced.append(range(self._clock.began_ns, time.perf_counter_ns()))
        facts = (self.share.facts() if self.share else {}) | {"is_final": is_final}
        content = history_events.document(self._watch, traced, self._notices, **facts)
        return self._own_file(self._stem + history_files.ENDING, content)

    def read(self, chosen: Choice, was_profiled: bool, history: File | None) -> Trace:
        """With the notices that came too late for the file, or that have no file."""
        files = self._spans.copy()
        # The spans are worth having even if the profiler wrote nothing.
        with self._guard("read the profile"), suppress(ProfileError):
            self._job.scratch.restore()
            files[:0] = find_runs(self._job.scratch.folder(_FOLDER))[0].files
        is_empty = ""
        try:
            trace = read_run(files) if files else self._no_events()
        except ProfileError as failure:
            trace, is_empty = self._no_events(), f"The recording is empty: {failure.cause}"
        with self._guard("read the history"):
            if history:
                history_files.attach(trace, history, name_of_host([history]))
        known = {notice.kind for notice in trace.notices}
        for notice in self._notices:
            if notice.kind not in known:
                trace.notices.add(*notice)
        if chosen.rivals or any(notice.kind.startswith("profiler_") for notice in self._notices):
            return trace
        if was_profiled and (why := chosen.explain_missing_ops(trace)):
            trace.notices.add("framework_unused", 1, why)
        elif is_empty:
            trace.notices.add("nothing_recorded", 1, is_empty)
        return trace

    def _no_events(self) -> Trace:
        events = own_events.loop_events(self._clock, [], [], ALWAYS)
        content = own_events.document(self._clock, events, Notices())
        return span_files.read(File("recording", content=content))
